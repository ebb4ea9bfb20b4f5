// Kernels whose PTX tests the sim. Each takes an input, an output and a count; tests/sim_cases.py says what they give.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

namespace cg = cooperative_groups;
using namespace nvcuda;

#define KERNEL extern "C" __global__ void
#define INDEX (int)(blockIdx.x * blockDim.x + threadIdx.x)

KERNEL ieee(const float *in, float *out, int n)
{
    if (INDEX < n)
        out[INDEX] = sqrtf(fabsf(in[INDEX])) / (in[n - 1 - INDEX] + 3.0f) - (float)(1.0 / in[INDEX]);
}

KERNEL library_maths(const float *in, float *out, int n)
{
    float x = in[INDEX];
    float results[] = {expf(x), logf(fabsf(x)), sinf(1e5f * x), powf(fabsf(x), x), tanhf(x), (float)cos(1e9 * x)};
    for (int i = 0; i < 6; i++)
        out[i * n + INDEX] = results[i];
}

KERNEL halves(const __half2 *in, __half2 *out, int n)
{
    __half2 x = in[INDEX], y = in[n - 1 - INDEX];
    out[INDEX] = __hmax2(__hmul2_rn(x, y), __hadd2_rn(x, __lowhigh2highlow(y)));
}

KERNEL tree_sum(const int *in, int *out, int n)
{
    extern __shared__ int sums[];
    sums[threadIdx.x] = INDEX < n ? in[INDEX] : 0;
    for (unsigned step = blockDim.x / 2; step; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step)
            sums[threadIdx.x] += sums[threadIdx.x + step];
    }
    if (threadIdx.x == 0)
        atomicAdd(out, sums[0]);
}

KERNEL warp_synchronous_sum(const int *in, int *out, int)
{
    __shared__ volatile int sums[64];
    int t = threadIdx.x;
    sums[t] = in[INDEX];
    __syncthreads();
    if (t < 32)
        for (int step = 32; step; step /= 2)
            sums[t] = sums[t] + sums[t + step];
    if (t == 0)
        out[blockIdx.x] = sums[0];
}

KERNEL transpose(const int *in, int *out, int n)
{
    __shared__ int tile[16][17];
    int x = blockIdx.x * 16, y = blockIdx.y * 16;
    if (x + threadIdx.x < n && y + threadIdx.y < n)
        tile[threadIdx.y][threadIdx.x] = in[(y + threadIdx.y) * n + x + threadIdx.x];
    __syncthreads();
    if (y + threadIdx.x < n && x + threadIdx.y < n)
        out[(x + threadIdx.y) * n + y + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

KERNEL barrier_votes(const int *in, int *out, int n)
{
    if (INDEX >= n)
        return;
    int count = __syncthreads_count(in[INDEX] & 1);
    out[INDEX] = 4 * count + 2 * !!__syncthreads_and(in[INDEX] > -990) + !!__syncthreads_or(in[INDEX] > 990);
}

// Each block waits for the one before it, as in a scan with decoupled look-back.
KERNEL chained_sum(const int *in, int *out, int)
{
    volatile int *sums = out, *is_ready = out + gridDim.x;
    int value = __reduce_add_sync(~0u, in[INDEX]);
    if (threadIdx.x == 31) {
        while (blockIdx.x && !is_ready[blockIdx.x - 1])
            __nanosleep(20);
        __threadfence();
        sums[blockIdx.x] = value + (blockIdx.x ? sums[blockIdx.x - 1] : 0);
        __threadfence();
        is_ready[blockIdx.x] = 1;
    }
}

KERNEL locked_sum(const int *in, int *out, int)
{
    while (atomicCAS(out + 1, 0, 1))
        continue;
    __threadfence();
    *(volatile int *)out = *(volatile int *)out + in[INDEX];
    __threadfence();
    atomicExch(out + 1, 0);
}

KERNEL grid_reverse(int *in, int *out, int n)
{
    out[n + INDEX] = in[INDEX] + 1;
    cg::this_grid().sync();
    out[INDEX] = out[2 * n - 1 - INDEX];
}

KERNEL groups(const int *in, int *out, int)
{
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    int sum = in[INDEX];
    for (int step = 1; step < 8; step *= 2) {
        int before = tile.shfl_up(sum, step);
        sum += tile.thread_rank() >= step ? before : 0;
    }
    unsigned odd = __ballot_sync(~0u, in[INDEX] & 1);
    // The two sides of a branch shuffle among themselves.
    if (in[INDEX] & 1)
        sum += __shfl_sync(odd, in[INDEX], __ffs(odd) - 1);
    else
        sum -= __shfl_sync(~odd, in[INDEX], 31 - __clz(~odd));
    out[INDEX] = sum;
}

struct Pair {
    int count;
    double total;
    char tag[3];
};

__device__ __noinline__ Pair fibonacci(Pair p, int n)
{
    if (n < 2)
        return {p.count + 1, p.total + n, {p.tag[1], p.tag[2], p.tag[0]}};
    return fibonacci(fibonacci(p, n - 1), n - 2);
}

__device__ __noinline__ int neighbour(int *shared, int value)
{
    shared[threadIdx.x] = value;
    __syncthreads();
    value = shared[threadIdx.x ^ 33];
    __syncthreads();
    return value;
}

KERNEL calls(const int *in, int *out, int)
{
    __shared__ int shared[64];
    Pair p = fibonacci({0, 0.0, {1, 2, 3}}, in[INDEX] & 7);
    out[INDEX] = neighbour(shared, 1000 * p.count + 10 * (int)p.total + p.tag[0]);
}

struct Shape {
    __device__ virtual int area(int side) const = 0;
};
struct Square : Shape {
    __device__ int area(int side) const override
    {
        return side * side;
    }
};
struct Strip : Shape {
    int width;
    __device__ Strip(int w) : width(w)
    {
    }
    __device__ int area(int side) const override
    {
        return side * width;
    }
};

__device__ __noinline__ Shape *make_shape(int kind)
{
    return kind & 1 ? (Shape *)new Square : new Strip(kind);
}

KERNEL virtual_calls(const int *in, int *out, int)
{
    Shape *shape = make_shape(in[INDEX]);
    out[INDEX] = shape->area(INDEX);
    free(shape);
}

__constant__ short primes[8] = {2, 3, 5, 7, 11};
__device__ int squares[4] = {0, 1, 4, 9};
__device__ struct {
    char tag;
    int *rest;
} link = {'x', squares + 1};

__device__ __noinline__ int first_of(const int *pointer)
{
    return *pointer;
}

KERNEL spaces(const int *in, int *out, int)
{
    __shared__ int shared[64];
    int local[8], x = in[INDEX];
    for (int i = 0; i < 8; i++)
        local[(i + x) & 7] = i;
    shared[threadIdx.x] = 100 * x;
    out[INDEX] = primes[x & 7] + link.rest[x & 1] + link.tag + first_of(local + 3) + first_of(shared + threadIdx.x) +
                 first_of(in + INDEX);
}

KERNEL pipelined(const int *in, int *out, int n)
{
    __shared__ int stages[2][64];
    int sum = 0;
    for (int step = 0; step <= n; step++) {
        if (step < n)
            __pipeline_memcpy_async(&stages[step & 1][threadIdx.x], &in[64 * step + threadIdx.x], 4);
        __pipeline_commit();
        __pipeline_wait_prior(1);
        __syncthreads();
        sum += step ? stages[~step & 1][63 - threadIdx.x] : 0;
        __syncthreads();
    }
    out[threadIdx.x] = sum;
}

// out = a b + 1, with a and b both stored at `in` in rows of 32.
template <int M, int N, int K, typename Stored, typename Element, typename Sum, typename LayoutA, typename LayoutB>
__device__ void tile_product(const float *in, float *out, wmma::layout_t layout)
{
    __shared__ __align__(32) Stored operand[32 * 32];
    __shared__ __align__(32) Sum result[32 * 32];
    wmma::fragment<wmma::matrix_a, M, N, K, Element, LayoutA> a;
    wmma::fragment<wmma::matrix_b, M, N, K, Element, LayoutB> b;
    wmma::fragment<wmma::accumulator, M, N, K, Sum> c;

    for (int i = threadIdx.x; i < 32 * 32; i += 32) {
        operand[i] = (Stored)in[i];
        result[i] = (Sum)0.0f;
    }
    __syncwarp();
    wmma::load_matrix_sync(a, operand, 32);
    wmma::load_matrix_sync(b, operand, 32);
    wmma::load_matrix_sync(c, result, 32, layout);
    wmma::mma_sync(c, a, b, c);
    for (int i = 0; i < c.num_elements; i++)
        c.x[i] = c.x[i] + (Sum)1.0f;
    wmma::store_matrix_sync(result, c, 32, layout);
    __syncwarp();
    for (int i = threadIdx.x; i < 32 * 32; i += 32)
        out[i] = (float)result[i];
}

KERNEL tile_products(const float *in, float *out, int)
{
    using row = wmma::row_major;
    using col = wmma::col_major;
    tile_product<16, 16, 16, half, half, float, row, col>(in, out, wmma::mem_row_major);
    tile_product<32, 8, 16, half, half, half, col, row>(in, out + 1024, wmma::mem_col_major);
    tile_product<8, 32, 16, __nv_bfloat16, __nv_bfloat16, float, row, row>(in, out + 2048, wmma::mem_row_major);
    tile_product<16, 16, 8, float, wmma::precision::tf32, float, col, col>(in, out + 3072, wmma::mem_row_major);
    tile_product<16, 16, 16, signed char, signed char, int, row, col>(in, out + 4096, wmma::mem_col_major);
    tile_product<8, 8, 4, double, double, double, row, col>(in, out + 5120, wmma::mem_row_major);
}
