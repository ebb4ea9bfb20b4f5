#include "opt/interval.h"

static const Interval UNBOUNDED = {-((__int128)1 << 64), (__int128)1 << 64};

void set_full_range(Affine *value, Elem elem)
{
    bool is_narrow = is_integer(elem) && elem_width(elem) < 64;

    value->high = is_narrow ? (int64_t)low_mask(elem_width(elem) - is_signed(elem)) : INT64_MAX;
    value->low = is_narrow && !is_signed(elem) ? 0 : -value->high - 1;
}

static Interval operand(const Func *f, const Affine *facts, Ref ref)
{
    if (inst(f, ref)->elem == U64 && facts[ref].low < 0)
        return (Interval){0, UINT64_MAX};
    return (Interval){facts[ref].low, facts[ref].high};
}

static Interval multiply(Interval a, Interval b)
{
    if (a.high > INT64_MAX || b.high > INT64_MAX)
        return UNBOUNDED;
    __int128 p = a.low * b.low, q = a.low * b.high, r = a.high * b.low, s = a.high * b.high;
    return (Interval){MIN(MIN(p, q), MIN(r, s)), MAX(MAX(p, q), MAX(r, s))};
}

static Interval decide(bool always, bool never)
{
    return (Interval){always, !never};
}

Interval combine_ranges(Op op, Interval a, Interval b)
{
    bool is_natural = a.low >= 0 && b.low >= 0, is_shift = b.low == b.high && b.low >= 0 && b.low < 63;

    switch (op) {
    case OP_ADD: return (Interval){a.low + b.low, a.high + b.high};
    case OP_SUB: return (Interval){a.low - b.high, a.high - b.low};
    case OP_MUL: return multiply(a, b);
    case OP_MIN: return (Interval){MIN(a.low, b.low), MIN(a.high, b.high)};
    case OP_MAX: return (Interval){MAX(a.low, b.low), MAX(a.high, b.high)};
    case OP_NEG: return (Interval){-a.high, -a.low};
    case OP_ABS: return (Interval){0, MAX(-a.low, a.high)};
    case OP_DIV:
        if (b.low == b.high && b.low > 0)
            return (Interval){a.low / b.low, a.high / b.low};
        return is_natural ? (Interval){b.low ? a.low / b.high : 0, a.high / MAX(b.low, 1)} : UNBOUNDED;
    case OP_REM: return a.low >= 0 ? (Interval){0, b.low > 0 ? MIN(a.high, b.high - 1) : a.high} : UNBOUNDED;
    case OP_SHL: return is_shift ? multiply(a, (Interval){INT64_C(1) << b.low, INT64_C(1) << b.low}) : UNBOUNDED;
    case OP_SHR:
        return is_shift ? (Interval){a.low >> b.low, a.high >> b.low} : (Interval){MIN(a.low, 0), MAX(a.high, 0)};
    case OP_AND:
        if (a.low < 0 && b.low < 0)
            return UNBOUNDED;
        return (Interval){0, is_natural ? MIN(a.high, b.high) : a.low >= 0 ? a.high : b.high};
    case OP_OR:
    case OP_XOR: return is_natural ? (Interval){0, low_mask(bit_length((uint64_t)(a.high | b.high)))} : UNBOUNDED;
    case OP_LT: return decide(a.high < b.low, a.low >= b.high);
    case OP_LE: return decide(a.high <= b.low, a.low > b.high);
    case OP_EQ: return decide(false, a.high < b.low || b.high < a.low);
    case OP_NE: return decide(a.high < b.low || b.high < a.low, false);
    case OP_CAST:
    case OP_VIEW:
    case OP_MULTIPLE_OF: return a;
    default: return UNBOUNDED;
    }
}

static Interval unwrapped_range(const Func *f, const Affine *facts, const Inst *in)
{
    int64_t programs = f->has_small_grid ? SMALL_GRID : INT32_MAX;

    switch (in->op) {
    case OP_CONST: return (Interval){bits_to_integer(in->elem, in->bits), bits_to_integer(in->elem, in->bits)};
    case OP_PARAM:
        return f->params.items[in->index].is_natural
                   ? (Interval){0, low_mask(elem_width(in->elem) - is_signed(in->elem) - 1)}
                   : UNBOUNDED;
    case OP_IOTA: return (Interval){0, low_mask(shape_bits(in->shape))};
    case OP_PROGRAM_ID: return (Interval){0, (programs - 1) >> (in->index ? 0 : f->pack_bits)};
    case OP_PROGRAM_COUNT: return (Interval){1, programs};
    case OP_COUNTER: return (Interval){0, MAX(operand(f, facts, trip_count(f, in->owner)).high - 1, 0)};
    case OP_SELECT: {
        Interval a = operand(f, facts, in->args[1]), b = operand(f, facts, in->args[2]);
        return (Interval){MIN(a.low, b.low), MAX(a.high, b.high)};
    }
    default:
        if (in->count == 0 || !is_integer(inst(f, in->args[0])->elem))
            return UNBOUNDED;
        return combine_ranges(in->op, operand(f, facts, in->args[0]), operand(f, facts, in->args[in->count - 1]));
    }
}

void find_range(const Func *f, const Affine *facts, const Inst *in, Affine *value)
{
    set_full_range(value, in->elem);
    if (!is_integer(in->elem))
        return;

    Interval range = unwrapped_range(f, facts, in);
    if (range.low >= (is_signed(in->elem) ? value->low : 0) && range.high <= value->high) {
        value->low = (int64_t)range.low;
        value->high = (int64_t)range.high;
    }
}
