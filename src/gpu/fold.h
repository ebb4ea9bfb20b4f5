/* Reductions and scans. */
#pragma once

#include "gpu/kernel.h"

/* Takes the operands of a REDUCE or SCAN, in one layout, and returns its results. */
Tile *distribute_fold(Kernel *k, const Inst *fold, const Tile *operands);
