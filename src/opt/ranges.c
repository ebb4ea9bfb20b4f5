/* Uses the ranges of integers: a comparison that they decide becomes a constant, as the mask `arange(64) < 64` does,
 * and a division of what cannot be negative becomes unsigned, which for a power of two is a shift. So is a division by
 * one that leaves nothing over. */
#include "opt/affine.h"
#include "opt/rewrite.h"

Ref divide_naturals(Rewrite *rw, Ref ref)
{
    const Inst *in = inst(rw->from, ref);
    Elem plain = integer_elem(elem_width(in->elem), false);
    Ref a = ir_cast(rw->to, new_arg(rw, ref, 0), plain), b = ir_cast(rw->to, new_arg(rw, ref, 1), plain);

    return ir_cast(rw->to, ir_binary(rw->to, in->op, a, b), in->elem);
}

static Ref visit(Rewrite *rw, Ref ref)
{
    const Affine *facts = rw->state;
    const Inst *in = inst(rw->from, ref);
    Func *to = rw->to;

    if (op_is(in->op, COMPARES) && facts[ref].low == facts[ref].high)
        return ir_const(to, I1, in->shape, (uint64_t)facts[ref].low);
    if ((in->op == OP_DIV || in->op == OP_REM) && is_signed(in->elem) && facts[in->args[0]].low >= 0 &&
        facts[in->args[1]].low >= 0)
        return divide_naturals(rw, ref);
    if (in->op == OP_DIV && is_signed(in->elem) && inst(rw->from, in->args[1])->op == OP_CONST) {
        int64_t divisor = facts[in->args[1]].low;
        if (divisor > 0 && is_power_of_two(divisor) &&
            zeros_at_start(rw->from, facts, in->args[0], 0) >= trailing_zeros(divisor))
            return ir_binary(to, OP_SHR, new_arg(rw, ref, 0),
                             ir_const(to, in->elem, in->shape, trailing_zeros(divisor)));
    }
    return rewrite_copy(rw, ref);
}

const Func *use_ranges(const Func *f)
{
    return rewrite(f, &(Pass){visit}, (void *)analyze(f));
}
