/* Branches, loops and jumps. What a constant decides is followed at once; the rest become regions of the IR.
 *
 * `return` leaves a BLOCK around the function's body, `break` one around its loop, and in an unrolled loop `continue`
 * leaves one around the round. Each dissolves if it is left only at its end. */
#include "front/join.h"

typedef struct Cycle {
    Join *done; /* where `break` goes */
    Join *next; /* and `continue` */
    Op next_op;
} Cycle;

static Join open_block(Compiler *c, const Node *code)
{
    Join join = start_join(c, code);

    join.region = c->f ? ir_open_block(c->f) : 0;
    return join;
}

static Value close_block(Compiler *c, Join *join)
{
    jump_to(c, join, OP_LEAVE, join == c->frame->exit ? plain_result(c) : NONE);
    return close_join(c, join);
}

/* A constant if it can be, and otherwise a scalar i1. */
static Value condition_of(Compiler *c, const Node *node)
{
    Value value = value_of(c, node);

    locate(c, node);
    if (value.kind != V_TENSOR)
        return bool_value(constant_truth(c, value));
    if (lane_bits(c->f, value.ref) > 0)
        REJECT(
            c,
            "a condition must be a single value, not %s; choose lane by lane with tl.where, or reduce it with tl.max",
            describe_value(c, value));
    return folded(c, number_tensor(c, ir_reshape(c->f, truth_of(c, value), SCALAR)));
}

static Value run_arm(Compiler *c, const Node *branch, int arm)
{
    if (branch->kind == N_CONDITIONAL)
        return value_of(c, branch->kids[arm]);
    locate(c, branch);
    if (branch->kids[arm])
        execute(c, branch->kids[arm]);
    return NONE;
}

Value choose_branch(Compiler *c, const Node *node)
{
    Value condition = condition_of(c, node->kids[HEAD]);

    if (condition.kind != V_TENSOR)
        return run_arm(c, node, condition.integer ? BODY : OTHERWISE);

    Join join = start_join(c, node);
    Loc loc = locate(c, node);
    join.region = ir_open_if(c->f, condition.ref);
    jump_to(c, &join, OP_LEAVE, run_arm(c, node, BODY));
    ir_else(c->f, join.region);
    rewind_join(c, &join);
    jump_to(c, &join, OP_LEAVE, run_arm(c, node, OTHERWISE));
    set_location(c, loc);
    Value value = close_join(c, &join);
    if (node->kind == N_CONDITIONAL && value.kind == V_UNBOUND)
        REJECT(c, "this expression %s", value.text);
    return value;
}

/* Whether `node` holds a BREAK or CONTINUE of the loop that it is in. */
static bool has_jump(const Node *node, NodeKind kind)
{
    if (!node || node->kind < N_SUITE || node->kind == kind)
        return node && node->kind == kind;
    if (node->kind == N_FOR || node->kind == N_WHILE)
        return has_jump(node->kids[OTHERWISE], kind);
    for (uint32_t i = 0; i < node->count; i++)
        if (has_jump(node->kids[i], kind))
            return true;
    return false;
}

/* Unrolled loops */

static void run_round(Compiler *c, const Node *loop)
{
    if (!has_jump(loop->kids[BODY], N_CONTINUE)) {
        execute(c, loop->kids[BODY]);
        return;
    }
    Join next = open_block(c, loop->kids[BODY]);
    c->frame->cycle->next = &next;
    execute(c, loop->kids[BODY]);
    close_block(c, &next);
    c->frame->cycle->next = NULL;
}

static void unroll_for(Compiler *c, const Node *loop, Value items)
{
    for (uint32_t i = 0; i < items.count && !c->is_unreachable; i++) {
        assign_to(c, loop->kids[FOR_TARGET], items.items[i]);
        run_round(c, loop);
    }
}

static void unroll_while(Compiler *c, const Node *loop)
{
    for (int rounds = 0; !c->is_unreachable; rounds++) {
        Value condition = condition_of(c, loop->kids[HEAD]);
        if (condition.kind == V_TENSOR || rounds == MAX_ITEMS)
            REJECT(c, "a loop in a constexpr function must end on constants alone, within %d rounds", MAX_ITEMS);
        if (!condition.integer)
            return;
        run_round(c, loop);
    }
}

/* Run-time loops. Each tensor of each variable that the loop may assign has a slot, so nothing is ever missed; a pass
 * drops the slots that turn out not to change. */

typedef struct Loop {
    const Node *node;
    Join join;      /* its exits are the jumps back, and the one that ends a `while` */
    Value *tops;    /* the variables at the top of a round */
    Watch *watches; /* likewise */
} Loop;

/* `count` is 0 for a `while`. */
static Loop open_loop(Compiler *c, const Node *node, Ref count)
{
    Loop loop = {node, start_join(c, node)};
    uint32_t variables = loop.join.variables.count;
    AssignedNames names = {0};
    Refs first = {0};

    loop.tops = NEW_ARRAY(c->job, Value, variables);
    loop.watches = NEW_ARRAY(c->job, Watch, variables);
    find_assigned(c->job, node, &names);
    for (uint32_t i = 0; i < variables; i++) {
        /* A constant that only some `if` assigns stays one, since that branch may never be compiled. */
        Value value = loop.join.before[i].value;
        loop.tops[i] = names.items[i].is_certain ? demoted(c, value) : value;
        add_tensors(c, loop.tops[i], &first);
    }
    Func *f = building(c);
    loop.join.region =
        count ? ir_open_for(f, count, first.items, first.count) : ir_open_loop(f, first.items, first.count);

    for (uint32_t slot = 0; slot < first.count; slot++)
        first.items[slot] = carried(loop.join.region, slot);
    const Ref *refs = first.items;
    for (uint32_t i = 0; i < variables; i++) {
        Variable *variable = joined_variable(c, &loop.join, i);
        loop.tops[i] = variable->value = with_tensors(c, loop.tops[i], &refs);
        loop.watches[i].outer = variable->watch;
        variable->watch = &loop.watches[i];
    }
    c->frame->cycle->next_op = OP_REPEAT;
    return loop;
}

/* What a variable passes on at one of the loop's jumps; UNBOUND if that does not fit its slots. */
static Value passed_round(const Compiler *c, Value top, const Passed *passed)
{
    return same_form(c, top, passed->value)     ? passed->value
           : same_form(c, top, passed->tensors) ? passed->tensors
                                                : (Value){V_UNBOUND};
}

/* Why a variable that does not fit its slots has no value after the loop. If the loop needs one too, it is an error. */
static const char *explain_misfit(Compiler *c, const Loop *loop, uint32_t index, Value end)
{
    const char *name = loop->join.before[index].name;
    Value top = loop->tops[index];

    if (top.kind == V_UNBOUND)
        return job_format(c->job,
                          "is assigned only in the loop on line %u, which may not run; give it a value before that",
                          loop->node->line);
    const char *reason =
        end.kind == V_UNBOUND
            ? end.text
            : job_format(c->job, "is %s before the loop on line %u but %s after a round of it; %s",
                         describe_value(c, top), loop->node->line, describe_value(c, end),
                         is_number(top) ? "copy a tl.constexpr to a plain variable to change it"
                                        : "give it its final type and shape first, as with tl.zeros or .to()");
    if (loop->watches[index].is_read)
        REJECT(c, "'%s' %s", name, reason);
    return reason;
}

/* A `break` may have taken such a variable out as it stood at the top of a round, which is no value to rely on. */
static void forget_at_breaks(const Join *done, uint32_t index, Value unbound)
{
    for (uint32_t i = 0; i < done->exits.count; i++)
        if (done->exits.items[i].passed[index].watch)
            done->exits.items[i].passed[index].value = unbound;
}

static void close_loop(Compiler *c, Loop *loop)
{
    const Join *join = &loop->join;
    uint32_t variables = join->variables.count;
    const char **misfits = NEW_ARRAY(c->job, const char *, variables);

    locate(c, loop->node);
    for (uint32_t e = 0; e < join->exits.count; e++) {
        const Exit *exit = &join->exits.items[e];
        Refs slots = {0};
        for (uint32_t i = 0; i < variables; i++) {
            Value value = passed_round(c, loop->tops[i], &exit->passed[i]);
            if (value.kind == V_UNBOUND && !is_identical(loop->tops[i], exit->passed[i].value))
                misfits[i] = explain_misfit(c, loop, i, exit->passed[i].value);
            add_tensors(c, value.kind == V_UNBOUND ? loop->tops[i] : value, &slots);
        }
        ir_set_jump_values(c->f, exit->jump, slots.items, slots.count);
    }

    Ref *results = NEW_ARRAY(c->job, Ref, inst(c->f, join->region)->region.slots);
    const Ref *refs = results;
    ir_close(c->f, join->region, results);
    for (uint32_t i = 0; i < variables; i++) {
        Variable *variable = joined_variable(c, join, i);
        Value value = with_tensors(c, loop->tops[i], &refs);
        variable->value = misfits[i] ? (Value){V_UNBOUND, .text = misfits[i]} : value;
        variable->watch = loop->watches[i].outer;
        if (misfits[i])
            forget_at_breaks(c->frame->cycle->done, i, variable->value);
    }
    c->frame->cycle->next = NULL;
}

static void run_body(Compiler *c, Loop *loop)
{
    c->frame->cycle->next = &loop->join;
    execute(c, loop->node->kids[BODY]);
    jump_to(c, &loop->join, OP_REPEAT, NONE);
}

static bool may_be_negative(const Compiler *c, Value bound)
{
    bound = folded(c, bound);
    return bound.kind == V_TENSOR ? is_signed(bound.type.scalar) : bound.integer < 0;
}

static void build_for(Compiler *c, const Node *node, const Value *bounds)
{
    Elem elem = promoted(c, bounds, 3, STRONG), counting = elem_width(elem) < 32 ? I32 : elem;
    Ref refs[3];

    /* The index has the promoted type, but the rounds are counted as Python would. */
    for (int i = 0; i < 3; i++)
        if (!is_signed(counting) && may_be_negative(c, bounds[i]))
            counting = I64;
    for (int i = 0; i < 3; i++)
        refs[i] = cast_value(c, bounds[i], number_type(counting));
    Func *f = c->f;
    Loop loop = open_loop(c, node, ir_range_count(f, refs[0], refs[1], refs[2]));
    Ref steps = ir_binary(f, OP_MUL, ir_cast(f, counter(f, loop.join.region), counting), refs[2]);
    assign_to(c, node->kids[FOR_TARGET], number_tensor(c, ir_cast(f, ir_binary(f, OP_ADD, refs[0], steps), elem)));
    run_body(c, &loop);
    close_loop(c, &loop);
    c->is_unreachable = false;
}

static void build_while(Compiler *c, const Node *node)
{
    Loop loop = open_loop(c, node, 0);
    Value condition = condition_of(c, node->kids[HEAD]);

    if (condition.kind == V_TENSOR) {
        Join test = {.region = ir_open_if(c->f, condition.ref)};
        jump_to(c, &test, OP_LEAVE, NONE);
        ir_else(c->f, test.region);
        c->is_unreachable = false;
        jump_to(c, &loop.join, OP_LEAVE, NONE);
        close_join(c, &test);
    } else if (!condition.integer) {
        jump_to(c, &loop.join, OP_LEAVE, NONE);
    }
    run_body(c, &loop);
    close_loop(c, &loop);
    c->is_unreachable = condition.kind != V_TENSOR && condition.integer;
}

void execute_loop(Compiler *c, const Node *node)
{
    Value iterable = node->kind == N_FOR ? value_of(c, node->kids[HEAD]) : NONE;
    bool breaks = has_jump(node->kids[BODY], N_BREAK), is_static = c->frame->routine->is_constant;

    locate(c, node->kind == N_FOR ? node->kids[HEAD] : node);
    Join done = breaks ? open_block(c, node) : (Join){0};
    Cycle cycle = {&done, .next_op = OP_LEAVE}, *outer = c->frame->cycle;

    c->frame->cycle = &cycle;
    if (node->kind == N_WHILE && is_static)
        unroll_while(c, node);
    else if (node->kind == N_WHILE)
        build_while(c, node);
    else if (iterable.kind == V_RANGE && !iterable.is_unrolled && !is_static)
        build_for(c, node, iterable.items);
    else
        unroll_for(c, node, items_of(c, iterable));
    c->frame->cycle = outer;

    if (node->kids[OTHERWISE])
        execute(c, node->kids[OTHERWISE]);
    if (breaks)
        close_block(c, &done);
}

void execute_jump(Compiler *c, const Node *node)
{
    Frame *frame = c->frame;
    Value value = node->count && node->kids[0] ? value_of(c, node->kids[0]) : plain_result(c);

    locate(c, node);
    if (node->kind == N_RETURN && frame->exit) {
        jump_to(c, frame->exit, OP_LEAVE, value);
    } else if (node->kind == N_RETURN) {
        ir_jump(c->f, OP_LEAVE, 0, NULL, 0);
        c->is_unreachable = true;
    } else if (!frame->cycle) {
        REJECT(c, "%s is outside any loop", node_description[node->kind]);
    } else if (node->kind == N_BREAK) {
        jump_to(c, frame->cycle->done, OP_LEAVE, NONE);
    } else {
        jump_to(c, frame->cycle->next, frame->cycle->next_op, NONE);
    }
}

Value execute_body(Compiler *c)
{
    const Node *def = c->frame->routine->node;
    Join exit = open_block(c, NULL);

    c->frame->exit = &exit;
    execute(c, def->kids[DEF_BODY]);
    Value value = close_block(c, &exit);
    c->frame->exit = NULL;
    locate(c, def);
    if (c->is_unreachable)
        REJECT(c, "%s() never returns; its loop needs a way out", def->text);
    if (value.kind == V_UNBOUND)
        REJECT(c, "the result of %s() %s", def->text, value.text);
    return value;
}
