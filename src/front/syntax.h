/* The syntax tree. It covers all of Python, since a branch that is never taken may hold anything, but of what kernels
 * cannot use it keeps only enough to name it and to find the variables that it assigns. */
#pragma once

#include "front/token.h"

#include <string.h>

/* One row per kind: what messages call it, and its children. Those in [] may be NULL. */
/* clang-format off */
#define NODES(X) \
    X(NAME,          "a name")                    /* .text */ \
    X(INTEGER,       "an integer")                /* .integer */ \
    X(HUGE,          "an integer this large") \
    X(REAL,          "a float")                   /* .real */ \
    X(IMAGINARY,     "a complex number") \
    X(STRING,        "a string")                  /* .text */ \
    X(BYTES,         "a bytes literal") \
    X(SINGLETON,     "a constant")                /* .op is NONE, TRUE, FALSE or ELLIPSIS */ \
    X(FORMAT,        "an f-string")               /* STRINGs, FORMATs and FIELDs */ \
    X(FIELD,         "a field")                   /* value, [FORMAT]; .op is the conversion's letter */ \
    X(TUPLE,         "a tuple")                   /* the items, also of a list */ \
    X(DICT,          "a dict or a set") \
    X(COMPREHENSION, "a comprehension")           /* element, CLAUSEs */ \
    X(CLAUSE,        "a clause")                  /* target, iterable, conditions */ \
    X(STARRED,       "a starred expression here") /* value */ \
    X(KEYWORD,       "a keyword argument")        /* value; .text, or NULL for ** */ \
    X(ATTRIBUTE,     "an attribute")              /* value; .text */ \
    X(SUBSCRIPT,     "a subscript")               /* value, index */ \
    X(SLICE,         "a slice")                   /* [start], [stop], [step] */ \
    X(CALL,          "a call")                    /* callee, arguments */ \
    X(UNARY,         "an operation")              /* operand; .op */ \
    X(BINARY,        "an operation")              /* left, right; .op */ \
    X(LOGICAL,       "an operation")              /* left, right; .op is AND or OR */ \
    X(COMPARISON,    "a comparison")              /* the first operand, then for each other one a UNARY */ \
    X(CONDITIONAL,   "a conditional expression")  /* condition, if true, if false */ \
    X(WALRUS,        "an assignment")             /* value, target */ \
    X(LAMBDA,        "a lambda") \
    X(YIELD,         "'yield'") \
    X(ASYNC,         "asynchronous code")         /* what follows `async` or `await` */ \
    /* Statements, which expressions are too */ \
    X(SUITE,         "a block")                   /* statements, or any other plain list */ \
    X(ASSIGN,        "an assignment")             /* value, targets */ \
    X(ANNOTATED,     "an assignment")             /* [value], target, annotation */ \
    X(AUGMENTED,     "an assignment")             /* value, target; .op */ \
    X(PASS,          "'pass'") \
    X(BREAK,         "'break'") \
    X(CONTINUE,      "'continue'") \
    X(RETURN,        "'return'")                  /* [value] */ \
    X(RAISE,         "'raise'")                   /* [exception] */ \
    X(ASSERT,        "'assert'") \
    X(DELETE,        "'del'")                     /* NULL, target */ \
    X(GLOBAL,        "'global' or 'nonlocal'") \
    X(IMPORT,        "'import'")                  /* the NAME that it binds, or "*"; .text is the dotted path */ \
    X(IF,            "'if'")                      /* condition, SUITE, [else] */ \
    X(WHILE,         "'while'")                   /* condition, SUITE, [else] */ \
    X(FOR,           "'for'")                     /* iterable, SUITE, [else], target */ \
    X(TRY,           "'try'")                     /* the SUITEs that run if nothing is raised */ \
    X(WITH,          "'with'")                    /* an ASSIGN for each `as`, then a SUITE */ \
    X(MATCH,         "'match'")                   /* a SUITE for each case */ \
    X(DEF,           "a nested function")         /* PARAMETERs, SUITE, decorators; .text */ \
    X(PARAMETER,     "a parameter")               /* [default], [annotation]; .text; .op is a ParameterKind */ \
    X(CLASS,         "a class or a type alias")   /* .text */

typedef enum NodeKind {
#define X(id, description) N_##id,
    NODES(X)
#undef X
} NodeKind;
/* clang-format on */

extern const char *const node_description[];

typedef enum ParameterKind { ORDINARY, POSITIONAL_ONLY, KEYWORD_ONLY, MORE_POSITIONALS, MORE_KEYWORDS } ParameterKind;
enum { DEF_PARAMETERS, DEF_BODY, DEF_DECORATORS };
enum { PARAMETER_DEFAULT, PARAMETER_ANNOTATION };
/* The children of IF, WHILE and FOR. */
enum { HEAD, BODY, OTHERWISE, FOR_TARGET };

/* No tree is higher than this, so a walk may recurse. */
enum { MAX_HEIGHT = 2000 };

typedef struct Node {
    uint8_t kind, op;
    uint16_t height;
    uint32_t count;
    uint32_t offset, line; /* where messages point: an operation's operator, otherwise the start */
    union {
        Literal literal;
        Integer integer;
        double real;
        struct {
            const char *text;
            uint32_t end; /* of a DEF or its like: where the next statement's first token is */
        };
    };
    const struct Node *const *kids;
} Node;

/* Each takes the whole of the source, and the first gives a SUITE. */
const Node *parse_python_file(Job *job, const Source *source);
const Node *parse_python_expression(Job *job, const Source *source);
/* What stands between a def's parentheses, as a SUITE of PARAMETERs. */
const Node *parse_python_parameters(Job *job, const Source *source);

/* Whether `node` is this name, or an attribute of this name. */
static inline bool is_called(const Node *node, const char *name)
{
    return (node->kind == N_NAME || node->kind == N_ATTRIBUTE) && strcmp(node->text, name) == 0;
}

static inline const char *without_bom(const char *text)
{
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}
