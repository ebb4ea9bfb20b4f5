/* Element-wise ops for one lane. Two things happen on the way to the thread's program. Constants move to the outside of
 * sums, so that a thread's lanes share one address and differ by immediates. And where PTX leaves a result open, or
 * gives another one than ops.h, the difference is made up. */
#include "gpu/thread.h"

/* is_small leaves room for this much on both sides of a 32-bit offset. */
enum { MAX_MOVED_CONSTANT = 1 << 23 };

Ref split_constant(Kernel *k, Ref x, int64_t *constant)
{
    const Inst *in = inst(k->thread, x);
    bool is_sum =
        (in->op == OP_ADD || (in->op == OP_OFFSET && in->scale == 1)) && inst(k->thread, in->args[1])->op == OP_CONST;
    const Inst *term = is_sum ? inst(k->thread, in->args[1]) : in;

    *constant = term->op == OP_CONST ? bits_to_integer(term->elem, term->bits) : 0;
    return is_sum ? in->args[0] : term->op == OP_CONST ? integer(k, in->elem, 0) : x;
}

static Ref add_outside(Kernel *k, Op op, Ref a, Ref b)
{
    int64_t left, right;
    Ref x = split_constant(k, a, &left), y = split_constant(k, b, &right);

    return with(k, OP_ADD, ir_binary(k->thread, op, x, y),
                (int64_t)((uint64_t)left + (op == OP_ADD ? right : -(uint64_t)right)));
}

/* For multiplications and left shifts, which distribute over a sum. */
static Ref scale_outside(Kernel *k, Op op, Ref a, Ref factor)
{
    Func *f = k->thread;
    int64_t constant;
    Ref x = split_constant(k, a, &constant);

    return ir_binary(f, OP_ADD, ir_binary(f, op, x, factor), ir_binary(f, op, ir_integer_like(f, a, constant), factor));
}

static Ref offset_outside(Kernel *k, Ref pointer, Ref count, int64_t scale)
{
    Func *f = k->thread;
    Elem elem = inst(f, count)->elem;
    int64_t bytes, constant;
    Ref base = split_constant(k, pointer, &bytes), rest = split_constant(k, count, &constant);

    if (elem_width(elem) == 64 || is_const(f, rest, 0) ||
        (elem == I32 && constant > -MAX_MOVED_CONSTANT && constant < MAX_MOVED_CONSTANT)) {
        bytes = (int64_t)((uint64_t)bytes + (uint64_t)constant * (uint64_t)scale);
        count = rest;
    }
    count = ir_cast(f, count, elem_width(elem) < 32 || elem == I32 ? I32 : I64);
    return ir_offset(f, ir_offset(f, base, count, scale), integer(k, I64, bytes), 1);
}

static Ref round_to_bfloat16(Kernel *k, Ref x)
{
    Func *f = k->thread;
    Ref bits = ir_bitcast(f, x, U32), is_odd = with(k, OP_AND, with(k, OP_SHR, bits, 16), 1);
    Ref rounded = with(k, OP_SHR, with(k, OP_ADD, ir_binary(f, OP_ADD, bits, is_odd), 0x7fff), 16);

    return ir_bitcast(f, ir_cast(f, ir_select(f, ir_binary(f, OP_NE, x, x), integer(k, U32, 0x7fff), rounded), U16),
                      BF16);
}

static Ref cast(Kernel *k, Ref x, Elem to, const Affine *facts)
{
    Func *f = k->thread;
    Elem from = inst(f, x)->elem;
    int64_t constant;

    if (to == F8E4 || to == F8E5)
        return narrow_to_byte_float(k, x, to);
    if (from == F8E4)
        return widen_byte_float(k, x);
    if (from == BF16 && to == F32)
        return widen_bfloat16(k, x);
    if (to == BF16 && k->capability < 80)
        return round_to_bfloat16(k, x);
    /* Only the conversion from f32 to 32 bits turns NaN into 0. */
    if (is_float(from) && is_integer(to) && (from == F64 || elem_width(to) == 64))
        return ir_select(f, ir_binary(f, OP_NE, x, x), integer(k, to, 0), ir_cast(f, x, to));
    if (from == I32 && is_integer(to) && elem_width(to) == 64 && facts) {
        Ref rest = split_constant(k, x, &constant);
        if (facts->low - constant >= INT32_MIN && facts->high - constant <= INT32_MAX)
            return with(k, OP_ADD, ir_cast(f, rest, to), constant);
    }
    return ir_cast(f, x, to);
}

static Ref integer_lane(Kernel *k, Op op, Ref a, Ref b)
{
    Func *f = k->thread;
    Elem elem = inst(f, a)->elem;
    bool by_constant = inst(f, b)->op == OP_CONST;

    switch (op) {
    case OP_ADD:
    case OP_SUB: return add_outside(k, op, a, b);
    case OP_MUL: return by_constant ? scale_outside(k, op, a, b) : ir_binary(f, op, a, b);
    case OP_SHL:
    case OP_SHR:
        /* PTX reads 32 bits of the count. */
        if (elem_width(elem) == 64)
            b = ir_cast(f, with(k, OP_MIN, ir_cast(f, b, U64), 64), elem);
        return op == OP_SHL && by_constant ? scale_outside(k, op, a, b) : ir_binary(f, op, a, b);
    default: return ir_binary(f, op, a, b);
    }
}

/* `x + c < n` is `c < n - x`, whose right side a thread's lanes share, if neither that nor the sum can wrap. */
static Ref less_than(Kernel *k, Ref a, Ref b, const Affine *left, const Affine *right)
{
    int64_t constant;
    Ref x = split_constant(k, a, &constant);

    if (constant <= 0 || inst(k->thread, b)->op == OP_CONST || left->low < 0 || right->low < 0 ||
        right->high > INT32_MAX - constant)
        return ir_binary(k->thread, OP_LT, a, b);
    return ir_binary(k->thread, OP_LT, ir_integer_like(k->thread, a, constant), ir_binary(k->thread, OP_SUB, b, x));
}

Ref compute_lane(Kernel *k, const Inst *in, const Ref *args, const Affine *facts)
{
    Inst lane = *in;

    if (in->op == OP_MULTIPLE_OF)
        return args[0];
    if (in->op == OP_OFFSET)
        return offset_outside(k, args[0], args[1], in->scale);
    if (in->op == OP_CAST)
        return cast(k, args[0], in->elem, facts);
    if (in->op == OP_LT && facts && is_signed(inst(k->thread, args[0])->elem) &&
        elem_width(inst(k->thread, args[0])->elem) >= 32)
        return less_than(k, args[0], args[1], facts, &k->facts[in->args[1]]);
    if ((in->op == OP_DIV || in->op == OP_REM) && is_integer(in->elem))
        return divide_lane(k, in->op, args[0], args[1], facts);
    if (in->count == 2 && is_integer(in->elem) && !op_is(in->op, COMPARES))
        return integer_lane(k, in->op, args[0], args[1]);
    lane.shape = SCALAR;
    lane.args = args;
    return ir_build(k->thread, lane);
}
