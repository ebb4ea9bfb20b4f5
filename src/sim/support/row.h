/* Questions about a value that is `first + x * stride` in n bits, over the threads x = 0 to `last` of a row. */

static inline s128 widened(u64 a, u32 n, int is_signed)
{
    return !is_signed ? (s128)a : n == 32 ? (s32)a : (s64)a;
}

static inline int never_wraps(u64 first, s64 stride, u32 last, u32 n, int is_signed)
{
    u64 from_least = first ^ (u64)is_signed << (n - 1);
    return stride < 0 ? from_least >= (u64)-stride * last : ones(n) - from_least >= (u64)stride * last;
}

/* The bits that may differ between threads. */
static inline u64 varying_bits(u64 first, s64 stride, u32 last, u32 n)
{
    if (!never_wraps(first, stride, last, n, 0))
        return ones(n);
    return ones(bit_width(first ^ (first + (u64)stride * last))) & ((u64)stride | -(u64)stride);
}

/* The last thread up to which the value is negative for all or for none. */
static inline u32 last_alike(s128 first, s64 stride, u32 last)
{
    if ((first < 0) == (first + stride * last < 0))
        return last;
    return (u32)(stride > 0 ? ~(s64)first / stride : (s64)first / -stride);
}

/* The first thread's bytes, if each thread's accesses, up to `extent` further on, are aligned and valid; else NULL. */
static inline u8 *global_row(Block *b, u32 site, u64 address, u64 extent, s64 stride, u32 last, u32 window, u32 shift)
{
    const Window *w = &b->windows[window];
    u8 *bytes = global_at(b, 0, site, address, window, shift);
    u64 low = address - w->start + (stride < 0 ? stride * last : 0);
    u64 high = address - w->start + extent + (stride < 0 ? 0 : stride * last);

    return UNITS(low, shift) < w->count && UNITS(high, shift) < w->count ? bytes : 0;
}

static inline u8 *shared_row(Block *b, u32 address, u64 extent, s64 stride, u32 last, u32 shift)
{
    u64 low = (u64)address + (stride < 0 ? stride * last : 0),
        high = address + extent + (stride < 0 ? 0 : stride * last);

    return UNITS(low, shift) < b->shared_size >> shift && high >> shift < b->shared_size >> shift ? b->shared + address
                                                                                                  : 0;
}

/* Whether a saved register is as affine as was guessed. */
#define IS_AFFINE(type, ...) \
    static inline int is_affine_##type(const type *column, type stride, u32 last) \
    { \
        typedef type Lanes __attribute__((vector_size(32), aligned(sizeof(type)))); \
        typedef u64 Words __attribute__((vector_size(32))); \
        const u32 width = sizeof(Lanes) / sizeof(type); \
        Lanes expected = column[0] + (Lanes){__VA_ARGS__} * stride; \
        Words strays = {0}; \
        u32 x = 0; \
        for (; x + width <= last + 1; x += width, expected += width * stride) \
            strays |= (Words)(*(const Lanes *)(column + x) ^ expected); \
        while (x <= last && column[x] == column[0] + x * stride) \
            x++; \
        return x > last && !(strays[0] | strays[1] | strays[2] | strays[3]); \
    }
IS_AFFINE(u32, 0, 1, 2, 3, 4, 5, 6, 7)
IS_AFFINE(u64, 0, 1, 2, 3)

/* Runs threads from `first`, at most up to `first + last`. Returns how many it ran, or minus how many it leaves to the
 * ordinary path. */
typedef s32 Span(Block *, u8 *columns, u32 *points, u32 first, u32 last);

static inline __attribute__((always_inline)) void run_rows(Block *b, u32 first, u32 end, Span *span, Region *ordinary)
{
    while (first < end) {
        u32 in_row = least(end - first, b->ntid[0] - b->threads[first].tid[0]);
        s32 count =
            b->ntid[0] < 4 ? -(s32)(end - first) : span(b, b->threads->frame, b->points + first, first, in_row - 1);

        if (count < 0)
            ordinary(b, first, first - count);
        first += count < 0 ? -count : count;
    }
}
