/* Element types, shapes, and maps between the lanes of two tiles.
 *
 * Every dimension is a power of two, so a lane's row-major index is its coordinates' bits laid end to end. In a 4x8
 * tile, bits 0 to 2 of the index are the column and bits 3 and 4 the row. The compiler reasons about these index bits
 * rather than about axes: a reshape changes nothing, a transpose permutes them, a broadcast adds bits that are ignored,
 * and a reduction removes some. */
#pragma once

#include "base/text.h"

/* The numbers are eft_scalar's. A pointer's target type is the front end's business: the IR sees bytes. */
typedef enum Elem {
    VOID = EFT_VOID,
    I1 = EFT_INT1,
    I8 = EFT_INT8,
    I16 = EFT_INT16,
    I32 = EFT_INT32,
    I64 = EFT_INT64,
    U8 = EFT_UINT8,
    U16 = EFT_UINT16,
    U32 = EFT_UINT32,
    U64 = EFT_UINT64,
    F8E4 = EFT_FLOAT8E4,
    F8E5 = EFT_FLOAT8E5,
    F8B15 = EFT_FLOAT8E4B15,
    F16 = EFT_FLOAT16,
    BF16 = EFT_BFLOAT16,
    F32 = EFT_FLOAT32,
    F64 = EFT_FLOAT64,
    PTR
} Elem;

typedef struct ElemInfo {
    const char *name;
    uint8_t width;    /* in bits */
    uint8_t fraction; /* a float's stored mantissa bits */
} ElemInfo;

extern const ElemInfo elem_info[];

static inline int elem_width(Elem elem)
{
    return elem_info[elem].width;
}

/* In memory, where i1 takes a byte. */
static inline int elem_size(Elem elem)
{
    return (elem_width(elem) + 7) / 8;
}

/* i1 is an unsigned integer. */
static inline bool is_integer(Elem elem)
{
    return elem >= I1 && elem <= U64;
}

static inline bool is_signed(Elem elem)
{
    return elem >= I8 && elem <= I64;
}

static inline bool is_float(Elem elem)
{
    return elem >= F8E4 && elem <= F64;
}

/* `width` is 8, 16, 32 or 64. */
static inline Elem integer_elem(int width, bool has_sign)
{
    return (Elem)((has_sign ? I8 : U8) + trailing_zeros(width / 8));
}

int exponent_bias(Elem elem);

/* A constant is its element's bits, zero-extended. */
int64_t bits_to_integer(Elem elem, uint64_t bits);
double bits_to_real(Elem elem, uint64_t bits);
/* Rounds once, to nearest even. The 8-bit floats saturate; the others overflow to infinity. */
uint64_t real_to_bits(Elem elem, double real);

enum { MAX_BITS = 20, MAX_RANK = 22 };

/* Rank 0 is a scalar. Entries past the rank are zero. */
typedef struct Shape {
    uint8_t rank;
    uint8_t bits[MAX_RANK]; /* log2 of each dimension */
    uint16_t padding;       /* the front end's note of lengths that it has rounded up; zero once it is done */
} Shape;

#define SCALAR ((Shape){0})

/* log2 of the number of lanes. */
int shape_bits(Shape shape);
bool same_shape(Shape a, Shape b);
/* The index bits that make up one axis, as a set. */
uint32_t axis_bits(Shape shape, int axis);
/* "[4, 8]" */
const char *shape_text(Job *job, Shape shape);

/* A map from the lanes of a view to the lanes of its source. Bit b of the view's index becomes bit to[b] of the
 * source's, or is IGNORED; no two go to the same place. Then the bits in `flip` are inverted, which reverses an axis
 * or, for a bit that nothing maps to, picks the upper half. Entries past the view's bits are IGNORED. */
typedef struct IndexMap {
    int8_t to[MAX_BITS];
    uint32_t flip;
} IndexMap;

enum { IGNORED = -1 };

/* map_identity(0) ignores every bit, and so spreads one lane over any shape. */
IndexMap map_identity(int bits);
/* Ignores `bits`, and closes the gaps that they leave. */
IndexMap map_removing(uint32_t bits);
uint32_t map_index(const IndexMap *map, uint32_t index);
/* Applies `first`, then `second`. */
IndexMap map_compose(const IndexMap *first, const IndexMap *second);
bool same_map(const IndexMap *a, const IndexMap *b);
