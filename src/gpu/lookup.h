/* Ops whose lanes index a tile by value, and which therefore keep it in shared memory. */
#pragma once

#include "gpu/kernel.h"

Tile distribute_gather(Kernel *k, const Tile *operands);
Tile distribute_histogram(Kernel *k, const Tile *values, const Layout *bins);
