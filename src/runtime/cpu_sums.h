/* A thread's own copies of the arguments that are CpuSums. */
#pragma once

#include "runtime/kernel.h"

/* How many threads should each add up their own, or 0 if atomics are quicker. */
int summing_threads(const CpuVariant *cpu, const CpuArgument *values, int64_t programs);
/* The `count` arguments, with empty sums in place of the shared ones, for the caller to free. NULL if memory has run
 * out. */
CpuArgument *open_sums(const CpuVariant *cpu, const CpuArgument *values, size_t count);
/* Adds them to the shared ones, atomically. */
void close_sums(const CpuVariant *cpu, const CpuArgument *values, const CpuArgument *own);
