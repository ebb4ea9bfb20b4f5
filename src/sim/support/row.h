/* Questions about a value that is `first + x * stride` in n bits, over the threads x = 0 to `last` of a row. */

static inline s128 widened(u64 a, u32 n, int is_signed)
{
    return is_signed ? (s128)extend(a, n, 1) : (s128)a;
}

static inline s128 at_last(u64 first, s64 stride, u32 last, u32 n, int is_signed)
{
    return widened(first, n, is_signed) + (s128)stride * last;
}

static inline int never_wraps(u64 first, s64 stride, u32 last, u32 n, int is_signed)
{
    s128 end = at_last(first, stride, last, n, is_signed);
    return end == widened((u64)end & ones(n), n, is_signed);
}

/* The bits that may differ between threads. */
static inline u64 varying_bits(u64 first, s64 stride, u32 last, u32 n)
{
    if (!never_wraps(first, stride, last, n, 0))
        return ones(n);
    return ones(bit_width(first ^ (first + (u64)stride * last))) & ((u64)stride | -(u64)stride);
}

/* Whether every thread finds a < b alike, if `less`, and a > b alike, if `greater`. */
static inline int compare_alike(u64 a, s64 a_stride, u64 b, s64 b_stride, u32 last, u32 n, int is_signed, int less,
                                int greater)
{
    s128 start = widened(a, n, is_signed) - widened(b, n, is_signed);
    s128 end = at_last(a, a_stride, last, n, is_signed) - at_last(b, b_stride, last, n, is_signed);

    return never_wraps(a, a_stride, last, n, is_signed) && never_wraps(b, b_stride, last, n, is_signed) &&
           (!less || (start < 0) == (end < 0)) && (!greater || (start > 0) == (end > 0));
}

/* The first thread's bytes, if every thread's access is aligned and within one allocation; otherwise NULL. */
static inline u8 *row_at(Block *b, u32 site, u64 address, s64 stride, u32 last, u32 window, u32 shift)
{
    const Window *w = &b->windows[window];
    u8 *bytes = global_at(b, 0, site, address, window, shift);
    u64 start = address - w->start, end = start + (u64)stride * last;

    if (stride != (s32)stride || stride & ones(shift))
        return 0;
    return UNITS(start, shift) < w->count && UNITS(end, shift) < w->count ? bytes : 0;
}
