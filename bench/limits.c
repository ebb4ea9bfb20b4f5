/* Prints what all the processors together can do at best: the bytes a second of adding two large arrays, with ordinary
 * stores and with those that bypass the cache, and the operations a second of fp32 FMA. Built with OpenMP for the host.
 */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __AVX512F__
enum { LANES = 16, SUMS = 16 };
#elif defined __AVX__
enum { LANES = 8, SUMS = 12 };
#else
enum { LANES = 4, SUMS = 16 };
#endif
enum { VECTORS = (1 << 24) / LANES, STEPS = 1 << 20, TRIES = 30 };

typedef float Vector __attribute__((vector_size(4 * LANES)));

static Vector *x, *y, *out;

static double add(void)
{
#pragma omp parallel for
    for (int i = 0; i < VECTORS; i++)
        out[i] = x[i] + y[i];
    return 3.0 * VECTORS * sizeof(Vector);
}

static double add_past_the_cache(void)
{
#ifdef __AVX__
#pragma omp parallel for
    for (int i = 0; i < VECTORS; i++)
        __asm__ volatile("vmovntps %1, %0" : "=m"(out[i]) : "v"(x[i] + y[i]));
    return 3.0 * VECTORS * sizeof(Vector);
#else
    return add();
#endif
}

static double multiply_add(void)
{
#pragma omp parallel
    {
        Vector sums[SUMS], factor = x[0];
        memcpy(sums, y, sizeof sums);
        for (int step = 0; step < STEPS; step++)
#pragma GCC unroll 16
            for (int i = 0; i < SUMS; i++)
                sums[i] = sums[i] * factor + factor;
        memcpy(&out[(size_t)omp_get_thread_num() * SUMS], sums, sizeof sums);
    }
    return 2.0 * LANES * SUMS * STEPS * omp_get_max_threads();
}

static double best_rate(double (*work)(void))
{
    double best = 0;

    for (int i = 0; i < TRIES; i++) {
        double start = omp_get_wtime(), done = work();
        best = fmax(best, done / (omp_get_wtime() - start));
    }
    return best;
}

int main(void)
{
    size_t size = 3 * sizeof(Vector) * VECTORS;

    if (!(x = aligned_alloc(sizeof(Vector), size)))
        return EXIT_FAILURE;
    memset(x, 0x3e, size);
    y = x + VECTORS;
    out = y + VECTORS;
    printf("%g %g %g\n", best_rate(add), best_rate(add_past_the_cache), best_rate(multiply_add));
    return EXIT_SUCCESS;
}
