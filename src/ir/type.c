#include "ir/type.h"

#include <math.h>
#include <string.h>

const ElemInfo elem_info[] = {
    [VOID] = {"void"},        [I1] = {"i1", 1},           [I8] = {"i8", 8},
    [I16] = {"i16", 16},      [I32] = {"i32", 32},        [I64] = {"i64", 64},
    [U8] = {"u8", 8},         [U16] = {"u16", 16},        [U32] = {"u32", 32},
    [U64] = {"u64", 64},      [F8E4] = {"fp8e4nv", 8, 3}, [F8E5] = {"fp8e5", 8, 2},
    [F16] = {"fp16", 16, 10}, [BF16] = {"bf16", 16, 7},   [F32] = {"fp32", 32, 23},
    [F64] = {"fp64", 64, 52}, [PTR] = {"ptr", 64},        [F8B15] = {"fp8e4b15", 8, 3},
};

const char *eft_scalar_name(eft_scalar scalar)
{
    return (unsigned)scalar <= EFT_FLOAT64 ? elem_info[scalar].name : NULL;
}

int64_t bits_to_integer(Elem elem, uint64_t bits)
{
    int spare = 64 - elem_width(elem);
    return is_signed(elem) ? (int64_t)(bits << spare) >> spare : (int64_t)bits;
}

int exponent_bias(Elem elem)
{
    return elem == F8B15 ? 15 : (int)low_mask(elem_width(elem) - 2 - elem_info[elem].fraction);
}

static uint64_t infinity_bits(Elem elem)
{
    return low_mask(elem_width(elem) - 1) & ~low_mask(elem_info[elem].fraction);
}

double bits_to_real(Elem elem, uint64_t bits)
{
    int fraction = elem_info[elem].fraction;
    uint64_t all = low_mask(elem_width(elem) - 1), magnitude = bits & all;
    int exponent = (int)(magnitude >> fraction);
    double real;

    /* e4m3 has no infinity, and a single NaN. */
    if (elem == F8E4 ? magnitude == all : elem != F8B15 && magnitude >= infinity_bits(elem))
        real = magnitude == infinity_bits(elem) ? INFINITY : NAN;
    else
        real = ldexp((double)((magnitude & low_mask(fraction)) | (uint64_t)(exponent > 0) << fraction),
                     MAX(exponent, 1) - exponent_bias(elem) - fraction);
    return bits > all ? -real : real;
}

uint64_t real_to_bits(Elem elem, double real)
{
    int fraction = elem_info[elem].fraction, bias = exponent_bias(elem);
    uint64_t all = low_mask(elem_width(elem) - 1), sign = signbit(real) ? all + 1 : 0;
    uint64_t largest = elem == F8E4 || elem == F8B15 ? all - 1 : infinity_bits(elem) - (elem == F8E5);

    if (isnan(real))
        return elem_width(elem) == 8 ? all : sign | infinity_bits(elem) | UINT64_C(1) << (fraction - 1);
    if (isinf(real))
        return sign | largest;
    /* The mantissa's leading 1 adds to the exponent, and so does a carry out of the rounding. */
    int exponent = real == 0 ? 1 - bias : MAX(ilogb(real), 1 - bias);
    uint64_t mantissa = (uint64_t)nearbyint(ldexp(fabs(real), fraction - exponent));
    return sign | MIN(((uint64_t)(exponent + bias - 1) << fraction) + mantissa, largest);
}

int shape_bits(Shape shape)
{
    int bits = 0;

    for (int axis = 0; axis < shape.rank; axis++)
        bits += shape.bits[axis];
    return bits;
}

bool same_shape(Shape a, Shape b)
{
    return a.rank == b.rank && a.padding == b.padding && memcmp(a.bits, b.bits, a.rank) == 0;
}

uint32_t axis_bits(Shape shape, int axis)
{
    int below = 0;

    for (int later = axis + 1; later < shape.rank; later++)
        below += shape.bits[later];
    return (uint32_t)low_mask(shape.bits[axis]) << below;
}

const char *shape_text(Job *job, Shape shape)
{
    Text text = {job};

    text_add(&text, "[");
    for (int axis = 0; axis < shape.rank; axis++)
        text_format(&text, axis ? ", %d" : "%d", 1 << shape.bits[axis]);
    text_add(&text, "]");
    return text.chars;
}

IndexMap map_identity(int bits)
{
    IndexMap map = {0};

    for (int bit = 0; bit < MAX_BITS; bit++)
        map.to[bit] = (int8_t)(bit < bits ? bit : IGNORED);
    return map;
}

IndexMap map_removing(uint32_t bits)
{
    IndexMap map = map_identity(0);

    FOR_EACH_BIT (bit, low_mask(MAX_BITS) & ~bits)
        map.to[bit] = (int8_t)count_ones(low_mask((int)bit) & ~bits);
    return map;
}

uint32_t map_index(const IndexMap *map, uint32_t index)
{
    uint32_t mapped = map->flip;

    FOR_EACH_BIT (bit, index)
        if (map->to[bit] != IGNORED)
            mapped ^= 1U << map->to[bit];
    return mapped;
}

IndexMap map_compose(const IndexMap *first, const IndexMap *second)
{
    IndexMap map = {.flip = map_index(second, first->flip)};

    for (int bit = 0; bit < MAX_BITS; bit++)
        map.to[bit] = (int8_t)(first->to[bit] == IGNORED ? IGNORED : second->to[first->to[bit]]);
    return map;
}

bool same_map(const IndexMap *a, const IndexMap *b)
{
    return a->flip == b->flip && memcmp(a->to, b->to, sizeof a->to) == 0;
}
