/* PTX's tokens, constants and declarations. */
#include "ptx/parser.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NESTING = 64, MAX_FRAME_SIZE = 512 << 10 };
#define MAX_VARIABLE_SIZE (UINT64_C(1) << 40)

void ptx_syntax_error(PtxParser *p, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *message = job_vformat(p->job, format, arguments);
    va_end(arguments);
    ptx_fail(p->job, p->module, &(PtxInstruction){.line = p->line}, "%s", message);
}

void ptx_expected(PtxParser *p, const char *what)
{
    if (p->kind == PTX_TOKEN_END)
        ptx_syntax_error(p, "expected %s, but the text ends", what);
    ptx_syntax_error(p, "expected %s, not '%.*s'", what, (int)MIN(p->length, 60), p->start);
}

/* Tokens */

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool in_name(char c)
{
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '$';
}

static const char *skip_blanks(PtxParser *p, const char *s)
{
    for (;;) {
        if (*s == ' ' || (*s >= '\t' && *s <= '\r')) {
            p->line += *s++ == '\n';
        } else if (s[0] == '/' && s[1] == '/') {
            s += strcspn(s, "\n");
        } else if (s[0] == '/' && s[1] == '*') {
            const char *end = strstr(s + 2, "*/");
            if (!end)
                ptx_syntax_error(p, "this comment never ends");
            for (; s < end + 2; s++)
                p->line += *s == '\n';
        } else {
            return s;
        }
    }
}

static const char *skip_string(PtxParser *p, const char *s)
{
    for (s++; *s != '"'; s++) {
        s += *s == '\\';
        if (!*s || *s == '\n')
            ptx_syntax_error(p, "this string never ends");
    }
    return s + 1;
}

static const char *skip_number(const char *s)
{
    bool is_decimal = s[0] != '0' || !s[1] || !strchr("xXfFdD", s[1]);

    for (s++; in_name(*s) || *s == '.' || (is_decimal && (s[-1] | 0x20) == 'e' && (*s == '+' || *s == '-'));)
        s++;
    return s;
}

void ptx_advance(PtxParser *p)
{
    const char *s = p->start = skip_blanks(p, p->start + p->length);

    if (!*s) {
        p->kind = PTX_TOKEN_END;
    } else if (is_digit(*s)) {
        p->kind = PTX_TOKEN_NUMBER;
        s = skip_number(s);
    } else if (in_name(*s) || ((*s == '%' || *s == '.') && in_name(s[1]))) {
        p->kind = *s == '.' ? PTX_TOKEN_DOTTED : PTX_TOKEN_NAME;
        for (s++; in_name(*s) || (p->kind == PTX_TOKEN_DOTTED && s[0] == ':' && s[1] == ':');)
            s += *s == ':' ? 2 : 1;
    } else if (*s == '"') {
        p->kind = PTX_TOKEN_STRING;
        s = skip_string(p, s);
    } else if (*s & 0x80) {
        ptx_syntax_error(p, "PTX is ASCII, but this line has the byte 0x%02x", *s & 0xff);
    } else {
        p->kind = PTX_TOKEN_SIGN;
        s += (*s == '<' || *s == '>') && s[1] == *s ? 2 : 1;
    }
    p->length = s - p->start;
}

void ptx_start(PtxParser *p, const char *text, uint32_t line)
{
    p->start = text;
    p->length = 0;
    p->line = line;
    ptx_advance(p);
}

bool ptx_at(const PtxParser *p, const char *token)
{
    return *p->start == *token && !strncmp(p->start, token, p->length) && !token[p->length];
}

bool ptx_accept(PtxParser *p, const char *token)
{
    if (!ptx_at(p, token))
        return false;
    ptx_advance(p);
    return true;
}

void ptx_expect(PtxParser *p, const char *token)
{
    if (!ptx_accept(p, token))
        ptx_expected(p, job_format(p->job, "'%s'", token));
}

char *ptx_take(PtxParser *p, PtxTokenKind kind, const char *what)
{
    if (p->kind != kind)
        ptx_expected(p, what);
    char *text = job_string(p->job, p->start, p->length);
    ptx_advance(p);
    return text;
}

void ptx_skip_braces(PtxParser *p)
{
    const char *s = p->start;
    uint32_t first_line = p->line;

    if (!ptx_at(p, "{"))
        ptx_expected(p, "'{'");
    for (size_t depth = 0;;) {
        s = skip_blanks(p, s + strcspn(s, "{}\"/\n"));
        if (!*s) {
            p->line = first_line;
            ptx_syntax_error(p, "this brace is never closed");
        }
        depth += *s == '{';
        if (*s == '}' && --depth == 0)
            break;
        s = *s == '"' ? skip_string(p, s) : s + 1;
    }
    ptx_start(p, s + 1, p->line);
}

/* Constants */

static double parse_decimal(PtxParser *p, char **end)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);

    if (!plain)
        fail(p->job, EFT_OUT_OF_MEMORY, "out of memory while reading PTX");
    double value = strtod_l(p->start, end, plain);
    freelocale(plain);
    return value;
}

static PtxOperand parse_number(PtxParser *p)
{
    const char *s = p->start;
    int prefix = s[0] == '0' && p->length > 2 ? s[1] | 0x20 : 0;
    PtxOperand number = {PTX_INTEGER};
    char *end;

    if (p->kind != PTX_TOKEN_NUMBER)
        ptx_expected(p, "a number");
    if (prefix == 'f' || prefix == 'd') {
        number.kind = prefix == 'f' ? PTX_SINGLE : PTX_DOUBLE;
        number.value = (int64_t)strtoull(s + 2, &end, 16);
    } else if (prefix != 'x' && prefix != 'b' && strspn(s, "0123456789U") < p->length) {
        double value = parse_decimal(p, &end);
        number.kind = PTX_DOUBLE;
        memcpy(&number.value, &value, sizeof value);
    } else {
        number.value = (int64_t)(prefix == 'b' ? strtoull(s + 2, &end, 2) : strtoull(s, &end, 0));
        end += *end == 'U';
    }
    if (end != s + p->length)
        ptx_expected(p, "a number");
    ptx_advance(p);
    return number;
}

static PtxOperand parse_binary(PtxParser *p, int lowest);

/* unary = ("-" | "+" | "~" | "!") unary | "(" binary ")" | "WARP_SZ" | number */
static PtxOperand parse_unary(PtxParser *p)
{
    char sign = *p->start;

    if (ptx_accept(p, "WARP_SZ"))
        return (PtxOperand){PTX_INTEGER, .value = 32};
    if (p->kind != PTX_TOKEN_SIGN || !strchr("-+~!(", sign))
        return parse_number(p);
    if (++p->depth > MAX_NESTING)
        ptx_syntax_error(p, "this constant is nested too deeply");
    ptx_advance(p);
    PtxOperand a = sign == '(' ? parse_binary(p, 0) : parse_unary(p);
    p->depth--;
    if (sign == '(')
        ptx_expect(p, ")");
    else if (sign == '-' && a.kind != PTX_INTEGER)
        a.value ^= a.kind == PTX_SINGLE ? INT64_C(1) << 31 : INT64_MIN;
    else if (sign != '+')
        a.value = sign == '-' ? (int64_t)(0 - (uint64_t)a.value) : sign == '~' ? ~a.value : !a.value;
    return a;
}

static uint64_t apply(PtxParser *p, char sign, uint64_t a, uint64_t b)
{
    switch (sign) {
    case '|': return a | b;
    case '^': return a ^ b;
    case '&': return a & b;
    case '<': return a << (b & 63);
    case '>': return (int64_t)a >> (b & 63);
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    default:
        if (!b)
            ptx_syntax_error(p, "this constant divides by zero");
        return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
    }
}

/* binary = unary (operator unary)*, with C's precedence */
static PtxOperand parse_binary(PtxParser *p, int lowest)
{
    static const struct {
        const char *sign;
        int precedence;
    } operators[] = {{"|", 0}, {"^", 1}, {"&", 2}, {"<<", 3}, {">>", 3}, {"+", 4}, {"-", 4}, {"*", 5}, {"/", 5}};
    PtxOperand a = parse_unary(p);

    for (;;) {
        size_t i = 0;
        while (i < COUNT_OF(operators) && !ptx_at(p, operators[i].sign))
            i++;
        if (i == COUNT_OF(operators) || operators[i].precedence < lowest)
            return a;
        ptx_advance(p);
        PtxOperand b = parse_binary(p, operators[i].precedence + 1);
        if (a.kind != PTX_INTEGER || b.kind != PTX_INTEGER)
            ptx_syntax_error(p, "arithmetic on floating-point constants is not supported");
        a.value = (int64_t)apply(p, *operators[i].sign, a.value, b.value);
    }
}

PtxOperand ptx_parse_constant(PtxParser *p)
{
    return parse_binary(p, 0);
}

int64_t ptx_parse_integer(PtxParser *p)
{
    PtxOperand constant = ptx_parse_constant(p);

    if (constant.kind != PTX_INTEGER)
        ptx_syntax_error(p, "expected an integer, not a floating-point number");
    return constant.value;
}

uint32_t ptx_parse_count(PtxParser *p)
{
    PtxParser before = *p;
    PtxOperand number = parse_number(p);

    if (number.kind != PTX_INTEGER || (uint64_t)number.value > INT32_MAX)
        ptx_expected(&before, "an integer below 2^31");
    return (uint32_t)number.value;
}

uint64_t ptx_constant_bits(const PtxOperand *constant, PtxType type)
{
    union {
        uint32_t bits;
        float value;
    } single = {(uint32_t)constant->value};
    union {
        uint64_t bits;
        double value;
    } wide = {constant->value};
    int bits = ptx_types[type].bits;

    if (constant->kind == PTX_SINGLE && type == PTX_F64) {
        wide.value = single.value;
    } else if (constant->kind == PTX_DOUBLE && bits == 32) {
        single.value = (float)wide.value;
        return single.bits;
    }
    return type == PTX_PRED ? wide.bits != 0 : wide.bits & low_mask(bits);
}

/* Declarations */

PtxType ptx_type_at(const PtxParser *p)
{
    for (PtxType type = PTX_PRED; p->kind == PTX_TOKEN_DOTTED && ptx_types[type].name; type++) {
        const char *name = ptx_types[type].name;
        if (p->start[1] == *name && !strncmp(name, p->start + 1, p->length - 1) && !name[p->length - 1])
            return type;
    }
    return PTX_NONE;
}

/* declaration = (".align" count | ".attribute" "(" ".managed" ")" | ".v2" | ".v4" | type | ".ptr" space?)+ */
PtxDeclaration ptx_parse_declaration(PtxParser *p)
{
    PtxDeclaration declaration = {.lanes = 1, .alignment = 1};

    for (bool is_pointer = false; p->kind == PTX_TOKEN_DOTTED;) {
        if (ptx_accept(p, ".align")) {
            uint32_t alignment = ptx_parse_count(p);
            if (!is_power_of_two(alignment))
                ptx_syntax_error(p, "the alignment %u is not a power of two", alignment);
            if (!is_pointer) /* else it is the target's */
                declaration.alignment = alignment;
        } else if (ptx_accept(p, ".attribute")) {
            ptx_expect(p, "(");
            ptx_expect(p, ".managed");
            ptx_expect(p, ")");
            declaration.is_managed = true;
        } else if (ptx_accept(p, ".ptr")) {
            is_pointer = true;
            (void)(ptx_accept(p, ".global") || ptx_accept(p, ".shared") || ptx_accept(p, ".const") ||
                   ptx_accept(p, ".local"));
        } else if (ptx_at(p, ".v2") || ptx_at(p, ".v4")) {
            declaration.lanes = p->start[2] - '0';
            ptx_advance(p);
        } else if (!declaration.type && (declaration.type = ptx_type_at(p))) {
            ptx_advance(p);
        } else {
            ptx_syntax_error(p, "%.*s is not supported in a declaration", (int)MIN(p->length, 60), p->start);
        }
    }
    if (!declaration.type)
        ptx_expected(p, "a type");
    return declaration;
}

/* variable = name ("[" integer? "]")* */
PtxVariable *ptx_parse_variable(PtxParser *p, PtxSpace space, PtxDeclaration declaration, int64_t *dimensions)
{
    PtxVariable *variable = NEW(p->job, PtxVariable);
    uint32_t element = (ptx_types[declaration.type].bits + 7) / 8 * declaration.lanes;
    int count = 0;

    *variable = (PtxVariable){.name = ptx_take(p, PTX_TOKEN_NAME, "a name"),
                              .space = space,
                              .size = element,
                              .alignment = MAX(element, declaration.alignment),
                              .is_managed = declaration.is_managed};
    for (; ptx_accept(p, "["); count++) {
        int64_t length = ptx_at(p, "]") ? 0 : ptx_parse_integer(p);
        if (count + 2 == PTX_MAX_DIMENSIONS || __builtin_mul_overflow(variable->size, length, &variable->size) ||
            length < 0 || variable->size > MAX_VARIABLE_SIZE)
            ptx_syntax_error(p, "the array %s is too large", variable->name);
        if (dimensions)
            dimensions[count] = length ? length : -1;
        ptx_expect(p, "]");
    }
    if (dimensions && declaration.lanes > 1)
        dimensions[count++] = declaration.lanes;
    if (dimensions)
        dimensions[count] = 0;
    return variable;
}

void ptx_place(PtxParser *p, PtxVariable *variable, uint32_t *size)
{
    uint64_t offset = round_up(*size, variable->alignment);

    if (offset + variable->size > MAX_FRAME_SIZE)
        ptx_syntax_error(p, "with %s, a thread needs over %d KiB of parameters or local memory", variable->name,
                         MAX_FRAME_SIZE >> 10);
    variable->offset = (uint32_t)offset;
    *size = (uint32_t)(offset + variable->size);
}

/* Names */

static PtxName **bucket(const PtxNames *names, uint32_t scope, const char *name, size_t length)
{
    return &names->buckets[hash_bytes(name, length, scope) & (names->capacity - 1)];
}

PtxName *ptx_find_name(const PtxNames *names, uint32_t scope, const char *name, size_t length)
{
    for (PtxName *entry = names->count ? *bucket(names, scope, name, length) : NULL; entry; entry = entry->next)
        if (entry->scope == scope && entry->length == length && !memcmp(entry->name, name, length))
            return entry;
    return NULL;
}

static void insert(PtxNames *names, PtxName *entry)
{
    PtxName **head = bucket(names, entry->scope, entry->name, entry->length);

    entry->next = *head;
    *head = entry;
    names->count++;
}

PtxName *ptx_add_name(Job *job, PtxNames *names, uint32_t scope, const char *name, size_t length)
{
    if (names->count == names->capacity) {
        PtxNames larger = {.capacity = MAX(64, 4 * names->capacity)};
        larger.buckets = NEW_ARRAY(job, PtxName *, larger.capacity);
        for (uint32_t i = 0; i < names->capacity; i++)
            for (PtxName *entry = names->buckets[i], *next; entry; entry = next) {
                next = entry->next;
                insert(&larger, entry);
            }
        *names = larger;
    }
    PtxName *entry = NEW(job, PtxName);
    *entry = (PtxName){.name = name, .length = length, .scope = scope};
    insert(names, entry);
    return entry;
}
