/* The range of an integer's lanes, for the affine analysis. */
#pragma once

#include "opt/affine.h"

/* Sets `low` and `high` to all that the type holds. A u64 from 2^63 up counts as negative. */
void set_full_range(Affine *value, Elem elem);
/* Sets the range of the instruction's value from those of its operands. */
void find_range(const Func *f, const Affine *facts, const Inst *in, Affine *value);
