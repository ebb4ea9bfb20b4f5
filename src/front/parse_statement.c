/* The grammar of statements. */
#include "front/parser.h"

static const Node *statement(Parser *p);

/* Soft keywords are names to the lexer. */
static bool sees_word(const Parser *p, const char *word)
{
    return sees(p, T_NAME) && strcmp(p->token->value.text, word) == 0;
}

/* Simple statements */

/* assignment: star_expressions [":" expression ["=" star_expressions] | AUGMENTED star_expressions
 *                               | ("=" star_expressions)+] */
static const Node *assignment(Parser *p)
{
    const Token *start = p->token;
    const Node *last = star_expressions(p);
    const Token *token = p->token;

    if (takes(p, T_COLON)) {
        const Node *annotation = plain_expression(p);
        return NODE(p, N_ANNOTATED, start, takes(p, T_ASSIGN) ? star_expressions(p) : NULL, last, annotation);
    }
    if (takes(p, T_AUGMENTED)) {
        Node *node = NODE(p, N_AUGMENTED, token, star_expressions(p), last);
        node->op = token->op;
        return node;
    }
    if (!sees(p, T_ASSIGN))
        return last;
    Nodes parts = {0};
    PUSH(p->job, parts, NULL);
    for (; takes(p, T_ASSIGN); last = star_expressions(p))
        PUSH(p->job, parts, last);
    parts.items[0] = last;
    return BRANCH(p, N_ASSIGN, start, parts);
}

/* dotted_name: ("." | "...")* [NAME ("." NAME)*] */
static const char *dotted_name(Parser *p)
{
    Text path = {p->job};

    while (sees(p, T_DOT) || sees(p, T_ELLIPSIS))
        text_add(&path, token_spelling[p->token++->kind]);
    if (!path.length || sees(p, T_NAME))
        text_add(&path, identifier(p)->text);
    while (takes(p, T_DOT))
        text_format(&path, ".%s", identifier(p)->text);
    return path.chars;
}

/* alias: "*" | dotted_name ["as" NAME] */
static const Node *alias(Parser *p, const char *module)
{
    const Token *start = p->token;
    Node *bound = LEAF(p, N_NAME, start);
    const char *path = module;

    if (module && takes(p, T_STAR)) {
        bound->text = "*";
    } else {
        const char *dotted = dotted_name(p);
        /* `import a.b` binds a, to a. */
        if (takes(p, T_AS))
            bound->text = identifier(p)->text;
        else
            bound->text = dotted = job_string(p->job, dotted, strcspn(dotted, "."));
        path = module ? job_format(p->job, "%s.%s", module, dotted) : dotted;
    }
    Node *node = NODE(p, N_IMPORT, start, bound);
    node->text = path;
    return node;
}

/* import_stmt: ["from" dotted_name] "import" (",".alias+ | "(" ",".alias+ [","] ")") */
static const Node *import(Parser *p)
{
    const Token *start = p->token;
    const char *module = takes(p, T_FROM) ? dotted_name(p) : NULL;
    Nodes aliases = {0};

    expect_token(p, T_IMPORT);
    bool in_brackets = takes(p, T_OPEN);
    do
        PUSH(p->job, aliases, alias(p, module));
    while (takes(p, T_COMMA) && !sees(p, T_CLOSE));
    if (in_brackets)
        expect_token(p, T_CLOSE);
    return BRANCH(p, N_SUITE, start, aliases);
}

/* type_params: "[" ",".(["*" | "**"] NAME [":" expression] ["=" star_expression])+ [","] "]" */
static void type_parameters(Parser *p)
{
    if (!takes(p, T_OPEN_SQUARE))
        return;
    do {
        if (!takes(p, T_STAR))
            takes(p, T_POWER);
        identifier(p);
        if (takes(p, T_COLON))
            plain_expression(p);
        if (takes(p, T_ASSIGN))
            star_expression(p);
    } while (takes(p, T_COMMA) && !sees(p, T_CLOSE_SQUARE));
    expect_token(p, T_CLOSE_SQUARE);
}

/* type_alias: "type" NAME [type_params] "=" expression */
static const Node *type_alias(Parser *p)
{
    const Token *token = p->token + 1;

    p->token += 2;
    type_parameters(p);
    expect_token(p, T_ASSIGN);
    plain_expression(p);
    return LEAF(p, N_CLASS, token);
}

/* KEYWORD [star_expressions ["from" expression]] */
static const Node *keyword_statement(Parser *p, NodeKind kind)
{
    const Token *start = p->token++;
    const Node *value = starts_expression(p) ? star_expressions(p) : NULL;

    if (kind == N_RAISE && takes(p, T_FROM))
        plain_expression(p);
    return kind == N_DELETE ? NODE(p, kind, start, NULL, value ? value : plain_expression(p))
                            : NODE(p, kind, start, value);
}

static const Node *simple_statement(Parser *p)
{
    switch (p->token->kind) {
    case T_PASS: return LEAF(p, N_PASS, p->token++);
    case T_BREAK: return LEAF(p, N_BREAK, p->token++);
    case T_CONTINUE: return LEAF(p, N_CONTINUE, p->token++);
    case T_RETURN: return keyword_statement(p, N_RETURN);
    case T_RAISE: return keyword_statement(p, N_RAISE);
    case T_ASSERT: return keyword_statement(p, N_ASSERT);
    case T_DEL: return keyword_statement(p, N_DELETE);
    case T_GLOBAL:
    case T_NONLOCAL: return keyword_statement(p, N_GLOBAL);
    case T_IMPORT:
    case T_FROM: return import(p);
    default: return sees_word(p, "type") && p->token[1].kind == T_NAME ? type_alias(p) : assignment(p);
    }
}

/* simple_stmts: ";".simple_stmt+ [";"] NEWLINE */
static const Node *simple_statements(Parser *p)
{
    const Token *start = p->token;
    Nodes list = {0};

    do
        PUSH(p->job, list, simple_statement(p));
    while (takes(p, T_SEMICOLON) && !sees(p, T_NEWLINE));
    expect_token(p, T_NEWLINE);
    return list.count == 1 ? list.items[0] : BRANCH(p, N_SUITE, start, list);
}

/* Compound statements */

static const Node *statements(Parser *p, TokenKind closer)
{
    const Token *start = p->token;
    Nodes list = {0};

    while (!takes(p, closer))
        PUSH(p->job, list, statement(p));
    return BRANCH(p, N_SUITE, start, list);
}

/* block: ":" (NEWLINE INDENT statement+ DEDENT | simple_stmts) */
static const Node *block(Parser *p)
{
    const Token *colon = expect_token(p, T_COLON);

    if (!takes(p, T_NEWLINE))
        return NODE(p, N_SUITE, colon, simple_statements(p));
    expect_token(p, T_INDENT);
    return statements(p, T_DEDENT);
}

static const Node *else_block(Parser *p)
{
    return takes(p, T_ELSE) ? block(p) : NULL;
}

/* if_stmt: ("if" | "elif") named_expression block [if_stmt | "else" block]
 * while_stmt: "while" named_expression block ["else" block] */
static const Node *if_or_while(Parser *p)
{
    const Token *start = p->token++;
    const Node *condition = named_expression(p), *body = block(p);

    if (start->kind == T_WHILE)
        return NODE(p, N_WHILE, start, condition, body, else_block(p));
    return NODE(p, N_IF, start, condition, body, sees(p, T_ELIF) ? nested_rule(p, if_or_while) : else_block(p));
}

/* for_stmt: "for" star_targets "in" star_expressions block ["else" block] */
static const Node *for_statement(Parser *p)
{
    const Token *start = p->token++;
    const Node *target = star_targets(p);

    expect_token(p, T_IN);
    const Node *iterable = star_expressions(p), *body = block(p);
    return NODE(p, N_FOR, start, iterable, body, else_block(p), target);
}

/* try_stmt: "try" block ("except" ["*"] [star_expressions ["as" NAME]] block)* ["else" block] ["finally" block] */
static const Node *try_statement(Parser *p)
{
    const Token *start = p->token++;
    const Node *body = block(p);

    while (takes(p, T_EXCEPT)) {
        if (!sees(p, T_COLON))
            star_expressions(p);
        if (takes(p, T_AS))
            identifier(p);
        block(p);
    }
    const Node *otherwise = else_block(p);
    return NODE(p, N_TRY, start, body, otherwise, takes(p, T_FINALLY) ? block(p) : NULL);
}

/* Whether a parenthesis after `with` encloses its items, which it must if it holds an `as`. */
static bool encloses_items(const Token *token)
{
    for (int depth = 0; depth += (token->kind == T_OPEN) - (token->kind == T_CLOSE); token++)
        if (token->kind == T_AS)
            return true;
    return false;
}

/* with_stmt: "with" (",".with_item+ | "(" ",".with_item+ [","] ")") block
 * with_item: expression ["as" target] */
static const Node *with_statement(Parser *p)
{
    const Token *start = p->token++;
    bool in_brackets = encloses_items(p->token) && takes(p, T_OPEN);
    Nodes parts = {0};

    do {
        const Node *value = named_expression(p);
        if (takes(p, T_AS))
            PUSH(p->job, parts, NODE(p, N_ASSIGN, start, value, sum_expression(p)));
    } while (takes(p, T_COMMA) && !sees(p, T_CLOSE));
    if (in_brackets)
        expect_token(p, T_CLOSE);
    PUSH(p->job, parts, block(p));
    return BRANCH(p, N_WITH, start, parts);
}

/* match_stmt: "match" star_expressions ":" NEWLINE INDENT ("case" patterns ["if" named_expression] block)+ DEDENT
 * Patterns are passed over: they end at the first `if` or colon outside brackets. */
static const Node *match_statement(Parser *p)
{
    const Token *start = p->token++;
    Nodes cases = {0};

    star_expressions(p);
    expect_token(p, T_COLON);
    expect_token(p, T_NEWLINE);
    expect_token(p, T_INDENT);
    while (!takes(p, T_DEDENT)) {
        if (!sees_word(p, "case"))
            unexpected_token(p, "'case'");
        for (int depth = 0; depth || !(sees(p, T_IF) || sees(p, T_COLON) || sees(p, T_NEWLINE)); p->token++)
            depth += sees(p, T_OPEN_CURLY) - sees(p, T_CLOSE_CURLY);
        if (takes(p, T_IF))
            named_expression(p);
        PUSH(p->job, cases, block(p));
    }
    return BRANCH(p, N_MATCH, start, cases);
}

/* `match` is a keyword if its line ends in a colon, as no simple statement does. */
static bool starts_match(const Parser *p)
{
    const Token *token = p->token;

    if (!sees_word(p, "match"))
        return false;
    while (token[1].kind != T_NEWLINE)
        token++;
    return token->kind == T_COLON;
}

/* class_def: "class" NAME [type_params] [arguments] block */
static const Node *class_definition(Parser *p)
{
    const Token *token = expect_token(p, T_NAME);
    Nodes bases = {0};

    type_parameters(p);
    if (sees(p, T_OPEN))
        argument_list(p, &bases);
    block(p);
    return LEAF(p, N_CLASS, token);
}

/* definition: ("@" named_expression NEWLINE)* (class_def | ["async"] function_def)
 * function_def: "def" NAME [type_params] "(" parameters ")" ["->" expression] block */
static const Node *definition(Parser *p)
{
    const Token *start = p->token;
    Nodes decorators = {0};

    while (takes(p, T_AT)) {
        PUSH(p->job, decorators, named_expression(p));
        expect_token(p, T_NEWLINE);
    }
    if (takes(p, T_CLASS))
        return class_definition(p);
    bool is_async = takes(p, T_ASYNC);
    expect_token(p, T_DEF);
    const Token *token = expect_token(p, T_NAME);
    type_parameters(p);
    expect_token(p, T_OPEN);
    const Node *list = parameter_list(p, T_CLOSE);
    if (takes(p, T_ARROW))
        plain_expression(p);
    Node *node = NODE(p, N_DEF, token, list, block(p), BRANCH(p, N_SUITE, start, decorators));
    node->end = p->token->offset;
    return is_async ? NODE(p, N_ASYNC, start, node) : node;
}

static const Node *statement(Parser *p)
{
    const Token *start = p->token;

    switch (start->kind) {
    case T_IF:
    case T_WHILE: return if_or_while(p);
    case T_FOR: return for_statement(p);
    case T_TRY: return try_statement(p);
    case T_WITH: return with_statement(p);
    case T_AT:
    case T_CLASS:
    case T_DEF: return definition(p);
    case T_ASYNC: p->token++; return NODE(p, N_ASYNC, start, nested_rule(p, statement));
    case T_INDENT:
        syntax_error(p->job, p->source, start->offset, start->line, "this line is indented more than its block");
    default: return starts_match(p) ? match_statement(p) : simple_statements(p);
    }
}

const Node *parse_python_file(Job *job, const Source *source)
{
    Parser parser = {job, source, python_tokens(job, source)};

    return statements(&parser, T_END);
}
