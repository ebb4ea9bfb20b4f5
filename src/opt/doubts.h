/* Questions about integers that follow from the arguments and the grid alone. Each launch works out their ranges, and
 * what it finds selects the variant.
 *
 * Through `(block * SIZE + arange(SIZE)) % n`, neighbouring lanes stay neighbours only if nothing is negative, and the
 * remainder does nothing at all if the dividend is below the divisor. And `range(0, n, SIZE)` often has one round. */
#pragma once

#include "ir/ir.h"

enum { MAX_DOUBT_STEPS = 96 };

/* One instruction of those that the operands are computed by. */
typedef struct DoubtStep {
    uint8_t op, elem;
    uint8_t left, right; /* earlier steps, counted from 1 */
    bool is_doubt;       /* a signed division, or an unsigned count of rounds */
    int64_t low, high;   /* a constant's range, or in `low` the index of a Param or an axis */
} DoubtStep;

typedef struct Doubts {
    const DoubtStep *steps;
    uint32_t count;
    bool has_dot;
} Doubts;

/* Two bits for each doubt, in order. */
typedef uint32_t Verdicts;

/* These two take the front end's function, with the facts about single values filled in. */
Doubts find_doubts(const Func *f);
const Func *apply_verdicts(const Func *f, Verdicts verdicts);

/* The bits of Param i are at `values + i * stride` bytes. */
Verdicts judge_doubts(const Doubts *doubts, const void *values, size_t stride, const int64_t *grid);
