#pragma once

#include <cuda_runtime.h>

void start_lookup(int *out, int index);
void start_report();
void start_waiting(volatile int *flag);

#ifdef __CUDACC__
extern __device__ int table[4];
__device__ int look_up(int index);
__device__ int from_neighbour(int value);

// Both files have a copy, and one is kept.
template <typename T> __device__ __noinline__ T twice(T value)
{
    return value + value;
}
#endif
