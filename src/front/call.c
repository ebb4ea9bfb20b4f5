/* Calls: binding arguments to parameters as Python does, then running a function in C or inlining one. */
#include "front/builtin.h"

enum { MAX_CALL_DEPTH = 100 };

typedef LIST(Operand) Operands;

static const Routine *known_routine(const Compiler *c, const void *key)
{
    for (uint32_t i = 0; i < c->routines.count; i++)
        if (c->routines.items[i]->key == key)
            return c->routines.items[i];
    return NULL;
}

static Routine *new_routine(Compiler *c, const void *key, Source source)
{
    Routine *routine = NEW(c->job, Routine);

    *routine = (Routine){key, job_copy(c->job, &source, sizeof source)};
    PUSH(c->job, c->routines, routine);
    return routine;
}

/* Parses the first statement of the source. */
static void parse_routine(Compiler *c, Routine *routine)
{
    const Node *suite = parse_python_file(c->job, routine->source);

    routine->node = suite->count ? suite->kids[0] : suite;
    if (routine->node->kind == N_DEF)
        routine->parameters = routine->node->kids[DEF_PARAMETERS];
}

bool has_decorator(const Routine *routine, const char *name)
{
    const Node *decorators = routine->node->kids[DEF_DECORATORS];

    for (uint32_t i = 0; i < decorators->count; i++)
        if (is_called(decorators->kids[i], name))
            return true;
    return false;
}

const Routine *function_routine(Compiler *c, const eft_function *function)
{
    const Routine *known = known_routine(c, function);

    if (known)
        return known;
    Routine *routine =
        new_routine(c, function, (Source){function->path, without_bom(function->source), function->first_line});
    routine->scope = function->scope;
    parse_routine(c, routine);
    if (!routine->parameters)
        syntax_error(c->job, routine->source, routine->node->offset, routine->node->line,
                     "a kernel must be a plain function, made with 'def'");
    routine->is_constant = has_decorator(routine, "constexpr_function");
    return routine;
}

const Routine *builtin_routine(Compiler *c, const Builtin *builtin)
{
    const Routine *known = known_routine(c, builtin);
    Source source = builtin->source;

    if (known)
        return known;
    if (!builtin->native && !builtin->length)
        REJECT(c, "%s is a type of AMD's GPUs; use tl.float8e4nv or tl.float8e5", builtin_text(c, builtin));
    source.text = builtin->native ? builtin->native->parameters : job_string(c->job, source.text, builtin->length);
    Routine *routine = new_routine(c, builtin, source);
    if (builtin->native)
        routine->parameters = parse_python_parameters(c->job, routine->source);
    else
        parse_routine(c, routine);
    return routine;
}

/* Binding */

typedef struct Binding {
    Value callee;
    const Node *parameters;
    Value *values; /* UNBOUND until given */
    Loc *locs;
} Binding;

static const char *parameter_names(Compiler *c, const Binding *binding)
{
    Text text = {c->job};

    for (uint32_t i = 0; i < binding->parameters->count; i++)
        text_format(&text, i ? ", %s" : "%s", binding->parameters->kids[i]->text);
    return job_format(c->job, "%s(%s)", value_text(c, binding->callee), text_string(&text));
}

static void bind_positionals(Compiler *c, Binding *binding, const Operand *operands, uint32_t count)
{
    uint32_t next = 0;
    Values more = {0};

    for (const Operand *operand = operands; operand < operands + count; operand++) {
        if (operand->keyword)
            continue;
        ParameterKind kind = next < binding->parameters->count ? binding->parameters->kids[next]->op : KEYWORD_ONLY;
        if (kind == KEYWORD_ONLY || kind == MORE_KEYWORDS)
            fail_at(c->job, operand->loc, "this is one argument too many for %s", parameter_names(c, binding));
        binding->locs[next] = binding->locs[next] ?: operand->loc;
        if (kind == MORE_POSITIONALS) {
            PUSH(c->job, more, operand->value);
            binding->values[next] = tuple_value(more.items, more.count);
        } else {
            binding->values[next++] = operand->value;
        }
    }
}

/* The parameter that takes a keyword. */
static uint32_t find_parameter(Compiler *c, const Binding *binding, const Operand *operand)
{
    Guess guess = {operand->keyword};

    for (uint32_t i = 0; i < binding->parameters->count; i++) {
        const Node *parameter = binding->parameters->kids[i];
        bool has_name = parameter->op == ORDINARY || parameter->op == KEYWORD_ONLY;
        if (parameter->op == MORE_KEYWORDS || (has_name && same_text(parameter->text, operand->keyword)))
            return i;
    }
    for (uint32_t i = 0; i < binding->parameters->count; i++)
        consider_name(&guess, binding->parameters->kids[i]->text);
    fail_at(c->job, operand->loc, "%s has no keyword '%s'%s", value_text(c, binding->callee), operand->keyword,
            guess_text(c, &guess, job_format(c->job, "; it is called as %s", parameter_names(c, binding))));
}

/* A `**` parameter receives a named tuple. */
static void bind_keywords(Compiler *c, Binding *binding, const Operand *operands, uint32_t count)
{
    LIST(const char *) names = {0};
    Values more = {0};

    for (const Operand *operand = operands; operand < operands + count; operand++) {
        /* Functions that are written as Triton's own builtins hand its compiler on, which Eft's have no use for. */
        if (!operand->keyword || (binding->callee.kind == V_BUILTIN && same_text(operand->keyword, "_semantic")))
            continue;
        uint32_t index = find_parameter(c, binding, operand);
        binding->locs[index] = operand->loc;
        if (binding->parameters->kids[index]->op == MORE_KEYWORDS) {
            PUSH(c->job, more, operand->value);
            PUSH(c->job, names, operand->keyword);
            binding->values[index] = (Value){V_TUPLE, .count = more.count, .items = more.items, .names = names.items};
        } else if (binding->values[index].kind == V_UNBOUND) {
            binding->values[index] = operand->value;
        } else {
            fail_at(c->job, operand->loc, "'%s' is given twice in this call of %s", operand->keyword,
                    parameter_names(c, binding));
        }
    }
}

/* Runs in the callee's frame, which is still empty, so that a default sees the callee's globals. */
static Binding bind(Compiler *c, Value callee, const Operand *operands, uint32_t count)
{
    const Node *parameters = c->frame->routine->parameters;
    Binding binding = {callee, parameters, NEW_ARRAY(c->job, Value, parameters->count),
                       NEW_ARRAY(c->job, Loc, parameters->count)};
    Loc call = c->frame->caller;

    bind_positionals(c, &binding, operands, count);
    bind_keywords(c, &binding, operands, count);
    for (uint32_t i = 0; i < parameters->count; i++) {
        const Node *parameter = parameters->kids[i], *usual = parameter->kids[PARAMETER_DEFAULT];
        if (binding.values[i].kind != V_UNBOUND)
            continue;
        if (!usual && parameter->op < MORE_POSITIONALS)
            fail_at(c->job, call, "the argument '%s' is missing from this call of %s", parameter->text,
                    parameter_names(c, &binding));
        binding.values[i] = usual ? value_of(c, usual) : tuple_value(NULL, 0);
        binding.locs[i] = call;
    }
    set_location(c, call);
    return binding;
}

/* Calling */

static Value call_routine(Compiler *c, Value callee, const Routine *routine, const Operand *operands, uint32_t count)
{
    Frame *outer = c->frame, frame = {routine, c->loc, outer->depth + 1};
    const Native *native = callee.kind == V_BUILTIN ? callee.builtin->native : NULL;

    if (frame.depth > MAX_CALL_DEPTH)
        REJECT(c, "calls are nested more than %d deep; every call is inlined, so a recursion must end on a constant",
               MAX_CALL_DEPTH);
    EXPECT(c->job, routine->parameters);
    c->frame = &frame;
    Binding binding = bind(c, callee, operands, count);
    if (native) {
        c->frame = outer;
        return native->function(
            c, &(Call){callee.builtin, binding.parameters, binding.values, binding.locs, native->variant});
    }
    for (uint32_t i = 0; i < binding.parameters->count; i++)
        set_variable(c, binding.parameters->kids[i]->text, binding.values[i]);
    Value value = execute_body(c);
    c->frame = outer;
    set_location(c, frame.caller);
    return routine->is_constant || keeps_constants(outer) ? value : demoted(c, value);
}

Value call_value(Compiler *c, Value callee, const Operand *operands, uint32_t count)
{
    switch (callee.kind) {
    case V_BUILTIN: return call_routine(c, callee, builtin_routine(c, callee.builtin), operands, count);
    case V_FUNCTION: return call_routine(c, callee, function_routine(c, callee.function), operands, count);
    case V_OBJECT: return host_call(c, callee, operands, count);
    case V_METHOD: {
        Operand *all = NEW_ARRAY(c->job, Operand, count + 1);
        all[0] = (Operand){callee.items[1], .loc = c->loc};
        for (uint32_t i = 0; i < count; i++)
            all[i + 1] = operands[i];
        return call_value(c, callee.items[0], all, count + 1);
    }
    default:
        REJECT(c, "%s cannot be called%s", describe_value(c, callee),
               callee.kind == V_TYPE ? "; to convert a value, write x.to(type) or tl.cast(x, type)" : "");
    }
}

Value call_with(Compiler *c, Value callee, const Value *values, uint32_t count)
{
    Operand *operands = NEW_ARRAY(c->job, Operand, count);

    for (uint32_t i = 0; i < count; i++)
        operands[i] = (Operand){values[i], .loc = c->loc};
    return call_value(c, callee, operands, count);
}

/* Where an expression begins, which for an operation is not where its messages point. */
static const Node *leftmost(const Node *node)
{
    while (node->kind == N_BINARY || node->kind == N_LOGICAL || node->kind == N_ATTRIBUTE ||
           node->kind == N_SUBSCRIPT || node->kind == N_CALL || node->kind == N_CONDITIONAL)
        node = node->kids[node->kind == N_CONDITIONAL];
    return node;
}

static void add_operands(Compiler *c, const Node *node, Operands *operands)
{
    bool is_keyword = node->kind == N_KEYWORD, spreads = node->kind == N_STARRED || (is_keyword && !node->text);
    Value value = value_of(c, is_keyword || spreads ? node->kids[0] : node);
    Loc loc = locate(c, leftmost(node));

    if (!spreads) {
        PUSH(c->job, *operands, (Operand){value, is_keyword ? node->text : NULL, loc});
        return;
    }
    value = items_of(c, value);
    if (is_keyword && value.count && !value.names)
        REJECT(c, "'**' needs keywords or a named tuple, not %s", describe_value(c, value));
    for (uint32_t i = 0; i < value.count; i++)
        PUSH(c->job, *operands, (Operand){value.items[i], is_keyword ? value.names[i] : NULL, loc});
}

/* Only the loads of a guarded operand are masked, so none of them may feed an effect. */
static bool may_have_effects(Value callee)
{
    callee = callee.kind == V_METHOD ? callee.items[0] : callee;
    if (callee.kind != V_BUILTIN)
        return true;
    const char *name = callee.builtin->name;
    return strstr(name, "store") || strstr(name, "atomic_") || strstr(name, "print") || same_text(name, "scatter");
}

Value call_node_value(Compiler *c, const Node *node)
{
    Value callee = value_of(c, node->kids[0]);
    Operands operands = {0};
    Ref guard = c->guard;

    c->guard = may_have_effects(callee) ? 0 : guard;
    for (uint32_t i = 1; i < node->count; i++)
        add_operands(c, node->kids[i], &operands);
    locate(c, node);
    Value value = call_value(c, callee, operands.items, operands.count);
    c->guard = guard;
    return value;
}
