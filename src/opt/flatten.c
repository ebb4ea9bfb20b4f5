/* Turns a combiner's branches into selects, so that a back end can apply it to many lanes at once. Both arms of an IF
 * are computed, which is safe because pure ops never trap, and each jump sets its slots under the condition that it is
 * reached. */
#include "opt/rewrite.h"

typedef struct Flattening {
    Rewrite rw;
    Ref *reached;  /* for each region, the condition on which its END is reached so far */
    Ref *returned; /* the slots of region 0 */
} Flattening;

static void flatten_jump(Flattening *state, const Inst *in, Ref condition)
{
    Rewrite *rw = &state->rw;
    Ref *slots = in->target ? &rw->map[result(rw->from, in->target, 0)] : state->returned;
    Ref *reached = &state->reached[in->target];

    for (uint32_t i = 0; i < in->count; i++)
        slots[i] = *reached ? ir_select(rw->to, condition, rw->map[in->args[i]], slots[i]) : rw->map[in->args[i]];
    *reached = *reached ? ir_binary(rw->to, OP_OR, *reached, condition) : condition;
}

static void flatten_arm(Flattening *state, Ref begin, Ref end, Ref condition)
{
    Rewrite *rw = &state->rw;
    Func *to = rw->to;

    for (Ref ref = begin; ref < end && condition; ref++) {
        const Inst *in = inst(rw->from, ref);

        to->loc = in->loc;
        if (in->op == OP_IF) {
            Ref test = new_arg(rw, ref, 0);
            flatten_arm(state, ref + 1, in->region.otherwise, ir_binary(to, OP_AND, condition, test));
            flatten_arm(state, in->region.otherwise + 1, in->region.end,
                        ir_binary(to, OP_AND, condition, ir_not(to, test)));
        } else if (in->op == OP_BLOCK) {
            flatten_arm(state, ref + 1, in->region.end, condition);
        } else if (in->op == OP_LEAVE) {
            flatten_jump(state, in, condition);
        } else if (op_is(in->op, ELEMENTWISE) || in->op == OP_CONST || in->op == OP_PARAM) {
            rw->map[ref] = rewrite_copy(rw, ref);
        } else if (in->op != OP_RESULT && in->op != OP_NOP) {
            fail_at(to->job, in->loc,
                    "a combining function may only compute with its arguments, and this is a `%s`; "
                    "do it before or after the reduction or scan",
                    op_info[in->op].name);
        }
        if (op_is(in->op, OPENS)) {
            condition = state->reached[ref];
            ref = in->region.end;
        }
    }
}

const Func *flatten_combiner(const Func *f)
{
    Job *job = f->job;
    uint32_t count = f->params.count / 2;

    f = rewrite(f, &(Pass){0}, NULL);
    Flattening state = {{f, empty_copy(f), NEW_ARRAY(job, Ref, f->insts.count)},
                        NEW_ARRAY(job, Ref, f->insts.count),
                        NEW_ARRAY(job, Ref, count)};
    Func *to = state.rw.to;

    flatten_arm(&state, 1, f->insts.count, ir_const(to, I1, SCALAR, 1));
    ir_jump(to, OP_LEAVE, 0, state.returned, count);
    return to;
}
