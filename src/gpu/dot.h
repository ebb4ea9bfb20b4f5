/* Matrix products. */
#pragma once

#include "gpu/kernel.h"

Layout accumulator_layout(const Kernel *k, Ref dot);
/* The two inputs may be in any layout, and the accumulator is in its own. */
Tile distribute_dot(Kernel *k, Ref dot, const Tile *operands);
