/* The range of an integer's lanes, for the affine analysis. */
#pragma once

#include "opt/affine.h"

/* Wide enough that arithmetic on the ranges of 64-bit integers cannot itself overflow. */
typedef struct Interval {
    __int128 low, high;
} Interval;

/* What an op gives before it wraps, from the ranges of its first and last operands. */
Interval combine_ranges(Op op, Interval a, Interval b);
/* Sets `low` and `high` to all that the type holds. A u64 from 2^63 up counts as negative. */
void set_full_range(Affine *value, Elem elem);
/* Sets the range of the instruction's value from those of its operands. */
void find_range(const Func *f, const Affine *facts, const Inst *in, Affine *value);
