/* The CPU code generator: from optimised IR to one C file. */
#pragma once

#include "ir/ir.h"

/* Each includes those before it. The last also has VNNI. */
typedef enum Isa { ISA_PORTABLE, ISA_AVX2, ISA_AVX512, ISA_AVX512_BF16 } Isa;

/* An access or an assertion that can fault. */
typedef struct CpuSite {
    Loc loc;
    int param; /* the pointer's argument, or -1 */
    Op op;
    const char *text; /* an assertion's */
} CpuSite;

/* An argument that programs only add to, by atomics that return nothing and order nothing. */
typedef struct CpuSum {
    int param;
    Elem elem;
} CpuSum;

typedef struct CpuCode {
    const char *source;       /* defines CPU_ENTRY_NAME, a CpuEntry; see support/abi.h */
    const char *const *flags; /* for the C compiler, beyond those for a shared library; ends with NULL */
    size_t scratch_size;      /* for each thread, aligned to 64 */
    const CpuSite *sites;
    size_t site_count;
    /* Roughly the nanoseconds of one program, counting one round of each loop whose length is not constant. */
    double cost;
    bool has_unknown_loops;
    const CpuSum *sums;
    size_t sum_count;
    double additions; /* that one program makes to them, counted likewise */
} CpuCode;

CpuCode generate_c(const Func *f, Isa isa);
