/* Element-wise ops on constants, by the rules at the top of ops.h. */
#include "ir/builder.h"

#include <math.h>

/* Holds every value of every integer type. */
typedef __int128 Wide;

static Wide wide_value(const Inst *constant)
{
    return is_signed(constant->elem) ? bits_to_integer(constant->elem, constant->bits) : (Wide)constant->bits;
}

static uint64_t evaluate_integers(Op op, const Inst *left, const Inst *right)
{
    Wide a = wide_value(left), b = wide_value(right);
    int width = elem_width(left->elem), shift = (int)MIN(right->bits, 64);

    switch (op) {
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return left->bits * right->bits;
    case OP_MUL_HIGH: return (unsigned __int128)left->bits * right->bits >> width;
    case OP_DIV: return b ? a / b : 0;
    case OP_REM: return b ? a % b : a;
    case OP_MIN: return MIN(a, b);
    case OP_MAX: return MAX(a, b);
    case OP_NEG: return -a;
    case OP_ABS: return a < 0 ? -a : a;
    case OP_AND: return a & b;
    case OP_OR: return a | b;
    case OP_XOR: return a ^ b;
    case OP_SHL: return (unsigned __int128)left->bits << shift;
    case OP_SHR: return a >> shift;
    case OP_EQ: return a == b;
    case OP_NE: return a != b;
    case OP_LT: return a < b;
    default: return a <= b;
    }
}

/* A double has over twice the precision of each narrower float, so rounding its result again changes nothing. */
static bool evaluate_reals(Op op, const Inst *left, const Inst *right, uint64_t *bits)
{
    double a = bits_to_real(left->elem, left->bits), b = bits_to_real(left->elem, right->bits), real;
    uint64_t sign = UINT64_C(1) << (elem_width(left->elem) - 1);

    switch (op) {
    case OP_NEG: *bits = left->bits ^ sign; return true;
    case OP_ABS: *bits = left->bits & ~sign; return true;
    case OP_EQ: *bits = a == b; return true;
    case OP_NE: *bits = a != b; return true;
    case OP_LT: *bits = a < b; return true;
    case OP_LE: *bits = a <= b; return true;
    case OP_ADD: real = a + b; break;
    case OP_SUB: real = a - b; break;
    case OP_MUL: real = a * b; break;
    case OP_DIV:
    case OP_FAST_DIV: real = a / b; break;
    case OP_MIN: real = fmin(a, b); break;
    case OP_MAX: real = fmax(a, b); break;
    case OP_SQRT:
    case OP_FAST_SQRT: real = sqrt(a); break;
    case OP_FLOOR: real = floor(a); break;
    case OP_CEIL: real = ceil(a); break;
    case OP_TRUNC: real = trunc(a); break;
    case OP_RINT: real = nearbyint(a); break;
    default: return false;
    }
    *bits = real_to_bits(left->elem, real);
    return true;
}

static uint64_t integer_to_float(Wide value, Elem to)
{
    uint64_t magnitude = value < 0 ? -value : value;

    /* Rounding to odd on the way through a double leaves the one real rounding to real_to_bits. */
    if (to != F64 && magnitude >> 53 && magnitude & 0x7ff)
        magnitude = (magnitude & ~UINT64_C(0x7ff)) | 0x800;
    return real_to_bits(to, value < 0 ? -(double)magnitude : (double)magnitude);
}

static uint64_t evaluate_cast(const Inst *x, Elem to)
{
    if (!is_float(x->elem))
        return is_float(to) ? integer_to_float(wide_value(x), to) : (uint64_t)wide_value(x);

    double real = bits_to_real(x->elem, x->bits);
    if (is_float(to))
        return real_to_bits(to, real);
    Wide highest = low_mask(elem_width(to) - is_signed(to)), lowest = is_signed(to) ? -highest - 1 : 0;
    return isnan(real) ? 0 : real >= (double)highest ? highest : real <= (double)lowest ? lowest : (Wide)real;
}

bool evaluate(const Func *f, const Inst *in, uint64_t *bits)
{
    const Inst *first = inst(f, in->args[0]), *last = inst(f, in->args[in->count - 1]);

    switch (in->op) {
    case OP_CAST: *bits = evaluate_cast(first, in->elem); return true;
    case OP_BITCAST:
    case OP_MULTIPLE_OF: *bits = first->bits; return true;
    case OP_OFFSET: *bits = first->bits + (uint64_t)wide_value(last) * (uint64_t)in->scale; return true;
    case OP_SELECT: return false;
    default:
        if (is_float(first->elem))
            return evaluate_reals(in->op, first, last, bits);
        *bits = evaluate_integers(in->op, first, last);
        return true;
    }
}
