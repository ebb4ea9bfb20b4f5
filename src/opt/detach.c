/* A loop that only ever adds scalars to a tile, as in `pointers += BLOCK * stride`, need not carry the tile: it carries
 * the sum of the scalars, and the tile is its first value plus that sum. The tile then stays a cheap function of the
 * lane, which a back end can recompute in any layout. Exact, since integer addition wraps and so is associative. */
#include "opt/rewrite.h"

typedef struct Detached {
    bool *is_slot;
    Ref *sum; /* for each detached CARRIED, the new scalar that stands in for it */
} Detached;

static bool is_uniform(const Func *f, Ref ref)
{
    const Inst *in = inst(f, ref);
    return in->op == OP_CONST || (in->op == OP_VIEW && lane_bits(f, in->args[0]) == 0);
}

/* If `ref` is a tile plus or minus something uniform, which operand the tile is; otherwise -1. */
static int advanced_operand(const Func *f, Ref ref)
{
    const Inst *in = inst(f, ref);

    if (in->op != OP_OFFSET && in->op != OP_ADD && in->op != OP_SUB)
        return -1;
    return is_uniform(f, in->args[1]) ? 0 : in->op == OP_ADD && is_uniform(f, in->args[0]) ? 1 : -1;
}

static bool only_advances(const Func *f, Ref tile)
{
    const Inst *in = inst(f, tile);

    if (lane_bits(f, tile) == 0 || is_float(in->elem) || in->elem == I1)
        return false;
    for (Ref jump = in->owner; (jump = next_jump(f, in->owner, jump));)
        for (Ref value = inst(f, jump)->args[in->index]; value != tile;) {
            int operand = advanced_operand(f, value);
            if (operand < 0)
                return false;
            value = inst(f, value)->args[operand];
        }
    return true;
}

static Ref encode(Rewrite *rw, Ref slot, Ref value)
{
    const Detached *detached = rw->state;
    const Func *from = rw->from;
    Func *to = rw->to;
    const Inst *about = inst(from, slot);
    Ref tile = carried(about->owner, about->index);

    if (!detached->is_slot[slot])
        return rw->map[value];
    if (value < tile)
        return ir_const(to, about->elem == PTR ? I64 : about->elem, SCALAR, 0);

    Ref sum = detached->sum[tile];
    while (value != tile) {
        const Inst *in = inst(from, value);
        int operand = advanced_operand(from, value);
        Ref step = ir_view(to, new_arg(rw, value, 1 - operand), SCALAR, map_identity(0));
        if (in->op == OP_OFFSET)
            step = ir_binary(to, OP_MUL, ir_cast(to, step, I64), ir_integer_like(to, sum, in->scale));
        sum = ir_binary(to, in->op == OP_SUB ? OP_SUB : OP_ADD, sum, step);
        value = in->args[operand];
    }
    return sum;
}

static Ref decode(Rewrite *rw, Ref slot, Ref reader, Ref held)
{
    const Detached *detached = rw->state;
    const Inst *about = inst(rw->from, slot);

    if (!detached->is_slot[slot])
        return held;
    detached->sum[reader] = held;
    Ref first = new_arg(rw, about->owner, (int)about->index), sum = ir_broadcast(rw->to, held, about->shape);
    return about->elem == PTR ? ir_offset(rw->to, first, sum, 1) : ir_binary(rw->to, OP_ADD, first, sum);
}

/* Detaching an inner loop's tile can show that the outer loop only advances it too. */
const Func *detach_invariants(const Func *f)
{
    for (;;) {
        Detached detached = {NEW_ARRAY(f->job, bool, f->insts.count), NEW_ARRAY(f->job, Ref, f->insts.count)};
        bool found = false;

        for (Ref ref = 1; ref < f->insts.count; ref++)
            if (inst(f, ref)->op == OP_CARRIED && only_advances(f, ref))
                found = detached.is_slot[result(f, inst(f, ref)->owner, inst(f, ref)->index)] = true;
        if (!found)
            return f;
        f = rewrite(f, &(Pass){.encode = encode, .decode = decode}, &detached);
    }
}
