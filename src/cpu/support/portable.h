/* Helpers in plain C and vector extensions, for any processor. See library.c for how this file is read. */

/* The object at any address, aligned or not. */
#define AT(type, address) (((struct __attribute__((packed, may_alias)) { type value; } *)(address))->value)

#define BITCAST(to, from, x) \
    (((union { \
         from in; \
         to out; \
     }){x}) \
         .out)

/* Subtracting zero, unlike adding it, leaves -0 as it is. */
#define SPLAT(type, x) ((type)(x) - (v##type){0})

#define SPLAT_64(type, x) ((v##type){(type)(x) - (h##type){0}, (type)(x) - (h##type){0}})

#define BITCAST_64(type, x) ((v##type){(h##type)(x).low, (h##type)(x).high})

/* Half by half, since GCC may copy a whole pair in small pieces. */
#define READ_64(type, address) \
    { \
        AT(h##type, address), AT(h##type, (u64)(address) + 4 * LANES) \
    }

#define LANE_64(type, x, lane) (((type *)&(x))[lane])

/* These two are for 32-bit elements. */
#define HALF(type, x, which) \
    (((union { \
         v##type whole; \
         h##type halves[2]; \
     }){x}) \
         .halves[which])

#define JOIN(type, low, high) ((v##type)join_halves((hi32)(low), (hi32)(high)))

INLINE vi32 join_halves(hi32 low, hi32 high)
{
    return (vi32){low[0], low[1], high[0], high[1]};
}

#ifdef __clang__
#define SHUFFLE(indices, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(indices, a, b, ...) __builtin_shuffle(a, b, (indices){__VA_ARGS__})
#endif

#define SHUFFLE_64(a, b, ...) SHUFFLE(hi64, a, b, __VA_ARGS__)

#define PUT_FIRST(count, to, vector) \
    ({ \
        __auto_type first_ = vector; \
        __builtin_memcpy(to, &first_, (count) * sizeof first_ / LANES); \
    })

#define BY_LANE(type, expression) \
    ({ \
        type lanes_[LANES]; \
        for (int lane = 0; lane < LANES; lane++) \
            lanes_[lane] = expression; \
        AT(v##type, lanes_); \
    })

#define FOR_LANES(mask) \
    for (u32 lanes_ = mask_bits(mask), lane; lanes_ && (lane = __builtin_ctz(lanes_), 1); lanes_ &= lanes_ - 1)

INLINE u32 mask_bits(vmask mask)
{
    return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
}

INLINE vmask mask_of_bits(u32 bits)
{
    return ((vu32){1, 2, 4, 8} & bits) != 0;
}

INLINE vmask mask_of_flag(u8 flag)
{
    return SPLAT(i32, -flag);
}

#define COMPARE_32(type, a, relation, b) ((vmask)(a relation b))

/* Helpers for 64-bit elements work on one half, and so do their masks. */
#define COMPARE_64(type, a, relation, b) ((hi64)(a relation b))

#define half_mask(mask, which) __builtin_convertvector(HALF(i32, mask, which), hi64)

INLINE vmask join_masks(hi64 low, hi64 high)
{
    return SHUFFLE(vi32, (vi32)low, (vi32)high, 0, 2, 4, 6);
}

#define vselect_32(mask, a, b) ((__typeof__(a))(((mask) & (vi32)(a)) | (~(mask) & (vi32)(b))))

#define vselect_64(mask, a, b) ((__typeof__(a))vselect_32((vi32)(mask), (vi32)(a), (vi32)(b)))

/* A double holds the quotient of 32-bit integers closely enough to truncate it. */
INLINE hi32 divide_halves(hi32 a, hi32 b)
{
    return __builtin_convertvector(__builtin_convertvector(a, hf64) / __builtin_convertvector(b, hf64), hi32);
}

INLINE vi32 vdiv_i32(vi32 a, vi32 b)
{
    vi32 is_zero = b == 0, is_minus_one = b == -1, divisor = (b & ~is_minus_one) - (is_zero | is_minus_one);
    vi32 quotient = JOIN(i32, divide_halves(HALF(i32, a, 0), HALF(i32, divisor, 0)),
                         divide_halves(HALF(i32, a, 1), HALF(i32, divisor, 1)));
    return ((quotient ^ is_minus_one) - is_minus_one) & ~is_zero;
}

#define vrem_i32(a, b) ((a)-vdiv_i32(a, b) * (b))

INLINE hi32 divide_unsigned_halves(hu32 a, hu32 b)
{
    hf64 dividend = __builtin_convertvector((hi32)(a ^ 1U << 31), hf64) + 0x1p31;
    return __builtin_convertvector(dividend / (__builtin_convertvector((hi32)(b ^ 1U << 31), hf64) + 0x1p31), hi32);
}

/* With a divisor of at least 2, the quotient fits a signed integer. */
INLINE vu32 vdiv_u32(vu32 a, vu32 b)
{
    vu32 is_small = (vu32)(b < 2), divisor = b | (is_small & 2);
    vu32 quotient = JOIN(u32, divide_unsigned_halves(HALF(u32, a, 0), HALF(u32, divisor, 0)),
                         divide_unsigned_halves(HALF(u32, a, 1), HALF(u32, divisor, 1)));
    return (quotient & ~is_small) | (a & -b & is_small);
}

#define vrem_u32(a, b) ((a)-vdiv_u32(a, b) * (b))

/* `limit` is the power of two just above `most`. */
#define SATURATE(type, x, least, most, limit) \
    (__builtin_isnan(x) ? 0 : (x) >= (limit) ? (most) : (x) <= (least) ? (least) : (type)(x))

INLINE vi32 vf32_to_i32(vf32 x)
{
    vi32 above = x >= 0x1p31f, below = x < -0x1p31f;
    vi32 inside = __builtin_convertvector((vf32)((vi32)x & ~(above | below) & (x == x)), vi32);
    return inside | (above & 0x7fffffff) | (below & ~0x7fffffff);
}

INLINE vu32 vu16_to_u32(vu16 x)
{
    return __builtin_convertvector(x, vu32);
}

INLINE vu16 vu32_to_u16(vu32 x)
{
    return __builtin_convertvector(x, vu16);
}

INLINE vf32 vbf16_to_f32(vu16 x)
{
    return (vf32)(vu16_to_u32(x) << 16);
}

#define vf32_to_bf16(x) round_to_bf16(x)

/* Adding just under half a unit, and the last bit that is kept, rounds to nearest even. */
INLINE vu16 round_to_bf16(vf32 x)
{
    vu32 bits = (vu32)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return vu32_to_u16(vselect_32(vis_nan(x), bits | 0x400000, rounded) >> 16);
}

INLINE vmask vis_nan(vf32 x)
{
    return x != x;
}

/* The multiplication corrects the exponent's bias, and normalises subnormals. */
INLINE vf32 vf16_to_f32(vu16 x)
{
    vu32 bits = vu16_to_u32(x), magnitude = (bits & 0x7fff) << 13;
    vu32 scaled = (vu32)((vf32)magnitude * 0x1p112f);
    return (vf32)(scaled | ((vu32)(magnitude >= 0x7c00 << 13) & 0x7f800000) | (bits & 0x8000) << 16);
}

/* Adding 0.5 lets the processor round a subnormal result into the lowest bits. */
INLINE vu16 vf32_to_f16(vf32 x)
{
    vu32 magnitude = (vu32)x & 0x7fffffff;
    vu32 normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    vu32 subnormal = (vu32)((vf32)magnitude + 0.5f) - 0x3f000000;
    vu32 finite = vselect_32(magnitude < 113 << 23, subnormal, normal);
    vu32 special = 0x7c00 | ((vu32)vis_nan(x) & 0x200);
    return vu32_to_u16(vselect_32(magnitude < 143 << 23, finite, special) | ((vu32)x >> 16 & 0x8000));
}

INLINE vf32 vfma_f32(vf32 a, vf32 b, vf32 c)
{
#ifdef __aarch64__
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
#else
    return BY_LANE(f32, __builtin_fmaf(a[lane], b[lane], c[lane]));
#endif
}

/* The minimax polynomial for 2^x on [-0.5, 0.5]. Before rounding, it is within 2e-9. */
INLINE vf32 exp2_of_fraction(vf32 x)
{
    vf32 p = vfma_f32(x, SPLAT(f32, 0.00015353362f), SPLAT(f32, 0.00133988739f));
    p = vfma_f32(p, x, SPLAT(f32, 0.00961843692f));
    p = vfma_f32(p, x, SPLAT(f32, 0.0555033237f));
    p = vfma_f32(p, x, SPLAT(f32, 0.240226477f));
    p = vfma_f32(p, x, SPLAT(f32, 0.693147182f));
    return vfma_f32(p, x, SPLAT(f32, 1));
}

/* Adding 1.5 * 2^23 leaves the nearest integer in the lowest bits, and that goes into the exponent. */
INLINE vf32 vfast_exp2_f32(vf32 x)
{
    vf32 shifted = x + 0x1.8p23f;
    vi32 scaled = (vi32)exp2_of_fraction(x - (shifted - 0x1.8p23f)) + (vi32)((vu32)shifted << 23);
    return vselect_32(x < 128, (vf32)(scaled & (x >= -126)), x + __builtin_inff());
}

/* The power of two is applied in two halves, so that only the second product can underflow or overflow. */
INLINE vf32 vgradual_exp2_f32(vf32 x)
{
    vf32 shifted = x + 0x1.8p23f;
    vu32 half = (vu32)shifted >> 1 << 23, rest = ((vu32)shifted << 23) - half;
    vf32 scaled = (vf32)((vu32)exp2_of_fraction(x - (shifted - 0x1.8p23f)) + half) * (vf32)(rest + (127 << 23));
    return vselect_32(x < 128, (vf32)((vi32)scaled & (x >= -160)), x + __builtin_inff());
}

/* Each round interleaves the upper half of the rows with the lower, which rotates the bits of a row and column number
 * by one place. */
#define TRANSPOSE(width, to, from, to_stride, from_stride) \
    vu##width rows[LANES], next[LANES]; \
    _Pragma("GCC unroll 16") for (int row = 0; row < LANES; row++) rows[row] = \
        AT(vu##width, (const u##width *)(from) + row * (from_stride)); \
    for (int size = 1; size < LANES; size *= 2) { \
        _Pragma("GCC unroll 8") for (int row = 0; row < LANES / 2; row++) \
        { \
            next[2 * row] = INTERLEAVE(vi##width, rows[row], rows[row + LANES / 2], 0); \
            next[2 * row + 1] = INTERLEAVE(vi##width, rows[row], rows[row + LANES / 2], LANES / 2); \
        } \
        _Pragma("GCC unroll 16") for (int row = 0; row < LANES; row++) rows[row] = next[row]; \
    } \
    _Pragma("GCC unroll 16") for (int row = 0; row < LANES; row++) \
        AT(vu##width, (u##width *)(to) + row * (to_stride)) = rows[row]

#define INTERLEAVE(index, a, b, start) SHUFFLE(index, a, b, PAIRS(start))

#define PAIRS(start) (start), (start) + LANES, (start) + 1, (start) + 1 + LANES

/* These transpose one square of LANES rows. */
OUTLINED void transpose_8(void *to, const void *from, i64 to_stride, i64 from_stride)
{
    TRANSPOSE(8, to, from, to_stride, from_stride);
}

OUTLINED void transpose_16(void *to, const void *from, i64 to_stride, i64 from_stride)
{
    TRANSPOSE(16, to, from, to_stride, from_stride);
}

OUTLINED void transpose_32(void *to, const void *from, i64 to_stride, i64 from_stride)
{
    TRANSPOSE(32, to, from, to_stride, from_stride);
}

/* Inline, because a call would drive the loop's vectors out of their registers. */
INLINE void copy_lanes(void *to, const void *from, u32 lanes, u64 size)
{
    for (; lanes; lanes &= lanes - 1)
        __builtin_memcpy((u8 *)to + __builtin_ctz(lanes) * size, (const u8 *)from + __builtin_ctz(lanes) * size, size);
}

#define LOAD_MASKED(address, mask, other) \
    ({ \
        __auto_type loaded_ = other; \
        u32 active_ = mask_bits(mask); \
        if (active_ == (1 << LANES) - 1) { \
            loaded_ = AT(__typeof__(loaded_), address); \
        } else if (active_) { \
            __auto_type edge_ = loaded_; \
            copy_lanes(&edge_, (void *)(address), active_, sizeof edge_ / LANES); \
            loaded_ = edge_; \
        } \
        loaded_; \
    })

#define STORE_MASKED(address, mask, vector) \
    ({ \
        __auto_type stored_ = vector; \
        u32 active_ = mask_bits(mask); \
        if (active_ == (1 << LANES) - 1) { \
            AT(__typeof__(stored_), address) = stored_; \
        } else if (active_) { \
            __auto_type edge_ = stored_; \
            copy_lanes((void *)(address), &edge_, active_, sizeof edge_ / LANES); \
        } \
    })

#define SWAP_IF_SAME(target, old, new, ordering) \
    __atomic_compare_exchange_n(target, &old, new, 0, ordering, \
                                ordering == __ATOMIC_RELAXED || ordering == __ATOMIC_RELEASE ? __ATOMIC_RELAXED \
                                                                                             : __ATOMIC_ACQUIRE)

/* An empty array may be at address 0, from which no size could be subtracted. */
#define STORAGE(argument) \
    { \
        (argument).begin ?: 128, (argument).end ?: 128 \
    }

#define IS_OUTSIDE(storage, address, size) \
    __builtin_expect((address) < (storage).begin || (address) > (storage).end - (size), 0)

#define FAIL(number, at) \
    { \
        fault->site = number; \
        fault->address = at; \
        goto failed; \
    }

#define CHECK(number, storage, at, size) \
    if (IS_OUTSIDE(storage, at, size)) \
    FAIL(number, at)

#define ASSERT(number, condition) \
    if (__builtin_expect(!(condition), 0)) \
    FAIL(number, 0)

/* Under names of their own, these escape the compiler's opinions on formats. */
int PRINT_TEXT(const char *, ...) __asm__("printf");

int FLUSH(void *) __asm__("fflush");

#define PRINT(...) (PRINT_TEXT(__VA_ARGS__), FLUSH(0))

/* The first and last active lanes decide. Nothing is called unless the check fails, so vectors stay in registers. */
#define CHECK_STRIP(number, storage, at, size, mask) \
    if (IS_OUTSIDE(storage, at, LANES * (size))) { \
        u32 lanes_ = mask_bits(mask); \
        if (lanes_ && (at + __builtin_ctz(lanes_) * (size)-storage.begin >= storage.end - storage.begin || \
                       at + (32 - __builtin_clz(lanes_)) * (size) > storage.end)) { \
            u64 lane = first_outside(storage, at, size, lanes_); \
            FAIL(number, at + lane * (size)) \
        } \
    }

COLD u64 first_outside(Storage storage, u64 address, u64 size, u32 lanes)
{
    u64 lane = 0;
    for (; lanes > 1 && !(lanes & 1 && IS_OUTSIDE(storage, address + lane * size, size)); lanes >>= 1)
        lane++;
    return lane;
}

/* A load that all the programs share has no axis for them, so any that was launched will do. */
#define UNPACK(bits, program) (id0 = (id0 << (bits)) + (program), id0 = id0 < grid[3] ? id0 : grid[3] - 1)

/* Of the first `lanes` elements of a row, how many in a run are inside the storage. A row that is well inside costs
 * one comparison, and the empty assembly keeps the rest off its path. */
INLINE i64 lanes_inside(i64 lanes, Storage storage, u64 row, u64 size, u64 row_size)
{
    u64 extent = storage.end - storage.begin;
    if (__builtin_expect(row - storage.begin < (extent < row_size ? 0 : extent - row_size), 1))
        return lanes;
    __asm__ volatile("");
    u64 room = row - storage.begin > extent ? 0 : (storage.end - row) / size;
    return room < (u64)lanes ? (i64)room : lanes;
}

/* Of the first `lanes` integers from `start`, how many are below `limit`. */
INLINE i64 lanes_below(i64 lanes, i64 start, i64 limit)
{
    u64 room = start < limit ? (u64)limit - (u64)start : 0;
    return room < (u64)lanes ? (i64)room : lanes;
}

/* From which of them on none is below `limit`, or equal if that passes. Past `highest` they would wrap round. */
INLINE i64 lanes_passing(i64 lanes, i64 start, i64 limit, int equal_passes, i64 highest)
{
    return start > highest - lanes ? lanes : lanes_below(lanes - equal_passes, start, limit) + equal_passes;
}

/* Tiles usually move by the same distance each time. `history` is the last address, the last distance, and the last
 * distance that was seen twice in a row, which is returned. */
INLINE u64 next_step(u64 *history, u64 address)
{
    u64 step = address - history[0];
    history[2] = step == history[1] ? step : history[2];
    history[1] = step;
    history[0] = address;
    return history[2];
}

#define PREFETCH(cache, address) __builtin_prefetch((const void *)(address), 0, 4 - (cache))

/* Called `turns` times, this asks for a tile's lines, a few at a time. All the counts are powers of two. */
#define PREFETCH_ROWS(start, stride, row_lines, lines, turn, turns) \
    ({ \
        enum { each_ = (lines) / (turns) > 4 ? (lines) / (turns) : 4, period_ = (i64)(turns)*each_ / (lines) }; \
        if ((u64)(turn) % period_ == 0) { \
            u64 line_ = (u64)(turn) / period_ * each_; \
            u64 row_ = (start) + line_ / (row_lines) * (stride) + line_ % (row_lines)*64; \
            _Pragma("GCC unroll 4") for (u64 at_ = 0; at_ < each_; at_++) \
                PREFETCH(2, row_ + at_ / (row_lines) * (stride) + at_ % (row_lines)*64); \
        } \
    })

/* The empty assembly keeps accesses on their own side of the announcement. */
#define ANNOUNCE(number) \
    ({ \
        __asm__ volatile("" ::: "memory"); \
        fault->site = number; \
        __asm__ volatile("" ::: "memory"); \
    })

#define NAME_PROGRAM() (fault->program[0] = id0, fault->program[1] = id1, fault->program[2] = id2)
