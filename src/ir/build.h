/* Building IR. Pure instructions are folded, then matched against visible earlier ones, and only then appended, so a
 * builder may return a constant or an old value. Callers check the user's types; the builder only expects them. */
#pragma once

#include "ir/ir.h"

Func *ir_function(Job *job, const char *name);
/* Adds a parameter and returns its value. All come before the first region. */
Ref ir_param(Func *f, Param param);

/* Any instruction that is not part of a region's frame, a REDUCE, a SCAN or an ASM. Its operands are copied. */
Ref ir_build(Func *f, Inst in);

Ref ir_const(Func *f, Elem elem, Shape shape, uint64_t bits);
/* A number in the type and shape of `like`. */
Ref ir_integer_like(Func *f, Ref like, int64_t value);
Ref ir_real_like(Func *f, Ref like, double value);
Ref ir_iota(Func *f, Shape shape);
/* PROGRAM_ID or PROGRAM_COUNT. */
Ref ir_grid(Func *f, Op op, int axis);

Ref ir_unary(Func *f, Op op, Ref x);
Ref ir_binary(Func *f, Op op, Ref a, Ref b);
/* With a constant on the right. */
Ref ir_with(Func *f, Op op, Ref x, int64_t constant);
Ref ir_not(Func *f, Ref x);
Ref ir_fma(Func *f, Ref a, Ref b, Ref c);
Ref ir_select(Func *f, Ref condition, Ref if_true, Ref if_false);
Ref ir_cast(Func *f, Ref x, Elem elem);
Ref ir_bitcast(Func *f, Ref x, Elem elem);
/* A negative scale subtracts, in 64 bits. */
Ref ir_offset(Func *f, Ref pointer, Ref integer, int64_t scale);
Ref ir_multiple_of(Func *f, Ref scalar, int log2);

Ref ir_view(Func *f, Ref x, Shape shape, IndexMap map);
/* By NumPy's rule: axes are matched from the last, and those of size 1 repeat. */
Ref ir_broadcast(Func *f, Ref x, Shape shape);
Ref ir_reshape(Func *f, Ref x, Shape shape);
/* Axis i of the result is axis order[i] of x. */
Ref ir_permute(Func *f, Ref x, const int *order);

/* REDUCE or SCAN of `count` tiles, into `results` of `shape`. */
void ir_fold(Func *f, Op op, const Ref *tiles, uint32_t count, Fold fold, Shape shape, Ref *results);
void ir_assembly(Func *f, Assembly assembly, Shape shape, const Ref *args, uint32_t count, const Elem *elems,
                 Ref *results);
/* Builds what `scalar`, a function of scalars, gives for each lane of `args`, without branches. If it does more than
 * compute, this gives the instruction of `scalar` that is in the way, and otherwise 0. */
Ref ir_flatten(Func *f, const Func *scalar, Shape shape, const Ref *args, Ref *results);
Ref ir_gather(Func *f, Ref tile, Ref lanes);
Ref ir_histogram(Func *f, Ref tile, Shape bins);
Ref ir_dot(Func *f, Ref a, Ref b, Ref c, Precision precision);

/* The result has the type of `other`. */
Ref ir_load(Func *f, Ref pointer, Ref mask, Ref other, Access access);
void ir_store(Func *f, Ref pointer, Ref mask, Ref value, Access access);
/* `expected` is 0 except for a compare-and-swap. */
Ref ir_atomic(Func *f, Ref pointer, Ref mask, Ref value, Ref expected, Access access);

Ref ir_open_block(Func *f);
/* Every IF gets an ELSE. */
Ref ir_open_if(Func *f, Ref condition);
void ir_else(Func *f, Ref region);
Ref ir_open_for(Func *f, Ref count, const Ref *first, uint32_t slots);
Ref ir_open_loop(Func *f, const Ref *first, uint32_t slots);
/* LEAVE or REPEAT. Nothing more may be built in the arm. */
Ref ir_jump(Func *f, Op op, Ref region, const Ref *values, uint32_t count);
/* For jumps whose values are settled only when the last arm is: each must have been visible at the jump. */
void ir_set_jump_values(Func *f, Ref jump, const Ref *values, uint32_t count);
/* Ends the innermost region and writes what its slots then hold to `results`. The slots of a BLOCK or IF are those of
 * the jumps that leave it: none if none does. A BLOCK that is left only at its end dissolves into the code around it.
 */
void ir_close(Func *f, Ref region, Ref *results);

/* Ends an IF that has no slots and nothing to do otherwise. */
void ir_close_without_else(Func *f, Ref region);

/* How many rounds Python's range(start, stop, step) makes, for any sign of step; none if step is 0. The operands are
 * scalars of one integer type of 32 or 64 bits, and the result is the unsigned type of that width. */
Ref ir_range_count(Func *f, Ref start, Ref stop, Ref step);
