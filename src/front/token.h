/* Python's tokens, as chapter 2 of the language reference defines them. */
#pragma once

#include "base/text.h"

/* clang-format off */
#define KEYWORDS(X) \
    X(FALSE, "False") X(NONE, "None") X(TRUE, "True") X(AND, "and") X(AS, "as") X(ASSERT, "assert") \
    X(ASYNC, "async") X(AWAIT, "await") X(BREAK, "break") X(CLASS, "class") X(CONTINUE, "continue") X(DEF, "def") \
    X(DEL, "del") X(ELIF, "elif") X(ELSE, "else") X(EXCEPT, "except") X(FINALLY, "finally") X(FOR, "for") \
    X(FROM, "from") X(GLOBAL, "global") X(IF, "if") X(IMPORT, "import") X(IN, "in") X(IS, "is") X(LAMBDA, "lambda") \
    X(NONLOCAL, "nonlocal") X(NOT, "not") X(OR, "or") X(PASS, "pass") X(RAISE, "raise") X(RETURN, "return") \
    X(TRY, "try") X(WHILE, "while") X(WITH, "with") X(YIELD, "yield")

/* A mark comes before those that it starts with. Those from POWER on make an AUGMENTED token when "=" follows. */
#define MARKS(X) \
    X(OPEN, "(") X(CLOSE, ")") X(COMMA, ",") X(OPEN_SQUARE, "[") X(CLOSE_SQUARE, "]") X(OPEN_CURLY, "{") \
    X(CLOSE_CURLY, "}") X(ELLIPSIS, "...") X(DOT, ".") X(WALRUS, ":=") X(COLON, ":") X(SEMICOLON, ";") X(ARROW, "->") \
    X(EQUAL, "==") X(ASSIGN, "=") X(NOT_EQUAL, "!=") X(BANG, "!") X(TILDE, "~") X(LESS_EQUAL, "<=") \
    X(GREATER_EQUAL, ">=") X(POWER, "**") X(STAR, "*") X(FLOOR_DIVIDE, "//") X(SLASH, "/") X(PERCENT, "%") \
    X(PLUS, "+") X(MINUS, "-") X(AT, "@") X(AMPERSAND, "&") X(BAR, "|") X(CARET, "^") X(SHIFT_LEFT, "<<") \
    X(SHIFT_RIGHT, ">>") X(LESS, "<") X(GREATER, ">")

#define OTHER_TOKENS(X) \
    X(END, "the end of the source") X(NEWLINE, "the end of the line") X(INDENT, "an indented block") \
    X(DEDENT, "the end of the block") X(NAME, "a name") X(INTEGER, "a number") X(HUGE, "a number") \
    X(REAL, "a number") X(IMAGINARY, "a number") X(STRING, "a string") X(BYTES, "a string") \
    X(FORMAT_START, "an f-string") X(FORMAT_END, "the end of the f-string") X(AUGMENTED, "an assignment") \
    X(NOT_IN, "not in") X(IS_NOT, "is not") /* these two are the parser's */

typedef enum TokenKind {
#define X(id, spelling) T_##id,
    OTHER_TOKENS(X) KEYWORDS(X) MARKS(X)
#undef X
} TokenKind;
/* clang-format on */

extern const char *const token_spelling[];

/* A Python integer, as far as a kernel has any use for one. */
typedef __int128 Integer;

typedef union Literal {
    const char *text; /* a name, or a string with its escapes decoded */
    Integer integer;
    double real;
} Literal;

/* An f-string is FORMAT_START, then STRINGs and fields, then FORMAT_END. A field is its own tokens in curly brackets,
 * and after a COLON its format is again STRINGs and fields. */
typedef struct Token {
    uint8_t kind;
    uint8_t op; /* of AUGMENTED: the operator before the "=" */
    uint32_t offset, line;
    Literal value;
} Token;

/* The tokens up to END. The first line's indentation counts as none. */
const Token *python_tokens(Job *job, const Source *source);

_Noreturn void syntax_error(Job *job, const Source *source, uint32_t offset, uint32_t line, const char *format, ...)
    PRINTF_LIKE(5, 6);

/* strtod, whatever the process's locale. */
double read_real(const char *text, char **end);
