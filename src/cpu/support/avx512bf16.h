/* Helpers for AVX-512 with BF16 and VNNI. */

/* The instruction takes subnormals for zero. */
INLINE vu16 vf32_to_bf16(vf32 x)
{
    if (__builtin_expect(__builtin_ia32_fpclassps512_mask(x, 0x20, -1), 0))
        return round_to_bf16(x);
    return INSTRUCTION_1(vu16, "vcvtneps2bf16", x);
}

/* This too takes subnormals for zero, in its operands and its result. */
INLINE vf32 vdot_pairs_f32(vu32 a, vu32 b, vf32 c)
{
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}

INLINE vi32 vdot_pairs_i32(vu32 a, vu32 b, vi32 c)
{
    __asm__("vpdpwssd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}
