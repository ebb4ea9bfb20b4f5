/* Helpers for AVX-512 with BF16 and VNNI. */

/* The instruction takes subnormals for zero. */
INLINE vu16 vf32_to_bf16(vf32 x)
{
    if (__builtin_expect(__builtin_ia32_fpclassps512_mask(x, 0x20, -1), 0))
        return round_to_bf16(x);
    return INSTRUCTION_1(vu16, "vcvtneps2bf16", x);
}

/* This too takes subnormals for zero, in its operands and its result. */
#define vdot_pairs_f32(sum, a, b) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))

#define vdot_pairs_i32(sum, a, b) __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
