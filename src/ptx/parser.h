/* What the parsers of modules and of bodies share: tokens, constants, declarations and the table of names. */
#pragma once

#include "ptx/ptx.h"

typedef enum PtxTokenKind {
    PTX_TOKEN_END,
    PTX_TOKEN_NAME,   /* %r1, ld, $L__BB0_1 */
    PTX_TOKEN_DOTTED, /* .reg, .L2::128B */
    PTX_TOKEN_NUMBER,
    PTX_TOKEN_STRING,
    PTX_TOKEN_SIGN
} PtxTokenKind;

typedef struct PtxParser {
    Job *job;
    const PtxModule *module;
    /* The token that is next to be taken. */
    PtxTokenKind kind;
    const char *start;
    size_t length;
    uint32_t line;
    int depth; /* of parentheses */
} PtxParser;

void ptx_start(PtxParser *p, const char *text, uint32_t line);
void ptx_advance(PtxParser *p);
bool ptx_at(const PtxParser *p, const char *token);
bool ptx_accept(PtxParser *p, const char *token);
void ptx_expect(PtxParser *p, const char *token);
/* Takes a token of this kind, and returns its text. `what` is for the message. */
char *ptx_take(PtxParser *p, PtxTokenKind kind, const char *what);
_Noreturn void ptx_syntax_error(PtxParser *p, const char *format, ...) PRINTF_LIKE(2, 3);
_Noreturn void ptx_expected(PtxParser *p, const char *what);
/* From an opening brace to just after its partner. */
void ptx_skip_braces(PtxParser *p);

/* A number of any kind, or an expression of integers. */
PtxOperand ptx_parse_constant(PtxParser *p);
int64_t ptx_parse_integer(PtxParser *p);
/* An integer from 0 to 2^31 - 1, with no operators. */
uint32_t ptx_parse_count(PtxParser *p);
/* PTX_NONE if the token is not a type. */
PtxType ptx_type_at(const PtxParser *p);

/* What precedes the names in a declaration. */
typedef struct PtxDeclaration {
    PtxType type;
    uint32_t lanes, alignment;
    bool is_managed;
} PtxDeclaration;

enum { PTX_MAX_DIMENSIONS = 8 };

PtxDeclaration ptx_parse_declaration(PtxParser *p);
/* A name and its dimensions. `dimensions`, unless NULL, receives those and then a 0; an empty pair reads as -1. */
PtxVariable *ptx_parse_variable(PtxParser *p, PtxSpace space, PtxDeclaration declaration, int64_t *dimensions);
/* Gives the variable the next offset after `*size`, and adds it to that. */
void ptx_place(PtxParser *p, PtxVariable *variable, uint32_t *size);

typedef struct PtxName {
    struct PtxName *next;
    const char *name;
    size_t length;
    uint32_t scope;
    PtxOperand meaning;
    /* For registers, which are numbered at their first use. */
    int bits;
    uint32_t lanes, range;
} PtxName;

PtxName *ptx_find_name(const PtxNames *names, uint32_t scope, const char *name, size_t length);
PtxName *ptx_add_name(Job *job, PtxNames *names, uint32_t scope, const char *name, size_t length);
