/* Helpers for AVX2, with FMA and F16C. */

#define ROUND(suffix) "vround" suffix

#define PAIRS(start) \
    (start), (start) + 8, (start) + 1, (start) + 9, (start) + 2, (start) + 10, (start) + 3, (start) + 11

#define mask_bits(mask) ((u32)__builtin_ia32_movmskps256((vf32)(mask)))

INLINE vmask mask_of_bits(u32 bits)
{
    return ((vu32){1, 2, 4, 8, 16, 32, 64, 128} & bits) != 0;
}

INLINE vmask join_masks(hi64 low, hi64 high)
{
    return SHUFFLE(vi32, (vi32)low, (vi32)high, 0, 2, 4, 6, 8, 10, 12, 14);
}

#define half_mask(mask, which) INSTRUCTION_1(hi64, "vpmovsxdq", HALF(i32, mask, which))

INLINE vi32 join_halves(hi32 low, hi32 high)
{
    vi32 whole;
    __asm__("vinserti128 $1, %2, %t1, %0" : "=x"(whole) : "x"(low), "x"(high));
    return whole;
}

#define vselect_32(mask, a, b) ((__typeof__(a))__builtin_ia32_blendvps256((vf32)(b), (vf32)(a), (vf32)(mask)))

/* Lane i moves up to i + count. */
#define vrotate_32(x, count) INSTRUCTION_2(__typeof__(x), "vpermd", ((vu32){0, 1, 2, 3, 4, 5, 6, 7} - (count)), x)

#define vfma_f32(a, b, c) __builtin_ia32_vfmaddps256(a, b, c)

#define vfma_f64(a, b, c) __builtin_ia32_vfmaddpd256(a, b, c)

/* The instructions give their second operand if either is NaN. */
INLINE vf32 vmin_f32(vf32 a, vf32 b)
{
    return vselect_32(b != b, a, __builtin_ia32_minps256(a, b));
}

INLINE vf32 vmax_f32(vf32 a, vf32 b)
{
    return vselect_32(b != b, a, __builtin_ia32_maxps256(a, b));
}

#define vu8_to_u32(x) INSTRUCTION_1(vu32, "vpmovzxbd", BITCAST(f64, vu8, x))

#define vi8_to_i32(x) INSTRUCTION_1(vi32, "vpmovsxbd", BITCAST(f64, vi8, x))

INLINE vu16 vu32_to_u16(vu32 x)
{
    vu32 packed = INSTRUCTION_2(vu32, "vpackusdw", x & 0xffff, x & 0xffff);
    vu32 ordered = SHUFFLE(vi32, packed, packed, 0, 1, 4, 5, 0, 1, 4, 5);
    return BITCAST(vu16, vu32, ordered);
}

INLINE vu8 vu32_to_u8(vu32 x)
{
    vu16 words = vu32_to_u16(x) & 0xff;
    return BITCAST(vu8, f64, INSTRUCTION_2(f64, "vpackuswb", words, words));
}

#define vload_32(address, mask, other) \
    vselect_32(mask, (__typeof__(other))__builtin_ia32_maskloadps256((const vf32 *)(address), mask), other)

#define vgather_32(result, base, indices, mask) \
    ({ \
        vmask left_ = mask; \
        __asm__ volatile("vpgatherdd %1, (%2,%3,4), %0" \
                         : "+&x"(result), "+&x"(left_) \
                         : "r"(base), "x"(indices) \
                         : "memory"); \
    })
