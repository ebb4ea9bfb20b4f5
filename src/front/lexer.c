/* The lexer. F-strings follow Python 3.12, whose rules admit all that earlier versions did. */
#include "front/token.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

/* Python's own limits. */
enum { MAX_INDENTS = 100, MAX_BRACKETS = 200, TAB_WIDTH = 8 };

const char *const token_spelling[] = {
#define X(id, spelling) spelling,
    OTHER_TOKENS(X) KEYWORDS(X) MARKS(X)
#undef X
};

typedef struct Lexer {
    Job *job;
    const Source *source;
    const char *at;
    uint32_t line;
    LIST(Token) tokens;
    uint32_t brackets[MAX_BRACKETS]; /* the tokens that opened them */
    int bracket_count;
} Lexer;

typedef struct Quoting {
    const char *closer;
    size_t length;
    bool is_raw, is_bytes, is_format;
    uint32_t token;
} Quoting;

void syntax_error(Job *job, const Source *source, uint32_t offset, uint32_t line, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *message = job_vformat(job, format, arguments);
    va_end(arguments);
    fail_at(job, job_place(job, (Place){source, offset, line}), "%s", message);
}

static _Noreturn void fail_here(Lexer *l, const char *message)
{
    syntax_error(l->job, l->source, l->at - l->source->text, l->line, "%s", message);
}

static _Noreturn void fail_unclosed(Lexer *l, uint32_t token, const char *what)
{
    EXPECT(l->job, l->tokens.items);
    syntax_error(l->job, l->source, l->tokens.items[token].offset, l->tokens.items[token].line,
                 "this %s is never closed", what);
}

/* Adds a token that starts here, and returns its index. */
static uint32_t emit(Lexer *l, TokenKind kind)
{
    PUSH(l->job, l->tokens, (Token){kind, .offset = l->at - l->source->text, .line = l->line});
    return l->tokens.count - 1;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_name_character(char c)
{
    return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c & 0x80);
}

/* 16 if `c` is no digit of any base. */
static int digit_value(char c)
{
    return is_digit(c) ? c - '0' : (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : 16;
}

static bool skip_newline(Lexer *l)
{
    if (*l->at != '\n' && *l->at != '\r')
        return false;
    l->at += l->at[0] == '\r' && l->at[1] == '\n' ? 2 : 1;
    l->line++;
    return true;
}

/* Stops at a token, or at the end of a logical line. */
static void skip_space(Lexer *l)
{
    for (;;) {
        if (*l->at == ' ' || *l->at == '\t' || *l->at == '\f') {
            l->at++;
        } else if (*l->at == '#') {
            l->at += strcspn(l->at, "\r\n");
        } else if (*l->at == '\\') {
            l->at++;
            if (!skip_newline(l))
                fail_here(l, "nothing may follow a backslash that continues a line, not even a space");
        } else if (!l->bracket_count || !skip_newline(l)) {
            return;
        }
    }
}

/* Numbers */

double read_real(const char *text, char **end)
{
    /* The C locale is built in, so asking for it cannot fail. */
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    double real = strtod_l(text, end, locale);

    freelocale(locale);
    return real;
}

static const char *skip_digits(const char *at, int base)
{
    while (digit_value(at[*at == '_']) < base)
        at += 1 + (*at == '_');
    return at;
}

static void lex_real(Lexer *l, Token *token, const char *end)
{
    char *digits = job_allocate(l->job, end - l->at + 1, 1), *next = digits;

    for (; l->at < end; l->at++)
        if (*l->at != '_')
            *next++ = *l->at;
    token->kind = T_REAL;
    token->value.real = read_real(digits, NULL);
}

static void lex_number(Lexer *l)
{
    uint32_t index = emit(l, T_INTEGER);
    Token *token = &l->tokens.items[index];
    int prefix = *l->at == '0' ? l->at[1] | 0x20 : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' && l->at[2] != ' ' ? 8 : prefix == 'b' ? 2 : 10;

    l->at += base == 10 ? 0 : 2;
    const char *integer_end = skip_digits(l->at, base), *end = integer_end;
    if (base == 10 && *end == '.')
        end = skip_digits(end + 1, 10);
    if (base == 10 && (*end | 0x20) == 'e') {
        const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
        end = is_digit(*exponent) ? skip_digits(exponent, 10) : end;
    }
    if (end == l->at)
        fail_here(l, "this number has no digits");
    if (end != integer_end)
        lex_real(l, token, end);
    else if (base == 10 && *l->at == '0' && l->at + strspn(l->at, "0_") < end && (*end | 0x20) != 'j')
        fail_here(l, "an integer cannot start with 0; for an octal one, write 0o");
    for (Integer *value = &token->value.integer; l->at < end; l->at++)
        if (*l->at != '_' && (*value >> 123 || (*value = *value * base + digit_value(*l->at)) < 0))
            token->kind = T_HUGE;
    if ((*l->at | 0x20) == 'j') {
        token->kind = T_IMAGINARY;
        l->at++;
    }
}

/* Strings */

static void add_code_point(Text *text, uint32_t code)
{
    /* Zero takes two bytes, so that it does not end the string. */
    int length = code && code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    char bytes[4];

    for (int i = length - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(length == 1 ? code : code | 0xff00 >> length);
    text_append(text, bytes, length);
}

static uint32_t read_code(Lexer *l, int base, int least, int most)
{
    uint32_t code = 0;

    for (int i = 0; i < least || (i < most && digit_value(*l->at) < base); i++) {
        if (digit_value(*l->at) >= base)
            fail_here(l, "this escape lacks hexadecimal digits; for a plain backslash, write two");
        code = code * base + digit_value(*l->at++);
    }
    return code;
}

/* Reads what follows a backslash. */
static void lex_escape(Lexer *l, const Quoting *quoting, Text *text)
{
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    char c = *l->at;
    const char *letter = c ? strchr(letters, c) : NULL;

    if (skip_newline(l)) {
        text_add(text, quoting->is_raw ? "\\\n" : "");
    } else if (quoting->is_raw) {
        text_add(text, "\\");
        if (letter)
            text_append(text, l->at++, 1);
    } else if (letter) {
        text_append(text, &meanings[letter - letters], 1);
        l->at++;
    } else if (digit_value(c) < 8) {
        add_code_point(text, read_code(l, 8, 1, 3));
    } else if (c == 'x' || ((c == 'u' || c == 'U') && !quoting->is_bytes)) {
        int digits = c == 'x' ? 2 : c == 'u' ? 4 : 8;
        l->at++;
        add_code_point(text, read_code(l, 16, digits, digits));
    } else {
        /* With no table of Unicode's names, \N{...} stays as written, but must not be taken for a field. */
        size_t length = c == 'N' && l->at[1] == '{' ? strcspn(l->at, "}'\"\r\n") : 0;
        length += length && l->at[length] == '}';
        text_append(text, l->at - 1, length + 1);
        l->at += length;
    }
}

/* Reads text up to the closing quote or, in an f-string, a curly bracket that is not doubled. */
static const char *lex_text(Lexer *l, const Quoting *quoting, bool in_field)
{
    Text text = {l->job};

    for (;;) {
        size_t plain = strcspn(l->at, "\\'\"{}\r\n");
        text_append(&text, l->at, plain);
        l->at += plain;
        char c = *l->at;
        if (strncmp(l->at, quoting->closer, quoting->length) == 0)
            return text.chars;
        if (!c || (quoting->length == 1 && !in_field && (c == '\n' || c == '\r')))
            fail_unclosed(l, quoting->token, "string");
        if (quoting->is_format && (c == '{' || c == '}')) {
            if (in_field || l->at[1] != c)
                return text.chars;
            l->at++;
        }
        if (skip_newline(l))
            text_add(&text, "\n");
        else if (*l->at++ == '\\')
            lex_escape(l, quoting, &text);
        else
            text_append(&text, &c, 1);
    }
}

static void lex_token(Lexer *l);
static void lex_format(Lexer *l, const Quoting *quoting, bool in_field);

/* "{" expression ["="] ["!" conversion] [":" format] "}" */
static void lex_field(Lexer *l, const Quoting *quoting)
{
    lex_token(l);
    for (int depth = l->bracket_count; l->bracket_count >= depth;) {
        skip_space(l);
        if (*l->at == ':' && l->bracket_count == depth) {
            emit(l, T_COLON);
            l->at++;
            lex_format(l, quoting, true);
            if (*l->at != '}')
                fail_unclosed(l, l->brackets[depth - 1], "field");
        }
        lex_token(l);
    }
}

static void lex_format(Lexer *l, const Quoting *quoting, bool in_field)
{
    for (;;) {
        uint32_t token = emit(l, T_STRING);
        l->tokens.items[token].value.text = lex_text(l, quoting, in_field);
        if (*l->at != '{')
            return;
        lex_field(l, quoting);
    }
}

/* Returns false unless the `length` letters here, before a quote, are a string's prefix. */
static bool lex_string(Lexer *l, size_t length)
{
    const char *quote = l->at + length;
    Quoting quoting = {quote, quote[1] == *quote && quote[2] == *quote ? 3 : 1};

    if (length > 2 || strspn(l->at, "rRbBfFuU") < length)
        return false;
    for (const char *letter = l->at; letter < quote; letter++) {
        quoting.is_raw |= (*letter | 0x20) == 'r';
        quoting.is_bytes |= (*letter | 0x20) == 'b';
        quoting.is_format |= (*letter | 0x20) == 'f';
    }
    quoting.token = emit(l, quoting.is_format ? T_FORMAT_START : quoting.is_bytes ? T_BYTES : T_STRING);
    l->at = quote + quoting.length;
    if (quoting.is_format) {
        lex_format(l, &quoting, false);
        if (*l->at == '}')
            fail_here(l, "this '}' closes no field; for a plain one in an f-string, write '}}'");
        emit(l, T_FORMAT_END);
    } else {
        l->tokens.items[quoting.token].value.text = lex_text(l, &quoting, false);
    }
    l->at += quoting.length;
    return true;
}

/* Words and marks */

static void lex_word(Lexer *l, size_t length)
{
    TokenKind kind = T_NAME;

    for (TokenKind keyword = T_FALSE; keyword <= T_YIELD; keyword++) {
        const char *spelling = token_spelling[keyword];
        if (*spelling == *l->at && strncmp(spelling, l->at, length) == 0 && !spelling[length])
            kind = keyword;
    }
    uint32_t token = emit(l, kind);
    if (kind == T_NAME)
        l->tokens.items[token].value.text = job_string(l->job, l->at, length);
    l->at += length;
}

static void match_bracket(Lexer *l, TokenKind kind, uint32_t token)
{
    if (kind == T_OPEN || kind == T_OPEN_SQUARE || kind == T_OPEN_CURLY) {
        if (l->bracket_count == MAX_BRACKETS)
            fail_here(l, "brackets are nested too deeply; give some of the parts names");
        l->brackets[l->bracket_count++] = token;
    } else if (kind == T_CLOSE || kind == T_CLOSE_SQUARE || kind == T_CLOSE_CURLY) {
        if (!l->bracket_count)
            fail_here(l, "this bracket closes nothing");
        const Token *opener = &l->tokens.items[l->brackets[--l->bracket_count]];
        /* MARKS lists each closer just after its opener. */
        if (opener->kind + 1 != kind)
            fail_here(l, job_format(l->job, "this '%s' does not match the '%s' on line %u", token_spelling[kind],
                                    token_spelling[opener->kind], opener->line));
    }
}

static void lex_mark(Lexer *l)
{
    for (TokenKind kind = T_OPEN; kind <= T_GREATER; kind++) {
        const char *spelling = token_spelling[kind];
        if (*spelling != *l->at || strncmp(spelling, l->at, strlen(spelling)) != 0)
            continue;
        bool assigns = kind >= T_POWER && l->at[strlen(spelling)] == '=';
        uint32_t token = emit(l, assigns ? T_AUGMENTED : kind);
        l->tokens.items[token].op = kind;
        match_bracket(l, kind, token);
        l->at += strlen(spelling) + assigns;
        return;
    }
    fail_here(l, "this character has no meaning in Python");
}

static void lex_token(Lexer *l)
{
    size_t length = 0;

    if (!*l->at)
        fail_unclosed(l, l->brackets[l->bracket_count - 1], "bracket");
    if (is_digit(l->at[*l->at == '.'])) {
        lex_number(l);
        return;
    }
    while (is_name_character(l->at[length]))
        length++;
    if ((l->at[length] == '"' || l->at[length] == '\'') && lex_string(l, length))
        return;
    if (length)
        lex_word(l, length);
    else
        lex_mark(l);
}

/* Lines */

/* Passes blank lines and comments, and returns the column of the next token; -1 at the end. */
static int read_indentation(Lexer *l)
{
    int column;

    do {
        for (column = 0; *l->at == ' ' || *l->at == '\t' || *l->at == '\f'; l->at++)
            column = *l->at == ' ' ? column + 1 : *l->at == '\t' ? (column / TAB_WIDTH + 1) * TAB_WIDTH : 0;
        skip_space(l);
    } while (skip_newline(l));
    return *l->at ? column : -1;
}

const Token *python_tokens(Job *job, const Source *source)
{
    Lexer lexer = {job, source, source->text, source->first_line}, *l = &lexer;
    int indents[MAX_INDENTS] = {read_indentation(l)}, level = 0;

    for (int column = indents[0]; *l->at; column = read_indentation(l)) {
        if (column > indents[level]) {
            if (++level == MAX_INDENTS)
                fail_here(l, "blocks are nested too deeply; move some of them into a function");
            indents[level] = column;
            emit(l, T_INDENT);
        }
        for (; level > 0 && column < indents[level]; level--)
            emit(l, T_DEDENT);
        if (column != indents[level])
            fail_here(l, "this line's indentation matches no enclosing block's");
        do {
            lex_token(l);
            skip_space(l);
        } while (l->bracket_count || (*l->at && *l->at != '\n' && *l->at != '\r'));
        emit(l, T_NEWLINE);
    }
    for (; level > 0; level--)
        emit(l, T_DEDENT);
    emit(l, T_END);
    return l->tokens.items;
}
