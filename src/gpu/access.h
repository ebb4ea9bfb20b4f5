/* Global memory. */
#pragma once

#include "gpu/kernel.h"

/* A LOAD, STORE or ATOMIC whose operands are in one layout. A store's result has no values. */
Tile distribute_access(Kernel *k, Ref access, const Tile *operands);
