/* Integer division. The assembler divides by a constant as slowly as by anything else, so that becomes a multiplication
 * by the reciprocal, scaled and rounded up as Granlund and Montgomery showed to be exact. */
#include "gpu/thread.h"

static Ref unsigned_quotient(Kernel *k, Ref n, uint64_t divisor, bool has_spare_bit)
{
    Func *f = k->thread;
    int width = elem_width(inst(f, n)->elem), shift = bit_length(divisor - 1);

    if (is_power_of_two(divisor))
        return with(k, OP_SHR, n, shift);
    if (has_spare_bit) {
        uint64_t reciprocal = ((unsigned __int128)1 << (width - 1 + shift)) / divisor + 1;
        return with(k, OP_SHR, with(k, OP_MUL_HIGH, n, (int64_t)reciprocal), shift - 1);
    }
    /* The reciprocal has one bit too many, whose product is n itself. */
    uint64_t low = ((((unsigned __int128)1 << shift) - divisor) << width) / divisor + 1;
    Ref high = with(k, OP_MUL_HIGH, n, (int64_t)low);
    return with(k, OP_SHR, ir_binary(f, OP_ADD, high, with(k, OP_SHR, ir_binary(f, OP_SUB, n, high), 1)), shift - 1);
}

static Ref quotient_by_constant(Kernel *k, Ref n, const Inst *divisor, bool is_small)
{
    Func *f = k->thread;
    Elem elem = divisor->elem, plain = elem_width(elem) == 64 ? U64 : U32;
    int64_t value = bits_to_integer(elem, divisor->bits);

    if (!is_signed(elem))
        return ir_cast(f, unsigned_quotient(k, ir_cast(f, n, plain), value, is_small || elem != plain), elem);
    Ref magnitude = ir_cast(f, ir_unary(f, OP_ABS, ir_cast(f, n, plain == U64 ? I64 : I32)), plain);
    Ref quotient = ir_cast(f, unsigned_quotient(k, magnitude, value < 0 ? -(uint64_t)value : value, true), elem);
    Ref opposite = ir_unary(f, OP_NEG, quotient);
    return ir_select(f, with(k, OP_LT, n, 0), value < 0 ? quotient : opposite, value < 0 ? opposite : quotient);
}

Ref divide_lane(Kernel *k, Op op, Ref a, Ref b, const Affine *facts)
{
    Func *f = k->thread;
    const Inst *divisor = inst(f, b);
    Ref plain = ir_binary(f, op, a, b);

    if (divisor->op != OP_CONST)
        return ir_select(f, with(k, OP_EQ, b, 0), op == OP_DIV ? b : a, plain);
    if (inst(f, plain)->op != op || inst(f, plain)->args[1] != b || divisor->bits <= 1)
        return plain;
    bool is_small = facts && facts->low >= 0 && bit_length(facts->high) < elem_width(divisor->elem);
    Ref quotient = quotient_by_constant(k, a, divisor, is_small);
    return op == OP_DIV ? quotient : ir_binary(f, OP_SUB, a, ir_binary(f, OP_MUL, quotient, b));
}
