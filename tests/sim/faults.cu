// Kernels that go wrong. The line to blame ends in a comment with the kernel's name.
#include <assert.h>

#define KERNEL extern "C" __global__ void

KERNEL past_the_end(int *out)
{
    out[blockIdx.x * blockDim.x + threadIdx.x + 1] = 1; // past_the_end
}

KERNEL in_a_header(int *out)
{
    atomicAdd(out - 1 - threadIdx.x, 1); // in_a_header
}

KERNEL shared_overrun(int *out)
{
    __shared__ int cells[64];
    cells[threadIdx.x + 1] = 1; // shared_overrun
    __syncthreads();
    out[threadIdx.x] = cells[threadIdx.x];
}

KERNEL local_overrun(int *out)
{
    int cells[8] = {};
    cells[out[0]] = 1;
    out[1] = cells[out[2] + threadIdx.x]; // local_overrun
}

KERNEL misaligned_vector(int *out)
{
    *(int4 *)(out + 2) = make_int4(1, 2, 3, 4); // misaligned_vector
}

KERNEL failed_assert(int *out)
{
    assert(blockIdx.x == 0 || threadIdx.x != 37); // failed_assert
}

KERNEL trap(int *out)
{
    if (threadIdx.x == 3)
        __trap(); // trap
}

KERNEL divergent_barrier(int *out)
{
    if (threadIdx.x < 5) {
        out[0] = 1;
        __syncthreads(); // divergent_barrier
    }
    out[1] = 2;
    __syncthreads();
    out[2] = 3;
}

KERNEL missing_lanes(int *out)
{
    if (threadIdx.x >= 16)
        out[0] = __shfl_sync(~0u, threadIdx.x, 0); // missing_lanes
    __syncthreads();
}

KERNEL endless_wait(volatile int *out)
{
    while (out[0] == 0) // endless_wait
        continue;
}

__device__ __noinline__ int deeper(volatile int *out, int depth)
{
    return *out ? 0 : deeper(out, depth + 1) * depth + *out; // endless_recursion
}

KERNEL endless_recursion(int *out)
{
    out[1] = deeper(out, 0);
}

KERNEL use_after_free(int *out)
{
    volatile int *cell = (int *)malloc(4);
    *cell = 1;
    free((void *)cell);
    out[0] = *cell; // use_after_free
}

KERNEL wild_call(int *out)
{
    (*(void (**)(int))out)(1); // wild_call
}

// The blocks that wait must not keep the launch from ending.
KERNEL awaited_block(volatile int *out)
{
    while (blockIdx.x == 0 && out[0] == 0)
        continue;
    out[-1] = 1; // awaited_block
}
