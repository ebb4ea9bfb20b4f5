/* Fuses a product into the one sum that uses it: a multiplication becomes an FMA, and a DOT takes the other term as its
 * accumulator. This is the only place where that happens, so every device rounds alike. */
#include "opt/rewrite.h"

/* A DOT must not move into a loop or a branch. */
static bool is_straight(const Func *f, Ref from, Ref to)
{
    while (from < to && !op_is(inst(f, from)->op, OPENS))
        from++;
    return from == to;
}

/* Hopper's accumulator for 8-bit floats has fewer bits than f32, so kernels add their products up outside it. */
static bool is_imprecise(const Func *f, const Inst *dot)
{
    Elem elem = inst(f, dot->args[0])->elem;

    return is_float(elem) && elem_width(elem) == 8;
}

static Ref fuse(Rewrite *rw, Ref sum, int side)
{
    const uint32_t *uses = rw->state;
    const Inst *in = inst(rw->from, sum);
    Ref product = in->args[side], term = new_arg(rw, sum, 1 - side);
    const Inst *about = inst(rw->from, product);

    if (uses[product] != 1)
        return 0;
    if (about->op == OP_DOT && in->op == OP_ADD && is_const(rw->from, about->args[2], 0) &&
        is_straight(rw->from, product, sum) && !is_imprecise(rw->from, about))
        return ir_dot(rw->to, new_arg(rw, product, 0), new_arg(rw, product, 1), term, about->precision);
    if (about->op != OP_MUL || !is_float(in->elem))
        return 0;

    Ref a = new_arg(rw, product, 0), b = new_arg(rw, product, 1);
    if (in->op == OP_SUB && side == 0)
        term = ir_unary(rw->to, OP_NEG, term);
    else if (in->op == OP_SUB)
        b = ir_unary(rw->to, OP_NEG, b);
    return ir_fma(rw->to, a, b, term);
}

static Ref visit(Rewrite *rw, Ref ref)
{
    Op op = inst(rw->from, ref)->op;
    Ref fused = op == OP_ADD || op == OP_SUB ? fuse(rw, ref, 1) ?: fuse(rw, ref, 0) : 0;

    return fused ?: rewrite_copy(rw, ref);
}

const Func *contract(const Func *f)
{
    uint32_t *uses = NEW_ARRAY(f->job, uint32_t, f->insts.count);

    for (Ref ref = 1; ref < f->insts.count; ref++)
        for (uint32_t i = 0; i < inst(f, ref)->count; i++)
            uses[inst(f, ref)->args[i]]++;
    return rewrite(f, &(Pass){visit}, uses);
}
