/* How a value changes from lane to lane.
 *
 * Each index bit (see ir/type.h) has a step: what is added to the value when that bit goes from 0 to 1. Take
 *
 *     x + (pid * 4 + arange(4))[:, None] * stride + arange(8)[None, :]          x points to f32
 *
 * Bits 0 to 2 have the FIXED steps 4, 8 and 16, in bytes, so rows are contiguous. Bits 3 and 4 have UNIFORM steps:
 * unknown until run time, but the same throughout the tile, so the tile is affine and its extremes are at its corners.
 * Had the rows been loaded from memory, bits 3 and 4 would be VARYING and the rows would still be contiguous. A FIXED
 * step of 0 says that the value, of whatever type, does not depend on the bit.
 *
 * Zero steps, divisibility and ranges are exact. Other steps hold modulo the type's width, and through the widening of
 * a signed 32-bit offset they assume that it does not wrap within the tile, which only addresses may rely on. */
#pragma once

#include "ir/ir.h"

typedef enum StepKind { FIXED, UNIFORM, VARYING } StepKind;

typedef struct Step {
    int64_t size;  /* if FIXED */
    uint8_t kind;  /* a StepKind */
    uint8_t zeros; /* whatever its kind, the step is divisible by 2^zeros */
} Step;

/* In place of the Param that a pointer came from: it was loaded, cast from an integer, or chosen among several. */
enum { NO_PARAM = -1 };

typedef struct Affine {
    const Step *steps; /* one for each index bit */
    uint8_t zeros;     /* lane 0 is divisible by 2^zeros */
    int64_t low, high; /* every lane of an integer is in this range; all of int64 where nothing is known */
    int param;
} Affine;

/* Indexed by Ref. Follows values round loops. */
const Affine *analyze(const Func *f);

/* The index bits whose steps are FIXED at 0. */
uint32_t constant_bits(const Func *f, const Affine *facts, Ref ref);

/* The lanes that differ only in bits[0] to bits[length - 1] hold consecutive values, in the order of those bits. */
typedef struct Run {
    uint8_t bits[MAX_BITS];
    int length;
} Run;

/* Appends those of `bits` that it lacks, lowest first, until it has `limit`. */
void extend_run(Run *run, uint32_t bits, int limit);

/* Up to the first of its bits that is not among `bits`. */
Run leading_in(const Run *run, uint32_t bits);
/* The lowest bits of an axis, for as long as the run starts with them in their own order. */
uint32_t leading_along(const Run *run, uint32_t axis);

static inline uint32_t run_bits(const Run *run)
{
    uint32_t bits = 0;

    for (int i = 0; i < run->length; i++)
        bits |= 1U << run->bits[i];
    return bits;
}

/* The index of the nth lane along a run. */
static inline uint32_t run_index(const Run *run, uint32_t n)
{
    uint32_t index = 0;

    FOR_EACH_BIT (i, n)
        index |= 1U << run->bits[i];
    return index;
}

/* The longest run that rises by `unit`: for a pointer, the size of what is accessed. */
Run find_run(const Func *f, const Affine *facts, Ref ref, int64_t unit);
/* The start of an access's run that one instruction can move: aligned, under one mask, and within `available`. */
Run find_vector(const Func *f, const Affine *facts, Ref access, uint32_t available, int most_bytes);
/* log2 of a divisor of every lane whose index has none of `bits`: for the bits of a run, the alignment of its start. */
int zeros_at_start(const Func *f, const Affine *facts, Ref ref, uint32_t bits);

/* Whether two pointers, one of them written through, may reach the same byte. */
bool may_alias(const Func *f, const Affine *facts, Ref a, Ref b);
/* Whether no store or atomic of any program can reach what the pointer does. */
bool is_never_written(const Func *f, const Affine *facts, Ref pointer);
