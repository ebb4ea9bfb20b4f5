#include "project.h"

#include <cstdio>

__device__ int table[4] = {10, 20, 30, 40};
static __device__ int calls = 100;
static __device__ __noinline__ int adjust(int value)
{
    return value + 1;
}

__device__ int look_up(int index)
{
    atomicAdd(&calls, 1);
    return adjust(twice(table[index])); // out of the table
}

__device__ int from_neighbour(int value)
{
    return __shfl_xor_sync(3, value, 1);
}

static __global__ void report()
{
    printf("tables: %d calls\n", calls);
}

void start_report()
{
    report<<<1, 1>>>();
}
