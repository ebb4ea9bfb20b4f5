/* Estimates of where a kernel's time and registers go. */
#pragma once

#include "ir/ir.h"

/* For each instruction, how many loops are around it. */
const uint8_t *loop_depths(const Func *f);
/* For each instruction, whether it is in as many loops as any access to a tile. */
const bool *find_busiest(const Func *f);
/* The most bytes that tiles of data, rather than of indices, hold at once. */
size_t peak_bytes(const Func *f);
/* Whether all programs take the same branches and make the same rounds, and none waits for another. */
bool has_even_work(const Func *f);
