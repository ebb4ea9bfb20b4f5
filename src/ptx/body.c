/* A function's body, as a flat list of instructions whose names are resolved.
 *
 * Braces open scopes with their own registers and labels, so a name is looked up from the innermost scope outwards.
 * Registers are numbered at their first use, which makes "%r<100000>" cost nothing. A name that is unknown where it
 * appears must be a label further on, and is resolved at the end. */
#include "ptx/parser.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SCOPE_DEPTH = 256, MAX_ORIGINS_SEARCHED = 4096 };

typedef struct Scope {
    uint32_t parent, depth;
    uint32_t local_size; /* outside it */
} Scope;

typedef struct BodyParser {
    PtxParser p;
    PtxBody *body;
    PtxNames names;
    LIST(Scope) scopes; /* 0 holds the parameters */
    LIST(PtxOrigin *) origins;
    uint32_t scope, local_size;
} BodyParser;

typedef LIST(PtxOperand) Operands;

static PtxName *declare(BodyParser *b, const char *name)
{
    if (ptx_find_name(&b->names, b->scope, name, strlen(name)))
        ptx_syntax_error(&b->p, "%s is declared twice", name);
    return ptx_add_name(b->p.job, &b->names, b->scope, name, strlen(name));
}

/* "%r12" may be a member of "%r<n>" or of "%r1<n>", which are kept as "%r<" and "%r1<". */
static PtxName *find_in_range(BodyParser *b, uint32_t scope, char *name, size_t length)
{
    for (size_t split = length; split-- > 1 && name[split] >= '0' && name[split] <= '9';) {
        char digit = name[split];
        name[split] = '<';
        const PtxName *range = ptx_find_name(&b->names, scope, name, split + 1);
        name[split] = digit;
        if (range && strtoull(name + split, NULL, 10) < range->range) {
            PtxName *member = ptx_add_name(b->p.job, &b->names, scope, name, length);
            member->bits = range->bits;
            member->lanes = range->lanes;
            return member;
        }
    }
    return NULL;
}

static PtxName *look_up(BodyParser *b, uint32_t scope, char *name)
{
    size_t length = strlen(name);

    for (;; scope = b->scopes.items[scope].parent) {
        PtxName *entry = ptx_find_name(&b->names, scope, name, length);
        if (entry || (entry = find_in_range(b, scope, name, length)))
            return entry;
        if (!scope)
            return ptx_find_name(&b->p.module->names, 0, name, length);
    }
}

/* Operands */

static PtxOperand use_register(BodyParser *b, PtxName *entry)
{
    PtxParser *p = &b->p;

    if (!entry->meaning.index) {
        entry->meaning.index = b->body->register_bits.count;
        for (uint32_t i = 0; i < entry->lanes; i++)
            PUSH(p->job, b->body->register_bits, entry->bits);
    }
    if (entry->lanes == 1)
        return entry->meaning;

    PtxOperand *items = NEW_ARRAY(p->job, PtxOperand, entry->lanes);
    for (uint32_t i = 0; i < entry->lanes; i++) {
        items[i] = (PtxOperand){PTX_REGISTER, .index = entry->meaning.index + i};
        if (ptx_accept(p, (char[]){'.', "xyzw"[i], 0}) || ptx_accept(p, (char[]){'.', "rgba"[i], 0}))
            return items[i];
    }
    return (PtxOperand){PTX_LIST, .items = items, .count = entry->lanes};
}

/* simple = "!"? name ("+" integer)? | "_" | constant */
static PtxOperand parse_simple(BodyParser *b)
{
    PtxParser *p = &b->p;
    bool is_negated = ptx_accept(p, "!");

    if (ptx_accept(p, "_"))
        return (PtxOperand){PTX_SINK};
    if (p->kind != PTX_TOKEN_NAME || ptx_at(p, "WARP_SZ")) {
        PtxOperand constant = ptx_parse_constant(p);
        constant.value = is_negated ? !constant.value : constant.value;
        return constant;
    }

    char *name = ptx_take(p, PTX_TOKEN_NAME, "a name");
    PtxName *entry = look_up(b, b->scope, name);
    if (!entry && *name == '%') {
        const char *axis = p->kind == PTX_TOKEN_DOTTED ? ptx_take(p, PTX_TOKEN_DOTTED, "an axis") : "";
        return (PtxOperand){PTX_SPECIAL, .name = job_format(p->job, "%s%s", name, axis)};
    }
    /* Even a label that is known may be hidden by one further on in this scope. */
    if (!entry || entry->meaning.kind == PTX_LABEL)
        return (PtxOperand){PTX_LABEL, .name = name, .index = b->scope};

    PtxOperand operand = entry->bits ? use_register(b, entry) : entry->meaning;
    operand.is_negated = is_negated;
    if (operand.kind == PTX_VARIABLE && (ptx_at(p, "+") || ptx_at(p, "-")))
        operand.value = ptx_parse_integer(p);
    return operand;
}

static PtxOperand list_of(Operands items)
{
    return (PtxOperand){PTX_LIST, .items = items.items, .count = items.count};
}

static PtxOperand parse_item(BodyParser *b)
{
    PtxOperand item = parse_simple(b);

    if (item.kind == PTX_LIST)
        ptx_syntax_error(&b->p, "a vector register cannot stand here");
    return item;
}

static PtxOperand parse_list(BodyParser *b, const char *closer)
{
    Operands items = {0};

    while (!ptx_accept(&b->p, closer)) {
        if (items.count)
            ptx_expect(&b->p, ",");
        PUSH(b->p.job, items, parse_item(b));
    }
    return list_of(items);
}

/* operand = "{" simple,* "}" | "(" simple,* ")" | simple ("|" simple)? */
static PtxOperand parse_operand(BodyParser *b, const PtxInstruction *instruction)
{
    PtxParser *p = &b->p;

    if (ptx_accept(p, "{")) {
        PtxOperand list = parse_list(b, "}");
        return list.count == 1 ? list.items[0] : list;
    }
    if (ptx_is(instruction, "call") && ptx_accept(p, "("))
        return parse_list(b, ")");

    PtxOperand operand = parse_simple(b);
    if (operand.kind == PTX_LIST || !ptx_accept(p, "|"))
        return operand;
    Operands pair = {0};
    PUSH(p->job, pair, operand);
    PUSH(p->job, pair, parse_item(b));
    return list_of(pair);
}

/* address = "[" simple ("+" integer)? ("," operand)* "]". Coordinates become operands of their own. */
static void parse_address(BodyParser *b, const PtxInstruction *instruction, Operands *operands)
{
    PtxParser *p = &b->p;
    PtxOperand address = parse_item(b);

    if (ptx_at(p, "+") || ptx_at(p, "-"))
        address.value = ptx_parse_integer(p);
    address.is_address = true;
    PUSH(p->job, *operands, address);
    while (ptx_accept(p, ","))
        PUSH(p->job, *operands, parse_operand(b, instruction));
    ptx_expect(p, "]");
}

/* Statements */

static void parse_modifiers(PtxParser *p, PtxInstruction *instruction)
{
    const char *modifiers[PTX_MAX_MODIFIERS];
    Text spelling = {p->job};

    text_add(&spelling, instruction->name);
    for (; p->kind == PTX_TOKEN_DOTTED; ptx_advance(p)) {
        PtxType type = ptx_type_at(p);
        if (type ? instruction->type_count == PTX_MAX_TYPES : instruction->modifier_count == PTX_MAX_MODIFIERS)
            ptx_syntax_error(p, "this instruction has too many modifiers");
        if (type)
            instruction->types[instruction->type_count++] = type;
        else
            modifiers[instruction->modifier_count++] = job_string(p->job, p->start + 1, p->length - 1);
        text_append(&spelling, p->start, p->length);
    }
    instruction->spelling = spelling.chars;
    instruction->modifiers = job_copy(p->job, modifiers, instruction->modifier_count * sizeof *modifiers);
}

/* instruction = name modifier* (address | operand),* ";" */
static void parse_instruction(BodyParser *b, PtxInstruction instruction)
{
    PtxParser *p = &b->p;
    Operands operands = {0};

    parse_modifiers(p, &instruction);
    while (!ptx_accept(p, ";")) {
        if (operands.count && !ptx_accept(p, ","))
            ptx_expected(p, "',' or ';'");
        if (ptx_accept(p, "["))
            parse_address(b, &instruction, &operands);
        else
            PUSH(p->job, operands, parse_operand(b, &instruction));
    }
    instruction.operands = operands.items;
    instruction.operand_count = operands.count;
    PUSH(p->job, b->body->instructions, instruction);
}

static void skip_statement(PtxParser *p)
{
    while (!ptx_accept(p, ";")) {
        if (p->kind == PTX_TOKEN_END)
            ptx_expected(p, "';'");
        ptx_advance(p);
    }
}

/* label = name ":" (".branchtargets" name,* ";" | (".callprototype" | ".calltargets") ... ";")? */
static void parse_label(BodyParser *b, const char *name)
{
    PtxOperand *meaning = &declare(b, name)->meaning;

    *meaning = (PtxOperand){PTX_LABEL, .index = b->body->instructions.count};
    if (ptx_accept(&b->p, ".branchtargets")) {
        PtxOperand targets = parse_list(b, ";");
        meaning->items = targets.items;
        meaning->count = targets.count;
    } else if (ptx_at(&b->p, ".callprototype") || ptx_at(&b->p, ".calltargets")) {
        skip_statement(&b->p); /* a call's own arguments say as much */
    }
}

/* statement = label | ("@" "!"? name)? instruction */
static void parse_statement(BodyParser *b)
{
    PtxParser *p = &b->p;
    PtxInstruction instruction = {.line = p->line};

    if (b->origins.count)
        instruction.origin = b->origins.items[b->origins.count - 1];
    if (ptx_accept(p, "@")) {
        PtxOperand guard = parse_simple(b);
        if (guard.kind != PTX_REGISTER || b->body->register_bits.items[guard.index] != 1)
            ptx_syntax_error(p, "a guard must be a predicate register");
        instruction.guard = job_copy(p->job, &guard, sizeof guard);
    }
    instruction.name = ptx_take(p, PTX_TOKEN_NAME, "an instruction");
    if (!instruction.guard && ptx_accept(p, ":"))
        parse_label(b, instruction.name);
    else
        parse_instruction(b, instruction);
}

/* registers = ".reg" declaration name ("<" count ">")? ("," ...)* ";" */
static void parse_registers(BodyParser *b)
{
    PtxParser *p = &b->p;
    PtxDeclaration declaration = ptx_parse_declaration(p);

    do {
        const char *name = ptx_take(p, PTX_TOKEN_NAME, "a register's name");
        bool is_range = ptx_accept(p, "<");
        PtxName *entry = declare(b, is_range ? job_format(p->job, "%s<", name) : name);

        entry->bits = ptx_types[declaration.type].bits;
        entry->lanes = declaration.lanes;
        if (is_range) {
            entry->range = ptx_parse_count(p);
            ptx_expect(p, ">");
        }
    } while (ptx_accept(p, ","));
    ptx_expect(p, ";");
}

static void parse_variables(BodyParser *b, PtxSpace space)
{
    PtxParser *p = &b->p;
    PtxDeclaration declaration = ptx_parse_declaration(p);

    do {
        PtxVariable *variable = ptx_parse_variable(p, space, declaration, NULL);
        if (space == PTX_LOCAL) {
            ptx_place(p, variable, &b->local_size);
            b->body->local_size = MAX(b->body->local_size, b->local_size);
        }
        declare(b, variable->name)->meaning = (PtxOperand){PTX_VARIABLE, .variable = variable};
    } while (ptx_accept(p, ","));
    ptx_expect(p, ";");
}

static PtxOrigin *parse_position(PtxParser *p)
{
    PtxOrigin *origin = NEW(p->job, PtxOrigin);

    origin->file = ptx_parse_count(p);
    origin->line = ptx_parse_count(p);
    origin->column = ptx_parse_count(p);
    return origin;
}

/* origin = ".loc" position ("," "function_name" name ("+" count)? "," "inlined_at" position)? */
static void parse_origin(BodyParser *b)
{
    PtxParser *p = &b->p;
    PtxOrigin *origin = parse_position(p);

    if (ptx_accept(p, ",")) {
        ptx_expect(p, "function_name");
        ptx_advance(p);
        if (ptx_accept(p, "+"))
            ptx_parse_count(p);
        ptx_expect(p, ",");
        ptx_expect(p, "inlined_at");
        const PtxOrigin *call = origin->inlined_at = parse_position(p);
        /* The latest .loc at that position says where the caller was itself inlined. */
        for (uint32_t back = 1; back <= MIN(b->origins.count, MAX_ORIGINS_SEARCHED); back++) {
            const PtxOrigin *earlier = b->origins.items[b->origins.count - back];
            if (earlier->file == call->file && earlier->line == call->line && earlier->column == call->column) {
                origin->inlined_at = earlier;
                break;
            }
        }
    }
    PUSH(p->job, b->origins, origin);
}

static void parse_scopes(BodyParser *b)
{
    PtxParser *p = &b->p;

    do {
        const Scope *scope = &b->scopes.items[b->scope];
        if (ptx_accept(p, "{")) {
            if (scope->depth == MAX_SCOPE_DEPTH)
                ptx_syntax_error(p, "braces are nested too deeply");
            PUSH(p->job, b->scopes, (Scope){b->scope, scope->depth + 1, b->local_size});
            b->scope = b->scopes.count - 1;
        } else if (ptx_at(p, "}")) {
            b->local_size = scope->local_size;
            if ((b->scope = scope->parent))
                ptx_advance(p);
        } else if (ptx_accept(p, ".reg")) {
            parse_registers(b);
        } else if (ptx_accept(p, ".local") || ptx_accept(p, ".param")) {
            parse_variables(b, PTX_LOCAL);
        } else if (ptx_accept(p, ".shared")) {
            parse_variables(b, PTX_SHARED);
        } else if (ptx_accept(p, ".loc")) {
            parse_origin(b);
        } else if (ptx_at(p, ".pragma")) {
            skip_statement(p);
        } else {
            parse_statement(b);
        }
    } while (b->scope);
}

/* A list of branch targets takes the place of its name. */
static void resolve_label(BodyParser *b, const PtxInstruction *instruction, PtxOperand *operand, bool in_list)
{
    if (operand->kind == PTX_LABEL) {
        const PtxName *label = look_up(b, operand->index, (char *)operand->name);
        if (!label || label->meaning.kind != PTX_LABEL || (in_list && label->meaning.count))
            ptx_fail(b->p.job, b->p.module, instruction, "%s is not declared", operand->name);
        *operand = label->meaning;
        if (operand->count) {
            operand->kind = PTX_LIST;
            operand->items = job_copy(b->p.job, operand->items, operand->count * sizeof *operand);
        }
    }
    for (uint32_t i = 0; operand->kind == PTX_LIST && i < operand->count; i++)
        resolve_label(b, instruction, &operand->items[i], true);
}

static void declare_parameters(BodyParser *b, const PtxVariables *list)
{
    for (uint32_t i = 0; i < list->count; i++)
        declare(b, list->items[i]->name)->meaning = (PtxOperand){PTX_VARIABLE, .variable = list->items[i]};
}

PtxBody *ptx_parse_body(Job *job, const PtxModule *module, const PtxFunction *function)
{
    PtxBody *body = NEW(job, PtxBody);
    BodyParser b = {{job, module}, body};

    body->module = module;
    body->function = function;
    body->local_size = b.local_size = function->is_entry ? 0 : function->parameter_size;
    PUSH(job, body->register_bits, 1); /* PTX_CARRY */
    PUSH(job, b.scopes, (Scope){0});
    ptx_start(&b.p, function->body, function->line);
    declare_parameters(&b, &function->results);
    declare_parameters(&b, &function->parameters);
    parse_scopes(&b);
    PUSH(job, body->instructions, (PtxInstruction){.spelling = "ret", .name = "ret", .line = b.p.line});

    for (uint32_t i = 0; i < body->instructions.count; i++) {
        const PtxInstruction *instruction = &body->instructions.items[i];
        for (uint32_t j = 0; j < instruction->operand_count; j++)
            resolve_label(&b, instruction, &instruction->operands[j], false);
    }
    return body;
}
