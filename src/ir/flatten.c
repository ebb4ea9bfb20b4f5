/* Applies a function of scalars to whole tiles, by turning its branches into selects. Both arms of an IF are computed,
 * which is safe because pure ops never trap, and each jump sets its slots under the condition that it is reached. */
#include "ir/build.h"

typedef struct Flattening {
    const Func *from;
    Func *to;
    Shape shape;
    const Ref *args;
    Ref *map;      /* for each value of `from`, its tile */
    Ref *reached;  /* for each region, the condition on which its END is reached so far */
    Ref *returned; /* the slots of region 0 */
} Flattening;

static void flatten_jump(Flattening *state, const Inst *in, Ref condition)
{
    Ref *slots = in->target ? &state->map[result(state->from, in->target, 0)] : state->returned;
    Ref *reached = &state->reached[in->target];

    for (uint32_t i = 0; i < in->count; i++) {
        Ref value = state->map[in->args[i]];
        slots[i] = *reached ? ir_select(state->to, condition, value, slots[i]) : value;
    }
    *reached = *reached ? ir_binary(state->to, OP_OR, *reached, condition) : condition;
}

static void flatten_value(Flattening *state, Ref ref)
{
    Inst in = *inst(state->from, ref);
    Job *job = state->to->job;
    Ref *args = NEW_ARRAY(job, Ref, in.count);

    for (uint32_t i = 0; i < in.count; i++)
        args[i] = state->map[in.args[i]];
    in.args = args;
    in.shape = state->shape;
    if (in.op == OP_ASM) {
        Elem *elems = NEW_ARRAY(job, Elem, in.assembly.results);
        for (uint32_t i = 0; i < in.assembly.results; i++)
            elems[i] = inst(state->from, result(state->from, ref, i))->elem;
        ir_assembly(state->to, in.assembly, in.shape, args, in.count, elems, &state->map[result(state->from, ref, 0)]);
    } else if (in.op == OP_PARAM || in.op == OP_VIEW || in.op == OP_MULTIPLE_OF) {
        state->map[ref] = in.op == OP_PARAM ? state->args[in.index] : args[0];
    } else {
        state->map[ref] = ir_build(state->to, in);
    }
}

static bool is_flat(const Inst *in)
{
    bool is_lane_local = op_is(in->op, ELEMENTWISE) || in->op == OP_CONST || in->op == OP_PARAM || in->op == OP_VIEW ||
                         (in->op == OP_ASM && !in->assembly.has_effect);

    return is_lane_local && shape_bits(in->shape) == 0;
}

/* Gives the first instruction that cannot be flattened, or 0. */
static Ref flatten_arm(Flattening *state, Ref begin, Ref end, Ref condition)
{
    Func *to = state->to;
    Ref obstacle = 0;

    for (Ref ref = begin; ref < end && condition && !obstacle; ref++) {
        const Inst *in = inst(state->from, ref);

        to->loc = in->loc;
        if (in->op == OP_IF) {
            Ref test = state->map[in->args[0]], otherwise = in->region.otherwise;
            obstacle = flatten_arm(state, ref + 1, otherwise, ir_binary(to, OP_AND, condition, test))
                           ?: flatten_arm(state, otherwise + 1, in->region.end,
                                          ir_binary(to, OP_AND, condition, ir_not(to, test)));
        } else if (in->op == OP_BLOCK) {
            obstacle = flatten_arm(state, ref + 1, in->region.end, condition);
        } else if (in->op == OP_LEAVE) {
            flatten_jump(state, in, condition);
        } else if (is_flat(in)) {
            flatten_value(state, ref);
        } else if (in->op != OP_RESULT && in->op != OP_NOP) {
            obstacle = ref;
        }
        if (op_is(in->op, OPENS)) {
            condition = state->reached[ref];
            ref = in->region.end;
        }
    }
    return obstacle;
}

Ref ir_flatten(Func *f, const Func *scalar, Shape shape, const Ref *args, Ref *results)
{
    uint32_t count = scalar->insts.count;
    Flattening state = {scalar, f, shape, args, NEW_ARRAY(f->job, Ref, count), NEW_ARRAY(f->job, Ref, count)};

    state.returned = results;
    return flatten_arm(&state, 1, count, ir_const(f, I1, shape, 1));
}
