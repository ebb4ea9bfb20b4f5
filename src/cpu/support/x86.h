/* Helpers for both AVX2 and AVX-512. The "v" constraint picks the register that fits a vector of either width. */

#define INSTRUCTION_1(type, name, x) \
    ({ \
        type out_; \
        __asm__(name " %1, %0" : "=v"(out_) : "v"(x)); \
        out_; \
    })

#define INSTRUCTION_2(type, name, a, b) \
    ({ \
        type out_; \
        __asm__(name " %2, %1, %0" : "=v"(out_) : "v"(a), "v"(b)); \
        out_; \
    })

#define vsqrt_f32(x) INSTRUCTION_1(vf32, "vsqrtps", x)

#define vsqrt_f64(x) INSTRUCTION_1(hf64, "vsqrtpd", x)

#define vrint_f32(x) INSTRUCTION_1(vf32, ROUND("ps $8,"), x)

#define vfloor_f32(x) INSTRUCTION_1(vf32, ROUND("ps $9,"), x)

#define vceil_f32(x) INSTRUCTION_1(vf32, ROUND("ps $10,"), x)

#define vtrunc_f32(x) INSTRUCTION_1(vf32, ROUND("ps $11,"), x)

#define vrint_f64(x) INSTRUCTION_1(hf64, ROUND("pd $8,"), x)

#define vfloor_f64(x) INSTRUCTION_1(hf64, ROUND("pd $9,"), x)

#define vceil_f64(x) INSTRUCTION_1(hf64, ROUND("pd $10,"), x)

#define vtrunc_f64(x) INSTRUCTION_1(hf64, ROUND("pd $11,"), x)

#define vmin_i32(a, b) INSTRUCTION_2(vi32, "vpminsd", a, b)

#define vmax_i32(a, b) INSTRUCTION_2(vi32, "vpmaxsd", a, b)

#define vmin_u32(a, b) INSTRUCTION_2(vu32, "vpminud", a, b)

#define vmax_u32(a, b) INSTRUCTION_2(vu32, "vpmaxud", a, b)

/* These shift everything out from the width up, as the IR does. */
#define vshl_32(a, b) INSTRUCTION_2(__typeof__(a), "vpsllvd", a, b)

#define vshr_u32(a, b) INSTRUCTION_2(vu32, "vpsrlvd", a, b)

#define vshr_i32(a, b) INSTRUCTION_2(vi32, "vpsravd", a, b)

INLINE vu32 vmul_high_u32(vu32 a, vu32 b)
{
    hu64 even = INSTRUCTION_2(hu64, "vpmuludq", a, b);
    hu64 odd = INSTRUCTION_2(hu64, "vpmuludq", (hu64)a >> 32, (hu64)b >> 32);
    return (vu32)(even >> 32 | (odd & 0xffffffff00000000));
}

#define vdot_pairs_i32(sum, a, b) ((sum) += INSTRUCTION_2(vi32, "vpmaddwd", a, b))

/* The instruction gives INT_MIN for all that is out of range. */
INLINE vi32 vf32_to_i32(vf32 x)
{
    return (INSTRUCTION_1(vi32, "vcvttps2dq", x) ^ (x >= 0x1p31f)) & (x == x);
}

INLINE vu32 vu16_to_u32(vu16 x)
{
    return INSTRUCTION_1(vu32, "vpmovzxwd", x);
}

#define vi16_to_i32(x) INSTRUCTION_1(vi32, "vpmovsxwd", x)

#define vf16_to_f32(x) INSTRUCTION_1(vf32, "vcvtph2ps", x)

#define vf32_to_f16(x) INSTRUCTION_1(vu16, "vcvtps2ph $0,", x)

/* The range of 32-bit indices from `base` at which a word is inside the storage. Out of reach, the range is empty. */
INLINE i32 lowest_word(Storage storage, u64 base)
{
    i64 index = (i64)(storage.begin + 3 - base) >> 2;
    return index < -0x7fffffff ? -0x7fffffff : index > 0x7fffffff ? 0x7fffffff : index;
}

INLINE i32 highest_word(Storage storage, u64 base)
{
    i64 index = (i64)(storage.end - 4 - base) >> 2;
    return index < -0x7fffffff ? ~0x7fffffff : index > 0x7ffffffe ? 0x7ffffffe : index;
}

/* Past this many bytes, an output would push everything else out of the last cache and then leave it too. */
INLINE int is_too_large_to_cache(Storage storage, const int *grid, int tile_size)
{
    return storage.end - storage.begin >= 24 << 20 && (f64)grid[0] * grid[1] * grid[2] * tile_size >= 12 << 20;
}

#define STREAM(address, vector) \
    __asm__ volatile("vmovntps %1, %0" : "=m"(AT(__typeof__(vector), address)) : "v"(vector))

/* `after` is 0, or the address that follows the tail's lanes. `store` writes the lanes `low_` at `at_`. */
#define FLUSH_TAIL(tail, after, store) \
    if (after) { \
        const u64 at_ = after & -sizeof tail; \
        const vmask low_ = mask_of_bits((1U << (after - at_) * LANES / sizeof tail) - 1); \
        store; \
        after = 0; \
    }

/* Streaming stores are not ordered with others until this. */
#define finish_streams() __asm__ volatile("sfence" ::: "memory")
