/* Code that is not ours: the driver's printf and assert, and the user's inline PTX. */
#pragma once

#include "gpu/kernel.h"

void distribute_print(Kernel *k, const Inst *in, const Tile *operands, const Layout *layout);
void distribute_assert(Kernel *k, const Inst *in, const Tile *condition);
Tile *distribute_assembly(Kernel *k, Ref ref, const Tile *operands, const Layout *layout);
