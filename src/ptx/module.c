/* The top level of a PTX module: its variables, its functions' signatures and its source files. Bodies are skipped. */
#include "ptx/parser.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_INITIAL_SIZE = 256 << 20 };

static const PtxOperand *meaning(const PtxModule *module, const char *name, PtxOperandKind kind)
{
    const PtxName *entry = ptx_find_name(&module->names, 0, name, strlen(name));
    return entry && entry->meaning.kind == kind ? &entry->meaning : NULL;
}

const PtxFunction *ptx_find_function(const PtxModule *module, const char *name)
{
    const PtxOperand *found = meaning(module, name, PTX_FUNCTION);
    return found ? found->function : NULL;
}

const PtxVariable *ptx_find_variable(const PtxModule *module, const char *name)
{
    const PtxOperand *found = meaning(module, name, PTX_VARIABLE);
    return found ? found->variable : NULL;
}

static void declare(PtxParser *p, PtxModule *module, const char *name, PtxOperand operand)
{
    if (ptx_find_name(&module->names, 0, name, strlen(name)))
        ptx_syntax_error(p, "%s is declared as both a variable and a function", name);
    ptx_add_name(p->job, &module->names, 0, name, strlen(name))->meaning = operand;
}

/* Variables */

/* address = (name | "generic" "(" name ")") ("+" integer)? */
static void parse_address(PtxParser *p, PtxVariable *variable, PtxRelocation relocation)
{
    bool is_generic = ptx_accept(p, "generic");

    if (is_generic)
        ptx_expect(p, "(");
    const char *name = ptx_take(p, PTX_TOKEN_NAME, "a name");
    relocation.variable = ptx_find_variable(p->module, name);
    relocation.function = ptx_find_function(p->module, name);
    if (relocation.variable ? relocation.variable->space == PTX_SHARED : !relocation.function)
        ptx_syntax_error(p, "%s is not a global or constant variable or a function", name);
    if (is_generic)
        ptx_expect(p, ")");
    if (ptx_at(p, "+") || ptx_at(p, "-"))
        relocation.addend = ptx_parse_integer(p);
    PUSH(p->job, variable->relocations, relocation);
}

/* value = constant | address | mask "(" address ")" */
static void parse_value(PtxParser *p, PtxVariable *variable, PtxType type, uint64_t offset)
{
    PtxRelocation relocation = {.offset = offset, .size = ptx_types[type].bits / 8};
    uint64_t bits = 0;

    if (relocation.size < 1 || relocation.size > 8 || offset > MAX_INITIAL_SIZE)
        ptx_syntax_error(p, "the initial value of %s is not supported", variable->name);
    if (p->kind == PTX_TOKEN_NAME) {
        parse_address(p, variable, relocation);
    } else {
        PtxOperand constant = ptx_parse_constant(p);
        if (constant.value && ptx_accept(p, "(")) {
            relocation.shift = trailing_zeros(constant.value);
            parse_address(p, variable, relocation);
            ptx_expect(p, ")");
        } else {
            bits = ptx_constant_bits(&constant, type);
        }
    }
    while (variable->initial.count < offset)
        PUSH(p->job, variable->initial, 0);
    for (int i = 0; i < relocation.size; i++)
        PUSH(p->job, variable->initial, (uint8_t)(bits >> 8 * i));
}

/* initializer = value | "{" (initializer ("," initializer)*)? "}". Returns where it ends. */
static uint64_t parse_initializer(PtxParser *p, PtxVariable *variable, PtxType type, const int64_t *dimensions,
                                  uint64_t offset)
{
    uint64_t stride = ptx_types[type].bits / 8;
    int64_t count = 0;

    if (!*dimensions) {
        parse_value(p, variable, type, offset);
        return offset + stride;
    }
    for (const int64_t *inner = dimensions + 1; *inner; inner++)
        if (*inner < 0 || __builtin_mul_overflow(stride, *inner, &stride) || stride > MAX_INITIAL_SIZE)
            ptx_syntax_error(p, "the inner dimensions of %s are missing or too large", variable->name);
    ptx_expect(p, "{");
    for (; !ptx_accept(p, "}"); count++) {
        if (count)
            ptx_expect(p, ",");
        if (count == *dimensions)
            ptx_syntax_error(p, "%s has more initial values than elements", variable->name);
        parse_initializer(p, variable, type, dimensions + 1, offset + count * stride);
    }
    return offset + count * stride;
}

/* variables = declaration variable ("=" initializer)? ("," ...)* ";" */
static void parse_variables(PtxParser *p, PtxModule *module, PtxSpace space, bool is_extern)
{
    PtxDeclaration declaration = ptx_parse_declaration(p);

    do {
        int64_t dimensions[PTX_MAX_DIMENSIONS];
        PtxVariable *parsed = ptx_parse_variable(p, space, declaration, dimensions), *variable = parsed;
        const PtxVariable *earlier = ptx_find_variable(module, parsed->name);

        parsed->is_extern = is_extern;
        parsed->offset = earlier ? earlier->offset : module->variables.count;
        if (!earlier) {
            declare(p, module, parsed->name, (PtxOperand){PTX_VARIABLE, .variable = parsed});
            PUSH(p->job, module->variables, parsed);
        } else if (earlier->space != space) {
            ptx_syntax_error(p, "%s is declared in two state spaces", parsed->name);
        } else if (earlier->is_extern && !is_extern) {
            *(variable = module->variables.items[earlier->offset]) = *parsed;
        }
        if (ptx_accept(p, "=")) {
            uint64_t end = parse_initializer(p, variable, declaration.type, dimensions, 0);
            variable->size = MAX(variable->size, end);
        }
    } while (ptx_accept(p, ","));
    ptx_expect(p, ";");
}

/* Functions */

/* parameters = ("(" (".param" declaration variable ("," ...)*)? ")")? */
static void parse_parameters(PtxParser *p, PtxFunction *function, PtxVariables *list)
{
    if (!ptx_accept(p, "("))
        return;
    while (!ptx_accept(p, ")")) {
        if (list->count)
            ptx_expect(p, ",");
        ptx_expect(p, ".param");
        PtxDeclaration declaration = ptx_parse_declaration(p);
        PtxVariable *parameter = ptx_parse_variable(p, function->is_entry ? PTX_PARAM : PTX_LOCAL, declaration, NULL);
        if (!function->is_entry)
            parameter->alignment = PTX_PARAMETER_SLOT;
        ptx_place(p, parameter, &function->parameter_size);
        PUSH(p->job, *list, parameter);
    }
}

/* Directives such as ".maxntid 256, 1, 1". Those that only tune a GPU's code are dropped. */
static void parse_tuning(PtxParser *p, PtxFunction *function)
{
    while (p->kind == PTX_TOKEN_DOTTED) {
        const char *name = ptx_take(p, PTX_TOKEN_DOTTED, "a directive");
        uint32_t numbers[3] = {1, 1, 1};

        if (!strcmp(name, ".pragma")) {
            ptx_take(p, PTX_TOKEN_STRING, "a string");
            ptx_expect(p, ";");
        }
        for (int i = 0; i < 3 && (i ? ptx_accept(p, ",") : p->kind == PTX_TOKEN_NUMBER); i++)
            numbers[i] = ptx_parse_count(p);
        if (!strcmp(name, ".reqntid"))
            memcpy(function->required_threads, numbers, sizeof numbers);
        if (!strcmp(name, ".reqntid") || !strcmp(name, ".maxntid"))
            function->max_threads = (uint32_t)MIN((double)numbers[0] * numbers[1] * numbers[2], INT32_MAX);
    }
}

/* function = (".entry" | ".func" parameters) name parameters tuning (";" | body) */
static void parse_function(PtxParser *p, PtxModule *module, bool is_entry)
{
    PtxFunction *function = NEW(p->job, PtxFunction);

    function->is_entry = is_entry;
    if (!is_entry)
        parse_parameters(p, function, &function->results);
    function->name = ptx_take(p, PTX_TOKEN_NAME, "the function's name");
    parse_parameters(p, function, &function->parameters);
    parse_tuning(p, function);
    function->line = p->line;
    if (!ptx_accept(p, ";")) {
        function->body = p->start;
        ptx_skip_braces(p);
    }

    const PtxFunction *earlier = ptx_find_function(module, function->name);
    function->index = earlier ? earlier->index : module->functions.count;
    if (!earlier) {
        declare(p, module, function->name, (PtxOperand){PTX_FUNCTION, .function = function});
        PUSH(p->job, module->functions, function);
    } else if (!earlier->body) {
        *module->functions.items[earlier->index] = *function;
    }
}

/* Directives */

/* Without its quotes, and with \\, \" and octal escapes undone. */
static char *parse_string(PtxParser *p)
{
    char *string = ptx_take(p, PTX_TOKEN_STRING, "a string"), *to = string;

    for (const char *from = string + 1; from[1]; from++) {
        if (*from == '\\' && strspn(++from, "01234567") >= 3) {
            *to++ = (char)((from[0] - '0') << 6 | (from[1] - '0') << 3 | (from[2] - '0'));
            from += 2;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return string;
}

/* file = count string string? ("," number)* */
static void parse_file(PtxParser *p, PtxModule *module)
{
    PtxFile file = {.number = ptx_parse_count(p)};

    file.path = parse_string(p);
    if (p->kind == PTX_TOKEN_STRING)
        file.path = job_format(p->job, "%s/%s", file.path, parse_string(p));
    while (ptx_accept(p, ","))
        ptx_parse_integer(p);
    PUSH(p->job, module->files, file);
}

static void parse_target(PtxParser *p, PtxModule *module)
{
    do {
        const char *name = ptx_take(p, PTX_TOKEN_NAME, "a target, as sm_80");
        if (!strncmp(name, "sm_", 3))
            module->capability = (int)strtol(name + 3, NULL, 10);
    } while (ptx_accept(p, ","));
}

static void parse_definition(PtxParser *p, PtxModule *module)
{
    bool is_extern = ptx_accept(p, ".extern");

    (void)(is_extern || ptx_accept(p, ".visible") || ptx_accept(p, ".weak") || ptx_accept(p, ".common"));
    if (ptx_accept(p, ".entry"))
        parse_function(p, module, true);
    else if (ptx_accept(p, ".func"))
        parse_function(p, module, false);
    else if (ptx_accept(p, ".global"))
        parse_variables(p, module, PTX_GLOBAL, is_extern);
    else if (ptx_accept(p, ".const"))
        parse_variables(p, module, PTX_CONST, is_extern);
    else if (ptx_accept(p, ".shared"))
        parse_variables(p, module, PTX_SHARED, is_extern);
    else
        ptx_expected(p, "a function, a variable or a directive");
}

PtxModule *ptx_parse_module(Job *job, const char *text)
{
    PtxModule *module = NEW(job, PtxModule);
    PtxParser parser = {job, module}, *p = &parser;

    module->text = text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3);
    ptx_start(p, module->text, 1);
    if (!ptx_at(p, ".version"))
        ptx_expected(p, "'.version'");
    while (p->kind != PTX_TOKEN_END) {
        if (ptx_accept(p, ".version")) {
            ptx_take(p, PTX_TOKEN_NUMBER, "a version");
        } else if (ptx_accept(p, ".target")) {
            parse_target(p, module);
        } else if (ptx_accept(p, ".address_size")) {
            if (!ptx_accept(p, "64"))
                ptx_expected(p, "64, the only supported size of an address");
        } else if (ptx_accept(p, ".file")) {
            parse_file(p, module);
        } else if (ptx_accept(p, ".section")) {
            ptx_take(p, PTX_TOKEN_DOTTED, "the section's name");
            ptx_skip_braces(p);
        } else if (ptx_accept(p, ".pragma")) {
            parse_string(p);
            ptx_expect(p, ";");
        } else {
            parse_definition(p, module);
        }
    }
    return module;
}
