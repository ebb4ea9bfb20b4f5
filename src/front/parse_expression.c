/* The parser's tools, and the grammar of expressions. */
#include "front/parser.h"

const char *const node_description[] = {
#define X(id, description) description,
    NODES(X)
#undef X
};

static const char *token_text(Parser *p, TokenKind kind)
{
    return job_format(p->job, kind >= T_NOT_IN ? "'%s'" : "%s", token_spelling[kind]);
}

void unexpected_token(Parser *p, const char *wanted)
{
    const Token *token = p->token;

    syntax_error(p->job, p->source, token->offset, token->line, "invalid syntax: expected %s, but found %s", wanted,
                 sees(p, T_NAME) ? job_format(p->job, "'%s'", token->value.text) : token_text(p, token->kind));
}

const Token *expect_token(Parser *p, TokenKind kind)
{
    if (!sees(p, kind))
        unexpected_token(p, token_text(p, kind));
    return p->token++;
}

static void check_nesting(Parser *p, const Token *at, int depth)
{
    if (depth > MAX_HEIGHT)
        syntax_error(p->job, p->source, at->offset, at->line,
                     "this is nested too deeply; split it into several statements");
}

const Node *nested_rule(Parser *p, const Node *(*rule)(Parser *))
{
    check_nesting(p, p->token, ++p->depth);
    const Node *node = rule(p);
    p->depth--;
    return node;
}

Node *make_node(Parser *p, NodeKind kind, const Token *at, const Node *const *kids, uint32_t count)
{
    Node *node = NEW(p->job, Node);

    *node = (Node){kind, at->kind, 0, count, at->offset, at->line, .literal = at->value};
    node->kids = count ? job_copy(p->job, kids, count * sizeof(Node *)) : NULL;
    for (uint32_t i = 0; i < count; i++)
        node->height = MAX(node->height, kids[i] ? kids[i]->height + 1 : 0);
    check_nesting(p, at, node->height);
    return node;
}

bool starts_expression(const Parser *p)
{
    switch (p->token->kind) {
    case T_NAME ... T_FORMAT_START:
    case T_FALSE ... T_TRUE:
    case T_AWAIT:
    case T_LAMBDA:
    case T_NOT:
    case T_YIELD:
    case T_OPEN:
    case T_OPEN_SQUARE:
    case T_OPEN_CURLY:
    case T_ELLIPSIS:
    case T_TILDE:
    case T_STAR:
    case T_PLUS:
    case T_MINUS: return true;
    default: return false;
    }
}

const Node *identifier(Parser *p)
{
    return LEAF(p, N_NAME, expect_token(p, T_NAME));
}

/* ("," item)* [","], after a `first` item. Gives a TUPLE. */
static const Node *more_items(Parser *p, const Token *start, const Node *first, const Node *(*item)(Parser *))
{
    Nodes items = {0};

    PUSH(p->job, items, first);
    while (takes(p, T_COMMA) && starts_expression(p))
        PUSH(p->job, items, item(p));
    return BRANCH(p, N_TUPLE, start, items);
}

/* The same, where an item with no comma stands for itself. */
static const Node *item_or_tuple(Parser *p, const Node *(*item)(Parser *))
{
    const Token *start = p->token;
    const Node *first = item(p);

    return sees(p, T_COMMA) ? more_items(p, start, first, item) : first;
}

static const Node *disjunction(Parser *p);
static const Node *bitwise_or(Parser *p);

/* comprehension: element (["async"] "for" star_targets "in" disjunction ("if" disjunction)*)+
 * Gives the element back if no clause follows it. */
static const Node *comprehension(Parser *p, const Token *start, const Node *element)
{
    Nodes parts = {0};

    if (!sees(p, T_FOR) && !sees(p, T_ASYNC))
        return element;
    PUSH(p->job, parts, element);
    while (takes(p, T_ASYNC) || sees(p, T_FOR)) {
        const Token *keyword = expect_token(p, T_FOR);
        Nodes clause = {0};
        PUSH(p->job, clause, star_targets(p));
        expect_token(p, T_IN);
        do
            PUSH(p->job, clause, disjunction(p));
        while (takes(p, T_IF));
        PUSH(p->job, parts, BRANCH(p, N_CLAUSE, keyword, clause));
    }
    return BRANCH(p, N_COMPREHENSION, start, parts);
}

/* group, tuple, list: "(" [star_expression (clauses | more_items)] ")", and likewise in square brackets */
static const Node *sequence(Parser *p, TokenKind closer)
{
    const Token *start = p->token++;

    if (takes(p, closer))
        return LEAF(p, N_TUPLE, start);
    const Node *first = star_expression(p), *node = comprehension(p, start, first);
    if (node == first && (sees(p, T_COMMA) || closer == T_CLOSE_SQUARE))
        node = more_items(p, start, first, star_expression);
    expect_token(p, closer);
    return node;
}

/* dict, set: "{" ",".("**" bitwise_or | star_expression [":" expression] [clauses]) [","] "}" */
static const Node *dict(Parser *p)
{
    const Token *start = p->token++;

    while (!sees(p, T_CLOSE_CURLY)) {
        takes(p, T_POWER);
        const Node *item = star_expression(p);
        comprehension(p, start, takes(p, T_COLON) ? plain_expression(p) : item);
        if (!takes(p, T_COMMA))
            break;
    }
    expect_token(p, T_CLOSE_CURLY);
    return LEAF(p, N_DICT, start);
}

/* format: (STRING | "{" star_expressions ["="] ["!" NAME] [":" format] "}")* */
static const Node *format(Parser *p)
{
    const Token *start = p->token;
    Nodes parts = {0};

    for (;;) {
        PUSH(p->job, parts, LEAF(p, N_STRING, expect_token(p, T_STRING)));
        const Token *opener = p->token;
        if (!takes(p, T_OPEN_CURLY))
            return BRANCH(p, N_FORMAT, start, parts);
        const Node *value = star_expressions(p);
        char conversion = 0;
        if (takes(p, T_ASSIGN)) {
            Node *label = LEAF(p, N_STRING, opener);
            label->text =
                job_string(p->job, p->source->text + opener->offset + 1, p->token->offset - opener->offset - 1);
            PUSH(p->job, parts, label);
            conversion = sees(p, T_COLON) ? 0 : 'r';
        }
        if (takes(p, T_BANG))
            conversion = *identifier(p)->text;
        Node *field = NODE(p, N_FIELD, opener, value, takes(p, T_COLON) ? format(p) : NULL);
        field->op = conversion;
        PUSH(p->job, parts, field);
        expect_token(p, T_CLOSE_CURLY);
    }
}

/* strings: (STRING | BYTES | FORMAT_START format FORMAT_END)+ */
static const Node *strings(Parser *p)
{
    const Token *start = p->token;
    Nodes parts = {0};

    while (sees(p, T_STRING) || sees(p, T_BYTES) || sees(p, T_FORMAT_START)) {
        const Token *token = p->token++;
        if (token->kind == T_FORMAT_START) {
            PUSH(p->job, parts, format(p));
            expect_token(p, T_FORMAT_END);
        } else {
            PUSH(p->job, parts, LEAF(p, token->kind == T_STRING ? N_STRING : N_BYTES, token));
        }
    }
    return parts.count == 1 ? parts.items[0] : BRANCH(p, N_FORMAT, start, parts);
}

/* yield_expr: "yield" ["from"] [star_expressions] */
static const Node *yield(Parser *p)
{
    const Token *start = p->token++;

    if (takes(p, T_FROM) || starts_expression(p))
        nested_rule(p, star_expressions);
    return LEAF(p, N_YIELD, start);
}

static const Node *atom(Parser *p)
{
    switch (p->token->kind) {
    case T_NAME: return identifier(p);
    case T_INTEGER: return LEAF(p, N_INTEGER, p->token++);
    case T_HUGE: return LEAF(p, N_HUGE, p->token++);
    case T_REAL: return LEAF(p, N_REAL, p->token++);
    case T_IMAGINARY: return LEAF(p, N_IMAGINARY, p->token++);
    case T_FALSE ... T_TRUE:
    case T_ELLIPSIS: return LEAF(p, N_SINGLETON, p->token++);
    case T_STRING ... T_FORMAT_START: return strings(p);
    case T_OPEN: return sequence(p, T_CLOSE);
    case T_OPEN_SQUARE: return sequence(p, T_CLOSE_SQUARE);
    case T_OPEN_CURLY: return dict(p);
    case T_YIELD: return yield(p);
    default: unexpected_token(p, "an expression");
    }
}

/* argument: NAME "=" expression | "**" expression | star_expression [clauses] */
static const Node *argument(Parser *p)
{
    const Token *start = p->token;

    if (sees(p, T_NAME) && start[1].kind == T_ASSIGN)
        p->token += 2;
    else if (!takes(p, T_POWER))
        return comprehension(p, start, star_expression(p));
    return NODE(p, N_KEYWORD, start, plain_expression(p));
}

/* arguments: "(" [",".argument+ [","]] ")" */
void argument_list(Parser *p, Nodes *list)
{
    expect_token(p, T_OPEN);
    while (!takes(p, T_CLOSE)) {
        PUSH(p->job, *list, argument(p));
        if (!takes(p, T_COMMA) && !sees(p, T_CLOSE))
            unexpected_token(p, "',' or ')'");
    }
}

/* slice: [expression] ":" [expression] [":" [expression]] | star_expression */
static const Node *slice(Parser *p)
{
    const Token *start = p->token;
    const Node *bounds[3] = {sees(p, T_COLON) ? NULL : star_expression(p)};

    if (!sees(p, T_COLON))
        return bounds[0];
    for (int i = 1; i < 3 && takes(p, T_COLON); i++)
        bounds[i] = starts_expression(p) ? plain_expression(p) : NULL;
    return make_node(p, N_SLICE, start, bounds, 3);
}

/* slices: "[" ",".slice+ [","] "]" */
static const Node *slices(Parser *p)
{
    const Token *start = p->token++;
    Nodes items = {0};
    bool has_comma = false;

    do
        PUSH(p->job, items, slice(p));
    while (takes(p, T_COMMA) && (has_comma = true) && !sees(p, T_CLOSE_SQUARE));
    expect_token(p, T_CLOSE_SQUARE);
    return has_comma || items.items[0]->kind == N_STARRED ? BRANCH(p, N_TUPLE, start, items) : items.items[0];
}

/* primary: atom ("." NAME | arguments | slices)* */
static const Node *primary(Parser *p)
{
    const Token *start = p->token;

    for (const Node *node = atom(p);;) {
        const Token *token = p->token;
        if (takes(p, T_DOT)) {
            token = expect_token(p, T_NAME);
            /* In `tl.load(p).to(t)` the first call is shown from `tl`, and the second from `to`. */
            start = node->kind == N_NAME || node->kind == N_ATTRIBUTE ? start : token;
            node = NODE(p, N_ATTRIBUTE, token, node);
        } else if (sees(p, T_OPEN)) {
            Nodes parts = {0};
            PUSH(p->job, parts, node);
            argument_list(p, &parts);
            node = BRANCH(p, N_CALL, start, parts);
        } else if (sees(p, T_OPEN_SQUARE)) {
            node = NODE(p, N_SUBSCRIPT, token, node, slices(p));
        } else {
            return node;
        }
    }
}

/* factor: ("+" | "-" | "~") factor | ["await"] primary ["**" factor] */
static const Node *factor(Parser *p)
{
    const Token *token = p->token;

    if (takes(p, T_PLUS) || takes(p, T_MINUS) || takes(p, T_TILDE))
        return NODE(p, N_UNARY, token, nested_rule(p, factor));
    const Node *base = takes(p, T_AWAIT) ? NODE(p, N_ASYNC, token, primary(p)) : primary(p);
    token = p->token;
    return takes(p, T_POWER) ? NODE(p, N_BINARY, token, base, nested_rule(p, factor)) : base;
}

/* clang-format off */
static const uint8_t precedence[T_GREATER + 1] = {
    [T_BAR] = 1,
    [T_CARET] = 2,
    [T_AMPERSAND] = 3,
    [T_SHIFT_LEFT] = 4, [T_SHIFT_RIGHT] = 4,
    [T_PLUS] = 5, [T_MINUS] = 5,
    [T_STAR] = 6, [T_SLASH] = 6, [T_FLOOR_DIVIDE] = 6, [T_PERCENT] = 6, [T_AT] = 6,
};
/* clang-format on */

/* operation: factor (OPERATOR factor)*, with operators that bind at least this tightly, from the left */
static const Node *operation(Parser *p, int least)
{
    const Node *left = factor(p);

    while (precedence[p->token->kind] >= least) {
        const Token *token = p->token++;
        left = NODE(p, N_BINARY, token, left, operation(p, precedence[token->kind] + 1));
    }
    return left;
}

const Node *sum_expression(Parser *p)
{
    return operation(p, precedence[T_PLUS]);
}

static const Node *bitwise_or(Parser *p)
{
    return operation(p, precedence[T_BAR]);
}

/* Gives END if there is none. */
static TokenKind take_comparator(Parser *p)
{
    switch (p->token->kind) {
    case T_EQUAL:
    case T_NOT_EQUAL:
    case T_LESS:
    case T_LESS_EQUAL:
    case T_GREATER:
    case T_GREATER_EQUAL:
    case T_IN: return p->token++->kind;
    case T_IS: p->token++; return takes(p, T_NOT) ? T_IS_NOT : T_IS;
    case T_NOT:
        p->token++;
        expect_token(p, T_IN);
        return T_NOT_IN;
    default: return T_END;
    }
}

/* inversion: "not" inversion | bitwise_or (COMPARATOR bitwise_or)* */
static const Node *inversion(Parser *p)
{
    const Token *start = p->token;
    Nodes parts = {0};

    if (takes(p, T_NOT))
        return NODE(p, N_UNARY, start, nested_rule(p, inversion));
    const Node *first = bitwise_or(p);
    for (;;) {
        const Token *token = p->token;
        TokenKind comparator = take_comparator(p);
        if (comparator == T_END)
            return parts.count ? BRANCH(p, N_COMPARISON, start, parts) : first;
        if (!parts.count)
            PUSH(p->job, parts, first);
        Node *link = NODE(p, N_UNARY, token, bitwise_or(p));
        link->op = comparator;
        PUSH(p->job, parts, link);
    }
}

/* operand (KEYWORD operand)* */
static const Node *logical(Parser *p, TokenKind keyword, const Node *(*operand)(Parser *))
{
    const Node *left = operand(p);

    for (const Token *token; token = p->token, takes(p, keyword);)
        left = NODE(p, N_LOGICAL, token, left, operand(p));
    return left;
}

static const Node *conjunction(Parser *p)
{
    return logical(p, T_AND, inversion);
}

static const Node *disjunction(Parser *p)
{
    return logical(p, T_OR, conjunction);
}

/* parameters: ",".("/" | "*" | ["*" | "**"] NAME [":" star_expression] ["=" expression]) [","] CLOSER
 * A lambda's closer is a colon, so its parameters have no annotations. */
const Node *parameter_list(Parser *p, TokenKind closer)
{
    const Token *start = p->token;
    LIST(Node *) list = {0};

    for (ParameterKind usual = ORDINARY; !takes(p, closer);) {
        ParameterKind kind = takes(p, T_STAR) ? MORE_POSITIONALS : takes(p, T_POWER) ? MORE_KEYWORDS : usual;
        usual = kind == MORE_POSITIONALS ? KEYWORD_ONLY : usual;
        if (takes(p, T_SLASH)) {
            for (uint32_t i = 0; i < list.count; i++)
                list.items[i]->op = POSITIONAL_ONLY;
        } else if (kind != MORE_POSITIONALS || !sees(p, T_COMMA)) {
            const Token *token = expect_token(p, T_NAME);
            const Node *annotation = closer != T_COLON && takes(p, T_COLON) ? star_expression(p) : NULL;
            Node *parameter =
                NODE(p, N_PARAMETER, token, takes(p, T_ASSIGN) ? nested_rule(p, plain_expression) : NULL, annotation);
            parameter->op = kind;
            PUSH(p->job, list, parameter);
        }
        if (!takes(p, T_COMMA) && !sees(p, closer))
            unexpected_token(p, "',' or the end of the parameters");
    }
    return make_node(p, N_SUITE, start, (const Node *const *)list.items, list.count);
}

/* expression: "lambda" parameters ":" expression | disjunction ["if" disjunction "else" expression] */
const Node *plain_expression(Parser *p)
{
    const Token *token = p->token;

    if (takes(p, T_LAMBDA)) {
        parameter_list(p, T_COLON);
        nested_rule(p, plain_expression);
        return LEAF(p, N_LAMBDA, token);
    }
    const Node *value = disjunction(p);
    token = p->token;
    if (!takes(p, T_IF))
        return value;
    const Node *condition = disjunction(p);
    expect_token(p, T_ELSE);
    return NODE(p, N_CONDITIONAL, token, condition, value, nested_rule(p, plain_expression));
}

/* named_expression: [NAME ":="] expression */
const Node *named_expression(Parser *p)
{
    if (!sees(p, T_NAME) || p->token[1].kind != T_WALRUS)
        return plain_expression(p);
    const Node *target = identifier(p);
    const Token *token = p->token++;
    return NODE(p, N_WALRUS, token, plain_expression(p), target);
}

/* star_expression: "*" expression | named_expression */
const Node *star_expression(Parser *p)
{
    const Token *start = p->token;

    return takes(p, T_STAR) ? NODE(p, N_STARRED, start, plain_expression(p)) : named_expression(p);
}

const Node *star_expressions(Parser *p)
{
    return item_or_tuple(p, star_expression);
}

/* star_target: ["*"] primary */
static const Node *star_target(Parser *p)
{
    const Token *start = p->token;

    return takes(p, T_STAR) ? NODE(p, N_STARRED, start, primary(p)) : primary(p);
}

const Node *star_targets(Parser *p)
{
    return item_or_tuple(p, star_target);
}

const Node *parse_python_expression(Job *job, const Source *source)
{
    Parser parser = {job, source, python_tokens(job, source)};
    const Node *node = plain_expression(&parser);

    expect_token(&parser, T_NEWLINE);
    return node;
}

const Node *parse_python_parameters(Job *job, const Source *source)
{
    Parser parser = {job, source, python_tokens(job, source)};

    return parameter_list(&parser, sees(&parser, T_END) ? T_END : T_NEWLINE);
}
