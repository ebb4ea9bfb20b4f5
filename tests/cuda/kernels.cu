// CUDA C++ in kernels, from grids to tensor cores.
#include "check.h"

#include <cmath>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

namespace cg = cooperative_groups;

template <typename Body> __global__ void run(Body body)
{
    body();
}

template <typename Body> void launch(dim3 grid, dim3 block, Body body, size_t shared_memory = 0)
{
    run<<<grid, block, shared_memory>>>(body);
    FINISH();
}

__device__ int thread_number()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

CASE(three_dimensional_grids)
{
    const int width = 3 * 5, height = 2 * 3, depth = 4 * 2;
    int *cells = managed<int>(width * height * depth);

    launch({3, 2, 4}, {5, 3, 2}, [=] __device__ {
        int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
        int z = blockIdx.z * blockDim.z + threadIdx.z, cell = (z * height + y) * width + x;
        cells[cell] += cell + gridDim.x * gridDim.y * gridDim.z;
    });
    for (int i = 0; i < width * height * depth; i++)
        CHECK(cells[i] == i + 24);
}

struct Mixed {
    char tag;
    double scale;
    short offsets[3];
};

__global__ void unpack(bool flag, Mixed mixed, char small, float4 wide, double *out)
{
    out[threadIdx.x] = flag + mixed.tag + mixed.scale * mixed.offsets[threadIdx.x] + small + wide.w;
}

CASE(arguments_of_every_size)
{
    double *out = managed<double>(3);

    unpack<<<1, 3>>>(true, {2, 0.5, {10, -20, 30}}, 4, make_float4(0, 0, 0, 100), out);
    FINISH();
    CHECK(out[0] == 112 && out[1] == 97 && out[2] == 122);
}

template <int TILE> __global__ void multiply(const float *a, const float *b, float *c, int n)
{
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;

    for (int k = 0; k < n; k += TILE) {
        left[y][x] = row < n && k + x < n ? a[row * n + k + x] : 0;
        right[y][x] = column < n && k + y < n ? b[(k + y) * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; i++)
            sum += left[y][i] * right[i][x];
        __syncthreads();
    }
    if (row < n && column < n)
        c[row * n + column] = sum;
}

template <typename T> void check_product(const T *a, const T *b, const float *c, int n, float start = 0)
{
    for (int i = 0; i < n * n; i++) {
        float sum = start;
        for (int k = 0; k < n; k++)
            sum += (float)a[i / n * n + k] * (float)b[k * n + i % n];
        CHECK(c[i] == sum);
    }
}

template <typename T> T *small_integers(int count, int step)
{
    T *values = managed<T>(count);
    for (int i = 0; i < count; i++)
        values[i] = (float)(i * step % 11 - 5);
    return values;
}

CASE(static_shared_memory)
{
    const int n = 40;
    float *a = small_integers<float>(n * n, 3), *b = small_integers<float>(n * n, 7), *c = managed<float>(n * n);

    multiply<16><<<dim3(3, 3), dim3(16, 16)>>>(a, b, c, n);
    FINISH();
    check_product(a, b, c, n);
}

CASE(dynamic_shared_memory_and_barriers)
{
    int *out = managed<int>(4 * 4);
    auto body = [=] __device__ {
        extern __shared__ int sums[];
        int t = threadIdx.x, *mine = out + 4 * blockIdx.x;
        sums[t] = thread_number();
        for (int step = blockDim.x / 2; __syncthreads(), step; step /= 2)
            if (t < step)
                sums[t] += sums[t + step];
        int count = __syncthreads_count(t % 3 == 0), all = __syncthreads_and(t < 255), any = __syncthreads_or(t == 255);
        if (t == 0)
            mine[0] = sums[0], mine[1] = count, mine[2] = all, mine[3] = any;
    };

    launch(4, 256, body, 256 * sizeof(int));
    for (int b = 0; b < 4; b++)
        CHECK(out[4 * b] == 65536 * b + 32640 && out[4 * b + 1] == 86 && !out[4 * b + 2] && out[4 * b + 3]);
}

struct Seen {
    int from, up, down, across, all, any;
    unsigned ballot, match, odd;
    double wide;
};

CASE(shuffles_and_votes)
{
    Seen *seen = managed<Seen>(64);

    launch(1, 64, [=] __device__ {
        int t = threadIdx.x;
        seen[t] = {__shfl_sync(~0u, t, 5, 8),      __shfl_up_sync(~0u, t, 3),   __shfl_down_sync(~0u, t, 4, 16),
                   __shfl_xor_sync(~0u, t, 9),     __all_sync(~0u, t < 40),     __any_sync(~0u, t == 40),
                   __ballot_sync(~0u, t % 4 == 0), __match_any_sync(~0u, t / 8)};
        seen[t].wide = __shfl_xor_sync(~0u, t + 0.1, 1);
        if (t % 2)
            seen[t].odd = __ballot_sync(0xaaaaaaaa, t % 32 < 8);
    });
    for (int t = 0; t < 64; t++) {
        Seen s = seen[t];
        CHECK(s.from == t / 8 * 8 + 5 && s.up == (t % 32 < 3 ? t : t - 3) && s.down == (t % 16 < 12 ? t + 4 : t));
        CHECK(s.across == (t ^ 9) && s.wide == (t ^ 1) + 0.1 && !!s.all == (t < 32) && !!s.any == (t >= 32));
        CHECK(s.ballot == 0x11111111 && s.match == 0xffu << t % 32 / 8 * 8 && s.odd == (t % 2 ? 0xaa : 0));
    }
}

struct Totals {
    int sum, least, most, bits, by_swap, histogram[8];
    unsigned wrapped;
    unsigned long long wide;
    float single;
    double twice;
};

CASE(atomics)
{
    Totals *t = managed<Totals>();

    launch(20, 100, [=] __device__ {
        __shared__ int histogram[8];
        int n = thread_number();
        if (threadIdx.x < 8)
            histogram[threadIdx.x] = 0;
        __syncthreads();
        atomicAdd(&histogram[n % 8], 1);
        atomicAdd(&t->sum, n), atomicMin(&t->least, -n), atomicMax(&t->most, n), atomicOr(&t->bits, 1 << n % 20);
        atomicInc(&t->wrapped, 6), atomicAdd(&t->wide, 1ull << 32), atomicAdd(&t->single, 0.5f),
            atomicAdd(&t->twice, 0.25);
        for (int old = 0, seen; (seen = atomicCAS(&t->by_swap, old, old + 2)) != old;)
            old = seen;
        __syncthreads();
        if (threadIdx.x < 8)
            atomicAdd(&t->histogram[threadIdx.x], histogram[threadIdx.x]);
    });
    CHECK(t->sum == 1999000 && t->least == -1999 && t->most == 1999 && t->bits == 0xfffff && t->by_swap == 4000);
    CHECK(t->wrapped == 2000 % 7 && t->wide == 2000ull << 32 && t->single == 1000 && t->twice == 500);
    CHECK(std::count(t->histogram, t->histogram + 8, 250) == 8);
}

CASE(fences_and_locks)
{
    const int blocks = 30;
    volatile int *partial = managed<int>(blocks), *guarded = managed<int>();
    int *arrived = managed<int>(), *lock = managed<int>(), *total = managed<int>();

    launch(blocks, 8, [=] __device__ {
        while (atomicCAS(lock, 0, 1))
            ;
        __threadfence();
        *guarded = *guarded + 1;
        __threadfence();
        atomicExch(lock, 0);
        if (threadIdx.x == 0) {
            partial[blockIdx.x] = blockIdx.x;
            __threadfence();
            if (atomicAdd(arrived, 1) == blocks - 1)
                for (int b = 0; b < blocks; b++)
                    *total += partial[b];
        }
    });
    CHECK(*guarded == blocks * 8 && *total == blocks * (blocks - 1) / 2);
}

CASE(half_and_bfloat16)
{
    float *out = managed<float>(64 * 4);

    launch(1, 64, [=] __device__ {
        float x = threadIdx.x * 0.37f - 9, *mine = out + 4 * threadIdx.x;
        __half2 pair = __hfma2(__floats2half2_rn(threadIdx.x, -1.5f), __float2half2_rn(2), __float2half2_rn(0.25f));
        __nv_bfloat16 brain = threadIdx.x * 1.25f;
        mine[0] = __half(threadIdx.x * 1.001f) * __half(3);
        mine[1] = __low2float(pair) + __high2float(pair);
        mine[2] = brain + __nv_bfloat16(100);
        mine[3] = __hlt(__half(x), __half(0));
    });
    for (int t = 0; t < 64; t++) {
        CHECK(out[4 * t] == (float)__half((float)__half(t * 1.001f) * 3) && out[4 * t + 1] == 2 * t - 2.5f);
        CHECK(out[4 * t + 2] == (float)__nv_bfloat16((float)__nv_bfloat16(t * 1.25f) + 100));
        CHECK(out[4 * t + 3] == (t <= 24));
    }
}

CASE(mathematics)
{
    double *out = managed<double>(32 * 4);

    launch(1, 32, [=] __device__ {
        double x = threadIdx.x * 1e5 + 0.5, *mine = out + 4 * threadIdx.x;
        mine[0] = sin(x), mine[1] = pow(x, 0.3), mine[2] = sinf(x) + logf(x), mine[3] = tanhf(x * 1e-6f) + rsqrtf(x);
    });
    for (int t = 0; t < 32; t++) {
        double x = t * 1e5 + 0.5, *found = out + 4 * t;
        CHECK(fabs(found[0] - sin(x)) < 1e-14 && fabs(found[1] - pow(x, 0.3)) < 1e-12);
        CHECK(fabs(found[2] - sin(x) - log(x)) < 1e-5 && fabs(found[3] - tanh(x * 1e-6) - 1 / sqrt(x)) < 1e-5);
    }
}

CASE(directed_rounding)
{
    double *x = managed<double>(9), third = 0x1.5555555555555p-2, above = nextafter(third, 1);

    x[0] = 3;
    launch(1, 1, [=] __device__ {
        x[1] = __ddiv_rd(1, x[0]), x[2] = __ddiv_ru(1, x[0]), x[3] = __ddiv_rd(-1, x[0]), x[4] = __ddiv_rz(-1, x[0]);
        x[5] = __dadd_ru(x[0], 1e-30), x[6] = __dmul_rz(x[0], third), x[7] = __dmul_ru(x[0], above);
        x[8] = x[0] + 1e-30;
    });
    CHECK(x[1] == third && x[2] == above && x[3] == -above && x[4] == -third);
    CHECK(x[5] == nextafter(3.0, 4) && x[6] == nextafter(1.0, 0) && x[7] == nextafter(1.0, 2) && x[8] == 3);
}

__device__ __noinline__ int fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
__device__ int negated(int n)
{
    return -n;
}
__device__ int (*operations[])(int) = {fibonacci, negated};

__device__ __noinline__ int from_next_thread(int *shared, int value)
{
    shared[threadIdx.x] = value;
    __syncthreads();
    return shared[(threadIdx.x + 1) % blockDim.x];
}

struct Shape {
    __device__ virtual int area() const
    {
        return 0;
    }
    __device__ virtual ~Shape()
    {
    }
};

struct Square : Shape {
    int side;
    __device__ explicit Square(int side) : side(side)
    {
    }
    __device__ int area() const override
    {
        return side * side;
    }
};

CASE(device_functions)
{
    int *out = managed<int>(12 * 3);

    launch(1, 12, [=] __device__ {
        __shared__ int shared[12];
        int t = threadIdx.x;
        Shape *shape = t % 2 ? new Square(t) : new Shape;
        out[3 * t] = operations[t % 2](t);
        out[3 * t + 1] = from_next_thread(shared, 7 * t);
        out[3 * t + 2] = shape->area();
        delete shape;
    });
    int even_fibonacci[] = {0, 1, 3, 8, 21, 55};
    for (int t = 0; t < 12; t++) {
        CHECK(out[3 * t] == (t % 2 ? -t : even_fibonacci[t / 2]));
        CHECK(out[3 * t + 1] == (t + 1) % 12 * 7 && out[3 * t + 2] == t % 2 * t * t);
    }
}

CASE(cooperative_groups_in_a_block)
{
    int *out = managed<int>(128 * 3);

    launch(1, 128, [=] __device__ {
        cg::thread_block block = cg::this_thread_block();
        auto warp = cg::tiled_partition<32>(block);
        auto tile = cg::tiled_partition<8>(block);
        int t = block.thread_rank();
        out[3 * t] = cg::reduce(warp, t, cg::plus<int>());
        out[3 * t + 1] = tile.shfl(t, 7) + tile.meta_group_rank();
        block.sync();
        out[3 * t + 2] = cg::labeled_partition(warp, t % 3).size();
    });
    for (int t = 0; t < 128; t++) {
        CHECK(out[3 * t] == t / 32 * 1024 + 496 && out[3 * t + 1] == (t | 7) + t / 8);
        CHECK(out[3 * t + 2] == (t % 32 % 3 == 2 ? 10 : 11));
    }
}

__global__ void rotate_between_blocks(int *values, int rounds)
{
    cg::grid_group grid = cg::this_grid();

    for (int round = 0; round < rounds; round++) {
        int value = values[(grid.thread_rank() + blockDim.x) % grid.size()];
        grid.sync();
        values[grid.thread_rank()] = value;
        grid.sync();
    }
}

CASE(cooperative_launch)
{
    int *values = managed<int>(8 * 32), rounds = 3;
    void *arguments[] = {&values, &rounds};

    for (int i = 0; i < 8 * 32; i++)
        values[i] = i;
    FAILS(cudaErrorCooperativeLaunchTooLarge,
          cudaLaunchCooperativeKernel((void *)rotate_between_blocks, 1 << 20, 32, arguments));
    OK(cudaLaunchCooperativeKernel((void *)rotate_between_blocks, 8, 32, arguments));
    FINISH();
    for (int i = 0; i < 8 * 32; i++)
        CHECK(values[i] == (i + 3 * 32) % (8 * 32));
}

template <typename T> __global__ void multiply_fragments(const T *a, const T *b, float *c, int n)
{
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, T, row_major> left;
    fragment<matrix_b, 16, 16, 16, T, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    int row = blockIdx.x * 16, column = threadIdx.y * 16;

    fill_fragment(sum, 1);
    for (int k = 0; k < n; k += 16) {
        load_matrix_sync(left, a + row * n + k, n);
        load_matrix_sync(right, b + k * n + column, n);
        mma_sync(sum, left, right, sum);
    }
    for (int i = 0; i < sum.num_elements; i++)
        sum.x[i] += 2;
    store_matrix_sync(c + row * n + column, sum, n, mem_row_major);
}

CASE(warp_matrices)
{
    const int n = 32;
    __half *a = small_integers<__half>(n * n, 3), *b = small_integers<__half>(n * n, 7);
    float *c = managed<float>(n * n);

    multiply_fragments<<<2, dim3(32, 2)>>>(a, b, c, n);
    FINISH();
    check_product(a, b, c, n, 3);
}
