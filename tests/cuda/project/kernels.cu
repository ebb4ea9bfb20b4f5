#include "project.h"

#include <cassert>
#include <cstdio>

// The same private names as in tables.cu.
static __device__ int calls;
static __device__ __noinline__ int adjust(int value)
{
    return value + 1000;
}

__global__ void lookup(int *out, int index)
{
    out[threadIdx.x] = from_neighbour(adjust(look_up(index + threadIdx.x)) + twice(table[0]));
    if (atomicAdd(&calls, 1) == 1)
        printf("kernels: %d calls\n", 2);
}

__global__ void wait_for_host(volatile int *flag)
{
    // It gives up after many seconds, so that a failing test ends.
    for (long long start = clock64(); !*flag && clock64() - start < 30'000'000'000;)
        ;
    assert(*flag);
}

void start_lookup(int *out, int index)
{
    lookup<<<1, 2>>>(out, index);
}
void start_waiting(volatile int *flag)
{
    wait_for_host<<<1, 1>>>(flag);
}
