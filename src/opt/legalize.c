/* Rewrites what narrow types ask for in terms of what every device has; opt.h lists what is left. Arithmetic on narrow
 * floats is done in f32, which has over twice their precision, so rounding back gives the correctly rounded result. */
#include "opt/rewrite.h"

#include <math.h>

enum { F32_FRACTION = 23, F32_BIAS = 127 };

static bool is_narrow_float(Elem elem)
{
    return is_float(elem) && elem_width(elem) < 32;
}

static Ref convert(Rewrite *rw, Ref x, Elem to);

static bool converts_byte_floats(const Rewrite *rw, Elem elem)
{
    const GpuTarget *target = rw->state;
    return target->capability >= 90 && elem != F8B15;
}

/* Every kind fits in an f16: e5m2 is its upper byte, e4b15 has its bias, and e4m3 is off by a power of two. */
static Ref widen_byte_float(Rewrite *rw, Ref x)
{
    Func *f = rw->to;
    Ref byte = ir_cast(f, ir_bitcast(f, x, U8), U16);

    if (inst(f, x)->elem == F8E5)
        return ir_cast(f, ir_bitcast(f, ir_with(f, OP_SHL, byte, 8), F16), F32);
    if (converts_byte_floats(rw, inst(f, x)->elem))
        return ir_cast(f, ir_cast(f, x, F16), F32);
    Ref magnitude = ir_with(f, OP_AND, byte, 0x7f), sign = ir_with(f, OP_SHL, ir_with(f, OP_AND, byte, 0x80), 8);
    Ref scaled = ir_cast(f, ir_bitcast(f, ir_binary(f, OP_OR, sign, ir_with(f, OP_SHL, magnitude, 7)), F16), F32);
    if (inst(f, x)->elem == F8B15)
        return scaled;
    return ir_select(f, ir_with(f, OP_EQ, magnitude, 0x7f), ir_real_like(f, scaled, NAN),
                     ir_with(f, OP_MUL, scaled, 1 << (exponent_bias(F16) - exponent_bias(F8E4))));
}

static Ref narrow_to_byte_float(Func *f, Ref x, Elem to)
{
    int fraction = elem_info[to].fraction, bias = exponent_bias(to), dropped = F32_FRACTION - fraction;
    Ref largest = ir_real_like(f, x, bits_to_real(to, real_to_bits(to, INFINITY)));
    Ref magnitude = ir_binary(f, OP_MIN, ir_unary(f, OP_ABS, x), largest), bits = ir_bitcast(f, magnitude, U32);

    Ref is_odd = ir_with(f, OP_AND, ir_with(f, OP_SHR, bits, dropped), 1);
    int64_t rebias = (int64_t)low_mask(dropped - 1) - ((int64_t)(F32_BIAS - bias) << F32_FRACTION);
    Ref normal = ir_with(f, OP_SHR, ir_with(f, OP_ADD, ir_binary(f, OP_ADD, bits, is_odd), rebias), dropped);
    /* Adding a number whose last place is the smallest subnormal makes the hardware round. */
    Ref subnormal =
        ir_bitcast(f, ir_binary(f, OP_ADD, magnitude, ir_real_like(f, x, ldexp(1, dropped + 1 - bias))), U32);
    Ref is_subnormal = ir_binary(f, OP_LT, magnitude, ir_real_like(f, x, ldexp(1, 1 - bias)));

    Ref sign = ir_with(f, OP_AND, ir_with(f, OP_SHR, ir_bitcast(f, x, U32), 24), 0x80);
    Ref byte = ir_binary(f, OP_OR, ir_select(f, is_subnormal, subnormal, normal), sign);
    byte = ir_select(f, ir_binary(f, OP_NE, x, x), ir_integer_like(f, byte, 0x7f), byte);
    return ir_bitcast(f, ir_cast(f, byte, U8), to);
}

/* Rounds toward zero and sets the last bit if anything was lost, so that a second rounding is the only one that counts.
 */
static Ref round_to_odd_f32(Func *f, Ref x)
{
    Ref nearest = ir_cast(f, x, F32), bits = ir_bitcast(f, nearest, U32);
    Ref got = ir_unary(f, OP_ABS, ir_cast(f, nearest, F64)), wanted = ir_unary(f, OP_ABS, x);
    Ref is_over = ir_cast(f, ir_binary(f, OP_LT, wanted, got), U32),
        is_off = ir_cast(f, ir_binary(f, OP_NE, wanted, got), U32);

    return ir_bitcast(f, ir_binary(f, OP_OR, ir_binary(f, OP_SUB, bits, is_over), is_off), F32);
}

/* Likewise, for an integer that may have more bits than a double keeps. */
static Ref round_to_odd_f64(Func *f, Ref x)
{
    if (elem_width(inst(f, x)->elem) == 64) {
        Ref is_long = ir_with(f, OP_NE, ir_with(f, OP_SHR, ir_cast(f, ir_unary(f, OP_ABS, x), U64), 53), 0);
        Ref sticky = ir_with(f, OP_ADD, ir_with(f, OP_AND, x, 0x7ff), 0x7ff);
        x = ir_select(f, is_long, ir_with(f, OP_AND, ir_binary(f, OP_OR, x, sticky), ~0x7ff), x);
    }
    return ir_cast(f, x, F64);
}

static Ref convert_to_narrow_float(Rewrite *rw, Ref x, Elem to)
{
    Func *f = rw->to;

    /* Only bf16 has room for an integer that f32 would round. */
    if (to == BF16 && is_integer(inst(f, x)->elem) && elem_width(inst(f, x)->elem) >= 32)
        x = round_to_odd_f64(f, x);
    x = inst(f, x)->elem == F64 ? round_to_odd_f32(f, x) : convert(rw, x, F32);
    return elem_width(to) == 8 && !converts_byte_floats(rw, to) ? narrow_to_byte_float(f, x, to) : ir_cast(f, x, to);
}

static Ref convert(Rewrite *rw, Ref x, Elem to)
{
    Func *f = rw->to;
    Elem from = inst(f, x)->elem;

    if (from == to || (is_integer(from) && is_integer(to)))
        return ir_cast(f, x, to);
    if (from == I1) {
        Ref zero = ir_const(f, to, inst(f, x)->shape, 0);
        return ir_select(f, x, ir_real_like(f, zero, 1), zero);
    }
    if (is_narrow_float(from))
        return convert(rw, elem_width(from) == 8 ? widen_byte_float(rw, x) : ir_cast(f, x, F32), to);
    if (is_narrow_float(to))
        return convert_to_narrow_float(rw, x, to);
    if (elem_width(from) < 32)
        return ir_cast(f, ir_cast(f, x, I32), to);
    if (elem_width(to) >= 32)
        return ir_cast(f, x, to);
    int64_t highest = (int64_t)low_mask(elem_width(to) - is_signed(to)), lowest = is_signed(to) ? -highest - 1 : 0;
    return ir_cast(f, ir_with(f, OP_MAX, ir_with(f, OP_MIN, ir_cast(f, x, I32), highest), lowest), to);
}

static Ref compute_narrow(Rewrite *rw, Ref ref)
{
    Func *f = rw->to;
    Inst in = *inst(rw->from, ref);
    Elem elem = in.elem;
    Ref args[3];

    if (in.op == OP_NEG || in.op == OP_ABS) {
        Ref bits = ir_bitcast(f, new_arg(rw, ref, 0), integer_elem(elem_width(elem), false));
        int64_t sign = INT64_C(1) << (elem_width(elem) - 1);
        return ir_bitcast(f, in.op == OP_NEG ? ir_with(f, OP_XOR, bits, sign) : ir_with(f, OP_AND, bits, ~sign), elem);
    }
    for (uint32_t i = 0; i < in.count; i++)
        args[i] = convert(rw, new_arg(rw, ref, (int)i), F32);
    in.args = args;
    in.elem = elem == I1 ? I1 : F32;
    return convert(rw, ir_build(f, in), elem);
}

/* Hopper's tensor cores take 8-bit floats, from 64 x 8 x 32 on. */
static bool multiplies_bytes(const Rewrite *rw, const Inst *dot)
{
    const GpuTarget *target = rw->state;
    Elem elem = inst(rw->from, dot->args[0])->elem;
    Shape left = inst(rw->from, dot->args[0])->shape;

    return target->capability == 90 && (elem == F8E4 || elem == F8E5) && left.rank == 2 && left.bits[0] >= 6 &&
           dot->shape.bits[1] >= 3 && left.bits[1] >= 5;
}

/* Processors multiply bf16 and not f16. The upper half of the f32 is exact. */
static Ref widen_factor(Rewrite *rw, Ref x)
{
    Func *f = rw->to;

    if (((const GpuTarget *)rw->state)->capability)
        return convert(rw, x, F16);
    return ir_bitcast(f, ir_cast(f, ir_with(f, OP_SHR, ir_bitcast(f, convert(rw, x, F32), U32), 16), U16), BF16);
}

static Ref visit(Rewrite *rw, Ref ref)
{
    Inst *in = &rw->from->insts.items[ref];
    Elem operand = in->count ? inst(rw->from, in->args[0])->elem : VOID;

    if (in->op == OP_CAST)
        return convert(rw, new_arg(rw, ref, 0), in->elem);
    if (op_is(in->op, ELEMENTWISE) && in->op != OP_BITCAST && is_narrow_float(operand))
        return compute_narrow(rw, ref);
    if (in->op == OP_DOT && is_float(operand) && elem_width(operand) == 8 && !multiplies_bytes(rw, in))
        return ir_dot(rw->to, widen_factor(rw, new_arg(rw, ref, 0)), widen_factor(rw, new_arg(rw, ref, 1)),
                      new_arg(rw, ref, 2), in->precision);
    if (is_fold(in->op))
        in->fold.combiner = rewrite(legalize(in->fold.combiner, rw->state), &(Pass){0}, NULL);
    return rewrite_copy(rw, ref);
}

const Func *legalize(const Func *f, const GpuTarget *target)
{
    return rewrite(f, &(Pass){visit}, (void *)target);
}
