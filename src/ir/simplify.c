/* The builder's rules. Each gives exactly the same value, from fewer or smaller instructions or in the one form that
 * later code looks for, so they come to an end. A constant operand of a commutative op is on the right. */
#include "ir/builder.h"

#include <math.h>

static Ref simplify_view(Func *f, const Inst *in)
{
    const Inst *x = inst(f, in->args[0]);
    IndexMap identity = map_identity(shape_bits(in->shape));

    if (x->op == OP_CONST)
        return ir_const(f, x->elem, in->shape, x->bits);
    if (x->op == OP_VIEW)
        return ir_view(f, x->args[0], in->shape, map_compose(&in->map, &x->map));
    return same_shape(x->shape, in->shape) && same_map(&in->map, &identity) ? in->args[0] : 0;
}

/* An op on tiles that are all broadcast alike is the broadcast of a smaller op. */
static Ref compute_before_broadcast(Func *f, const Inst *in)
{
    const Inst *widest = NULL;

    for (uint32_t i = 0; i < in->count; i++) {
        const Inst *x = inst(f, in->args[i]);
        if (x->op == OP_CONST)
            continue;
        if (x->op != OP_VIEW)
            return 0;
        if (!widest || lane_bits(f, widest->args[0]) == 0)
            widest = x;
        else if (lane_bits(f, x->args[0]) > 0 &&
                 !(lane_bits(f, x->args[0]) == lane_bits(f, widest->args[0]) && same_map(&x->map, &widest->map)))
            return 0;
    }
    if (!widest || lane_bits(f, widest->args[0]) >= shape_bits(in->shape))
        return 0;

    Ref args[3];
    Inst smaller = *in;
    smaller.shape = inst(f, widest->args[0])->shape;
    smaller.args = args;
    for (uint32_t i = 0; i < in->count; i++) {
        const Inst *x = inst(f, in->args[i]);
        args[i] = x->op == OP_CONST ? ir_const(f, x->elem, smaller.shape, x->bits)
                                    : ir_view(f, x->args[0], smaller.shape, map_identity(lane_bits(f, x->args[0])));
    }
    return ir_view(f, ir_build(f, smaller), in->shape, widest->map);
}

static Ref as_logic(Func *f, Op op, Ref a, Ref b)
{
    switch (op) {
    case OP_NEG:
    case OP_ABS: return a;
    case OP_ADD:
    case OP_SUB:
    case OP_NE: return ir_binary(f, OP_XOR, a, b);
    case OP_MUL:
    case OP_DIV:
    case OP_MIN: return ir_binary(f, OP_AND, a, b);
    case OP_MAX: return ir_binary(f, OP_OR, a, b);
    case OP_REM:
    case OP_SHL:
    case OP_SHR: return ir_binary(f, OP_AND, a, ir_not(f, b));
    case OP_EQ: return ir_not(f, ir_binary(f, OP_XOR, a, b));
    case OP_LT: return ir_binary(f, OP_AND, ir_not(f, a), b);
    case OP_LE: return ir_binary(f, OP_OR, ir_not(f, a), b);
    default: return 0;
    }
}

static Ref with_integer_constant(Func *f, Op op, Ref a, Ref b)
{
    const Inst *left = inst(f, a);
    Elem elem = left->elem;
    uint64_t bits = inst(f, b)->bits, ones = low_mask(elem_width(elem));
    bool is_plain_shift = !is_signed(elem) && is_power_of_two(bits);

    switch (op) {
    case OP_ADD:
    case OP_SUB:
    case OP_SHL:
    case OP_SHR: return bits == 0 ? a : 0;
    case OP_MUL: return bits == 1 ? a : bits == 0 ? b : 0;
    case OP_AND: return bits == ones ? a : bits == 0 ? b : 0;
    case OP_OR: return bits == 0 ? a : bits == ones ? b : 0;
    case OP_XOR: return bits == 0 ? a : left->op == OP_XOR && left->args[1] == b ? left->args[0] : 0;
    case OP_DIV:
        if (bits <= 1)
            return bits ? a : b;
        if (is_signed(elem) && bits == ones)
            return ir_unary(f, OP_NEG, a);
        return is_plain_shift ? ir_binary(f, OP_SHR, a, ir_integer_like(f, a, trailing_zeros(bits))) : 0;
    case OP_REM:
        if (bits == 0)
            return a;
        if (bits == 1 || (is_signed(elem) && bits == ones))
            return ir_integer_like(f, a, 0);
        return is_plain_shift ? ir_binary(f, OP_AND, a, ir_integer_like(f, a, (int64_t)(bits - 1))) : 0;
    case OP_NE: return bits == 0 && left->op == OP_CAST && inst(f, left->args[0])->elem == I1 ? left->args[0] : 0;
    case OP_LT: return bits == 0 && !is_signed(elem) ? ir_const(f, I1, left->shape, 0) : 0;
    default: return 0;
    }
}

static Ref simplify_integers(Func *f, const Inst *in, Ref a, Ref b)
{
    Ref logic = inst(f, a)->elem == I1 ? as_logic(f, in->op, a, b) : 0;

    if (logic)
        return logic;
    if (in->count == 1)
        return in->op == OP_ABS && !is_signed(in->elem) ? a : 0;
    if (a != b)
        return inst(f, b)->op == OP_CONST ? with_integer_constant(f, in->op, a, b) : 0;
    switch (in->op) {
    case OP_AND:
    case OP_OR:
    case OP_MIN:
    case OP_MAX: return a;
    case OP_SUB:
    case OP_XOR:
    case OP_NE:
    case OP_LT: return ir_const(f, in->elem, in->shape, 0);
    case OP_EQ:
    case OP_LE: return ir_const(f, I1, in->shape, 1);
    default: return 0;
    }
}

static Ref simplify_reals(Func *f, const Inst *in, Ref a, Ref b)
{
    if (in->count != 2 || inst(f, b)->op != OP_CONST)
        return 0;

    double real = bits_to_real(inst(f, b)->elem, inst(f, b)->bits);
    int exponent;
    if (in->op == OP_MUL && real == 1)
        return a;
    if ((in->op == OP_DIV || in->op == OP_FAST_DIV) && fabs(frexp(real, &exponent)) == 0.5 &&
        bits_to_real(in->elem, real_to_bits(in->elem, 1 / real)) * real == 1)
        return ir_binary(f, OP_MUL, a, ir_real_like(f, a, 1 / real));
    return 0;
}

static Ref simplify_select(Func *f, Ref condition, Ref if_true, Ref if_false)
{
    if (inst(f, condition)->op == OP_CONST || if_true == if_false)
        return is_const(f, condition, 0) ? if_false : if_true;
    return inst(f, if_true)->elem == I1 && is_const(f, if_true, 1) && is_const(f, if_false, 0) ? condition : 0;
}

static Ref simplify_conversion(Func *f, Op op, Ref ref, Elem to)
{
    const Inst *x = inst(f, ref);

    if (x->elem == to)
        return ref;
    if (op == OP_CAST && to == I1)
        return ir_binary(f, OP_NE, ref, ir_integer_like(f, ref, 0));
    if (op == OP_BITCAST && is_integer(x->elem) && is_integer(to))
        return ir_cast(f, ref, to);
    if (x->op != op)
        return 0;
    if (op == OP_BITCAST)
        return ir_bitcast(f, x->args[0], to);

    /* There and back through a type that loses nothing. An 8-bit float's infinity would not return. */
    Elem original = inst(f, x->args[0])->elem;
    bool loses_nothing = is_float(to) ? is_float(x->elem) && elem_width(x->elem) > elem_width(to) && elem_width(to) > 8
                                      : is_integer(x->elem) && elem_width(x->elem) >= elem_width(to);
    return original == to && loses_nothing ? x->args[0] : 0;
}

static Ref simplify_elementwise(Func *f, const Inst *in)
{
    Ref a = in->args[0], b = in->args[in->count - 1];

    switch (in->op) {
    case OP_SELECT: return simplify_select(f, a, in->args[1], b);
    case OP_CAST:
    case OP_BITCAST: return simplify_conversion(f, in->op, a, in->elem);
    case OP_OFFSET: return is_const(f, b, 0) ? a : 0;
    case OP_MULTIPLE_OF: return 0;
    default: return is_float(inst(f, a)->elem) ? simplify_reals(f, in, a, b) : simplify_integers(f, in, a, b);
    }
}

Ref simplify(Func *f, const Inst *in)
{
    if (in->op == OP_VIEW)
        return simplify_view(f, in);
    if (in->op == OP_IOTA && shape_bits(in->shape) == 0)
        return ir_const(f, I32, in->shape, 0);
    if (!op_is(in->op, ELEMENTWISE))
        return 0;

    Ref simpler = simplify_elementwise(f, in);
    if (simpler)
        return simpler;

    uint64_t bits;
    for (uint32_t i = 0; i < in->count; i++)
        if (inst(f, in->args[i])->op != OP_CONST)
            return compute_before_broadcast(f, in);
    return evaluate(f, in, &bits) ? ir_const(f, in->elem, in->shape, bits) : 0;
}
