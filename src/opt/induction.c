/* An integer or a pointer that each round of a FOR advances by the same amount is its first value plus the counter
 * times that amount. Said that way, it has a range, and its value in any other round can be computed directly. */
#include "opt/rewrite.h"

typedef struct Inductions {
    Ref *steps;      /* for each such CARRIED, the instruction that advances it */
    Ref *changes_in; /* for each value, the latest instruction that it depends on and that is not pure arithmetic */
} Inductions;

static int step_operand(const Inst *advance, Ref variable)
{
    return advance->op == OP_ADD && advance->args[1] == variable ? 0 : 1;
}

static Ref find_step(const Func *f, const Inductions *inductions, Ref variable)
{
    const Inst *in = inst(f, variable);
    Ref step = 0;

    if (inst(f, in->owner)->op != OP_FOR || lane_bits(f, variable) > 0 || is_float(in->elem) ||
        elem_width(in->elem) < 32)
        return 0;
    for (Ref jump = in->owner; (jump = next_jump(f, in->owner, jump));) {
        Ref value = inst(f, jump)->args[in->index];
        if (inst(f, jump)->op == OP_REPEAT && step && value != step)
            return 0;
        step = inst(f, jump)->op == OP_REPEAT ? value : step;
    }

    const Inst *advance = inst(f, step);
    if (advance->op != OP_ADD && advance->op != OP_SUB && advance->op != OP_OFFSET)
        return 0;
    int amount = step_operand(advance, variable);
    return advance->args[1 - amount] == variable && inductions->changes_in[advance->args[amount]] < in->owner ? step
                                                                                                              : 0;
}

static Ref decode(Rewrite *rw, Ref slot, Ref reader, Ref held)
{
    const Inductions *inductions = rw->state;
    const Inst *in = inst(rw->from, slot), *advance = inst(rw->from, inductions->steps[reader]);
    Func *to = rw->to;

    if (!inductions->steps[reader])
        return held;
    Ref first = new_arg(rw, in->owner, (int)in->index), rounds = rw->map[counter(rw->from, in->owner)];
    Elem elem = in->elem == PTR ? I64 : in->elem;
    Ref amount = ir_cast(to, rewrite_early(rw, advance->args[step_operand(advance, reader)]), elem);
    Ref total = ir_binary(to, OP_MUL, ir_reshape(to, ir_cast(to, rounds, elem), in->shape), amount);
    return in->elem == PTR ? ir_offset(to, first, total, advance->scale) : ir_binary(to, advance->op, first, total);
}

const Func *close_inductions(const Func *f)
{
    Inductions inductions = {NEW_ARRAY(f->job, Ref, f->insts.count), NEW_ARRAY(f->job, Ref, f->insts.count)};
    bool found = false;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);

        inductions.changes_in[ref] = is_arithmetic(in) ? 0 : ref;
        for (uint32_t i = 0; i < in->count; i++)
            inductions.changes_in[ref] = MAX(inductions.changes_in[ref], inductions.changes_in[in->args[i]]);
    }
    for (Ref ref = 1; ref < f->insts.count; ref++)
        if (inst(f, ref)->op == OP_CARRIED)
            found |= (inductions.steps[ref] = find_step(f, &inductions, ref)) != 0;
    /* The second copy drops the slots that only fed themselves. */
    return found ? rewrite(rewrite(f, &(Pass){.decode = decode}, &inductions), &(Pass){0}, NULL) : f;
}
