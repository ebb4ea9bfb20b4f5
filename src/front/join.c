#include "front/join.h"

bool same_form(const Compiler *c, Value a, Value b)
{
    if (a.kind == V_TENSOR && b.kind == V_TENSOR)
        return same_dtype(a.type, b.type) && same_shape(tensor_shape(c, a), tensor_shape(c, b));
    if (a.kind != b.kind || !a.count || a.count != b.count)
        return is_identical(a, b);
    for (uint32_t i = 0; i < a.count; i++)
        if (!same_form(c, a.items[i], b.items[i]))
            return false;
    return true;
}

void add_tensors(Compiler *c, Value value, Refs *refs)
{
    if (value.kind == V_TENSOR)
        PUSH(c->job, *refs, value.ref);
    for (uint32_t i = 0; i < value.count; i++)
        add_tensors(c, value.items[i], refs);
}

Value with_tensors(Compiler *c, Value value, const Ref **refs)
{
    if (value.kind == V_TENSOR)
        value.ref = *(*refs)++;
    if (value.count) {
        Value *items = NEW_ARRAY(c->job, Value, value.count);
        for (uint32_t i = 0; i < value.count; i++)
            items[i] = with_tensors(c, value.items[i], refs);
        value.items = items;
    }
    return value;
}

Join start_join(Compiler *c, const Node *code)
{
    AssignedNames names = {0};
    Join join = {0};

    find_assigned(c->job, code, &names);
    Variable *before = NEW_ARRAY(c->job, Variable, names.count);
    for (uint32_t i = 0; i < names.count; i++) {
        const char *name = names.items[i].name;
        if (!find_variable(c->frame, name))
            set_variable(c, name, (Value){V_UNBOUND});
        const Variable *variable = find_variable(c->frame, name);
        before[i] = *variable;
        PUSH(c->job, join.variables, variable - c->frame->variables.items);
    }
    join.before = before;
    return join;
}

/* A number too large for any tensor stays as it is, and can pass only if all exits agree on it. */
static Passed pass(Compiler *c, Value value, Watch *watch)
{
    bool is_vast = value.kind == V_INTEGER && (value.integer < INT64_MIN || value.integer > UINT64_MAX);

    return (Passed){value, c->f && !is_vast && !c->frame->routine->is_constant ? demoted(c, value) : value, watch};
}

void jump_to(Compiler *c, Join *join, Op op, Value value)
{
    if (c->is_unreachable)
        return;

    uint32_t count = join->variables.count;
    Passed *passed = NEW_ARRAY(c->job, Passed, count + 1);
    for (uint32_t i = 0; i < count; i++)
        passed[i] = pass(c, joined_variable(c, join, i)->value, joined_variable(c, join, i)->watch);
    passed[count] = pass(c, value, NULL);
    const Place *place = user_place(c->job, c->loc);
    Ref jump = c->f ? ir_jump(c->f, op, join->region, NULL, 0) : 0;
    PUSH(c->job, join->exits, (Exit){jump, place ? place->line : 0, passed});
    c->is_unreachable = true;
}

void rewind_join(Compiler *c, const Join *join)
{
    for (uint32_t i = 0; i < join->variables.count; i++)
        *joined_variable(c, join, i) = join->before[i];
    c->is_unreachable = false;
}

/* Why the exits cannot share one value; NULL if they can. */
static const char *find_conflict(Compiler *c, const Join *join, uint32_t index)
{
    const Exit *exits = join->exits.items;
    Value first = exits[0].passed[index].tensors;

    for (uint32_t i = 0; i < join->exits.count; i++)
        if (exits[i].passed[index].value.kind == V_UNBOUND)
            return exits[i].passed[index].value.text
                       ?: "is assigned on only some of the paths that lead here; "
                          "give it a value before they part";
    for (uint32_t i = 1; i < join->exits.count; i++)
        if (!same_form(c, first, exits[i].passed[index].tensors))
            return job_format(
                c->job,
                "is %s after line %u but %s after line %u; paths that are chosen at run time must agree on "
                "its type and shape",
                describe_value(c, first), exits[0].line, describe_value(c, exits[i].passed[index].tensors),
                exits[i].line);
    return NULL;
}

static bool is_agreed(const Join *join, uint32_t index)
{
    for (uint32_t i = 1; i < join->exits.count; i++)
        if (!is_identical(join->exits.items[0].passed[index].value, join->exits.items[i].passed[index].value))
            return false;
    return true;
}

/* One value on its way through a join. */
typedef struct Merged {
    Value value;
    Refs refs; /* its tensors, with 0 for each that has a slot */
    Watch *watch;
} Merged;

/* Adds to each exit's `slots` the tensors that differ between the exits, or that are not visible after the region. */
static Merged merge(Compiler *c, const Join *join, uint32_t index, Refs *slots)
{
    const Exit *exits = join->exits.items;
    uint32_t count = join->exits.count;
    bool agrees = is_agreed(join, index);
    const char *conflict = agrees ? NULL : find_conflict(c, join, index);
    Merged merged = {agrees ? exits[0].passed[index].value : exits[0].passed[index].tensors};

    if (conflict)
        return (Merged){{V_UNBOUND, .text = conflict}};
    Refs *held = NEW_ARRAY(c->job, Refs, count);
    for (uint32_t i = 0; i < count; i++) {
        add_tensors(c, agrees ? merged.value : exits[i].passed[index].tensors, &held[i]);
        merged.watch = merged.watch ?: exits[i].passed[index].watch;
    }
    merged.refs = held[0];
    for (uint32_t k = 0; k < merged.refs.count; k++) {
        bool needs_slot = held[0].items[k] > join->region;
        for (uint32_t i = 1; i < count; i++)
            needs_slot |= held[i].items[k] != held[0].items[k];
        for (uint32_t i = 0; needs_slot && i < count; i++)
            PUSH(c->job, slots[i], held[i].items[k]);
        if (needs_slot)
            merged.refs.items[k] = 0;
    }
    return merged;
}

Value close_join(Compiler *c, Join *join)
{
    uint32_t count = join->variables.count, exits = join->exits.count;
    Refs *slots = NEW_ARRAY(c->job, Refs, exits + 1);
    Merged *merged = NEW_ARRAY(c->job, Merged, count + 1);

    for (uint32_t i = 0; exits && i <= count; i++)
        merged[i] = merge(c, join, i, slots);
    Ref *results = NEW_ARRAY(c->job, Ref, slots[0].count);
    if (c->f) {
        for (uint32_t i = 0; i < exits; i++)
            ir_set_jump_values(c->f, join->exits.items[i].jump, slots[i].items, slots[i].count);
        ir_close(c->f, join->region, results);
    }
    c->is_unreachable = exits == 0;

    for (uint32_t i = 0;; i++) {
        for (uint32_t k = 0; k < merged[i].refs.count; k++)
            merged[i].refs.items[k] = merged[i].refs.items[k] ?: *results++;
        const Ref *refs = merged[i].refs.items;
        Value value = refs ? with_tensors(c, merged[i].value, &refs) : merged[i].value;
        if (i == count)
            return value;
        joined_variable(c, join, i)->value = value;
        joined_variable(c, join, i)->watch = merged[i].watch;
    }
}
