/* Helpers for AVX-512 F, VL, BW and DQ. Builtins where GCC and Clang agree on them, and assembly elsewhere. */

#define ROUND(suffix) "vrndscale" suffix

#define PAIRS(start) \
    (start), (start) + 16, (start) + 1, (start) + 17, (start) + 2, (start) + 18, (start) + 3, (start) + 19, \
        (start) + 4, (start) + 20, (start) + 5, (start) + 21, (start) + 6, (start) + 22, (start) + 7, (start) + 23

/* The empty assembly parts the widening from a comparison. GCC 12 would merge them, spill 16 bits and reload 32. */
INLINE u32 mask_bits(vmask mask)
{
    if (!__builtin_constant_p(mask))
        __asm__("" : "+r"(mask));
    return mask;
}

#define mask_of_bits(bits) ((vmask)(bits))

#define mask_of_flag(flag) ((vmask) - (flag))

/* The instructions' numbers for a relation, found by trying it on less, equal and greater. */
#define INTEGER_RELATION(relation) (1 relation 0 ? 4 : (0 relation 1) + (0 relation 0) * (0 relation 1))

#define COMPARE_32(type, a, relation, b) \
    (_Generic((type)0, f32 \
              : __builtin_ia32_cmpps512_mask((vf32)(a), (vf32)(b), INTEGER_RELATION(relation), -1, 4), i32 \
              : __builtin_ia32_cmpd512_mask((vi32)(a), (vi32)(b), INTEGER_RELATION(relation), -1), u32 \
              : __builtin_ia32_ucmpd512_mask((vi32)(a), (vi32)(b), INTEGER_RELATION(relation), -1)))

#define COMPARE_64(type, a, relation, b) \
    (_Generic((type)0, f64 \
              : __builtin_ia32_cmppd512_mask((hf64)(a), (hf64)(b), INTEGER_RELATION(relation), -1, 4), i64 \
              : __builtin_ia32_cmpq512_mask((hi64)(a), (hi64)(b), INTEGER_RELATION(relation), -1), u64 \
              : __builtin_ia32_ucmpq512_mask((hi64)(a), (hi64)(b), INTEGER_RELATION(relation), -1)))

#define half_mask(mask, which) ((vmask)((mask) >> 8 * (which)))

#define join_masks(low, high) __builtin_ia32_kunpckhi(high, low)

INLINE vi32 join_halves(hi32 low, hi32 high)
{
    vi32 whole;
    __asm__("vinserti32x8 $1, %2, %g1, %0" : "=v"(whole) : "v"(low), "v"(high));
    return whole;
}

/* GCC 12 picks a wrong instruction for some orders. */
#define SHUFFLE_64(a, b, ...) \
    ({ \
        __auto_type shuffled_ = a; \
        __asm__("vpermt2q %2, %1, %0" : "+v"(shuffled_) : "v"((hi64){__VA_ARGS__}), "v"(b)); \
        shuffled_; \
    })

#define vis_nan(x) COMPARE_32(f32, x, !=, x)

#define BLEND(name, mask, a, b) \
    ({ \
        __typeof__(a) blended_; \
        __asm__(name " %2, %3, %0%{%1%}" : "=v"(blended_) : "Yk"((vmask)(mask)), "v"(a), "v"(b)); \
        blended_; \
    })

#define vselect_8(mask, a, b) BLEND("vpblendmb", mask, a, b)

#define vselect_16(mask, a, b) BLEND("vpblendmw", mask, a, b)

#define vselect_32(mask, a, b) BLEND("vpblendmd", mask, a, b)

#define vselect_64(mask, a, b) BLEND("vpblendmq", mask, a, b)

/* Lane i moves up to i + count. */
#define ROTATE(name, type, x, count) \
    INSTRUCTION_2(__typeof__(x), name, \
                  ((v##type){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} - (type)(count)), x)

#define vrotate_16(x, count) ROTATE("vpermw", u16, x, count)

#define vrotate_32(x, count) ROTATE("vpermd", u32, x, count)

#define vfma_f32(a, b, c) __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4)

#define vfma_f64(a, b, c) __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4)

/* The instructions give their second operand if either is NaN, so the first is kept where the second is. */
#define EXTREME(name, a, b) __asm__(name " %1, %0, %0%{%2%}" : "+v"(a) : "v"(b), "Yk"(COMPARE_32(f32, b, ==, b)))

INLINE vf32 vmin_f32(vf32 a, vf32 b)
{
    EXTREME("vminps", a, b);
    return a;
}

INLINE vf32 vmax_f32(vf32 a, vf32 b)
{
    EXTREME("vmaxps", a, b);
    return a;
}

/* vscalefps overflows and underflows as it should, and vreduceps makes 0 of an infinity. */
INLINE vf32 vfast_exp2_f32(vf32 x)
{
    vf32 fraction = INSTRUCTION_1(vf32, "vreduceps $8,", x), power = exp2_of_fraction(fraction);
    return INSTRUCTION_2(vf32, "vscalefps", power, x - fraction);
}

#define vgradual_exp2_f32(x) vfast_exp2_f32(x)

#define vu8_to_u32(x) INSTRUCTION_1(vu32, "vpmovzxbd", x)

#define vi8_to_i32(x) INSTRUCTION_1(vi32, "vpmovsxbd", x)

#define vu32_to_u8(x) INSTRUCTION_1(vu8, "vpmovdb", x)

INLINE vu16 vu32_to_u16(vu32 x)
{
    return INSTRUCTION_1(vu16, "vpmovdw", x);
}

#define MOVE_IN(name, address, mask, other) \
    ({ \
        __auto_type loaded_ = other; \
        __asm__ volatile(name " %1, %0%{%2%}" \
                         : "+v"(loaded_) \
                         : "m"(AT(__typeof__(loaded_), address)), "Yk"((vmask)(mask))); \
        loaded_; \
    })

#define MOVE_OUT(name, address, mask, vector) \
    ({ \
        __auto_type stored_ = vector; \
        __asm__ volatile(name " %1, %0%{%2%}" \
                         : "+m"(AT(__typeof__(stored_), address)) \
                         : "v"(stored_), "Yk"((vmask)(mask))); \
    })

#define vload_8(address, mask, other) MOVE_IN("vmovdqu8", address, mask, other)

#define vload_16(address, mask, other) MOVE_IN("vmovdqu16", address, mask, other)

#define vload_32(address, mask, other) MOVE_IN("vmovdqu32", address, mask, other)

#define vload_64(address, mask, other) \
    ((__typeof__(other)){MOVE_IN("vmovdqu64", address, mask, (other).low), \
                         MOVE_IN("vmovdqu64", (address) + 64, half_mask(mask, 1), (other).high)})

#define vstore_8(address, mask, vector) MOVE_OUT("vmovdqu8", address, mask, vector)

#define vstore_16(address, mask, vector) MOVE_OUT("vmovdqu16", address, mask, vector)

#define vstore_32(address, mask, vector) MOVE_OUT("vmovdqu32", address, mask, vector)

#define vstore_64(address, mask, vector) \
    (MOVE_OUT("vmovdqu64", address, mask, (vector).low), \
     MOVE_OUT("vmovdqu64", (address) + 64, half_mask(mask, 1), (vector).high))

#define vgather_32(result, base, indices, mask) \
    ({ \
        vmask left_ = mask; \
        __asm__ volatile("vpgatherdd (%2,%3,4), %0%{%1%}" \
                         : "+&v"(result), "+Yk"(left_) \
                         : "r"(base), "v"(indices) \
                         : "memory"); \
    })
