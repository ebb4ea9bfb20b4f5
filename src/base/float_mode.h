/* A caller may have set flush-to-zero, a rounding mode or traps, as libraries built with -ffast-math do when they are
 * loaded. Compiling and running kernels set that aside, since results and cached code must not depend on it. */
#pragma once

#include <stdint.h>

#ifdef __x86_64__
enum { STANDARD_FLOAT_MODE = 0x1f80, FLOAT_FLAGS = 0x3f };
#else
enum { STANDARD_FLOAT_MODE = 0 };
#endif

/* Returns this thread's mode before the call. Writing the register is slow, so it is written only to change it. */
static inline uint64_t swap_float_mode(uint64_t mode)
{
    uint64_t before = mode;

#ifdef __x86_64__
    before = __builtin_ia32_stmxcsr() & ~FLOAT_FLAGS;
    if (before != mode)
        __builtin_ia32_ldmxcsr((unsigned)mode);
#elif defined __aarch64__
    __asm__ volatile("mrs %0, fpcr" : "=r"(before));
    if (before != mode)
        __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#endif
    return before;
}
