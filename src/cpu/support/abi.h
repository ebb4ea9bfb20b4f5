/* How the runtime calls generated code. Both include this text, so it uses no other header. */
#ifndef EFT_CPU_ABI_H
#define EFT_CPU_ABI_H

typedef struct CpuArgument {
    unsigned long long bits;       /* the value, zero-extended */
    unsigned long long begin, end; /* a pointer's storage, if its Param has an extent */
} CpuArgument;

/* One for each thread. Before an access that it cannot check, the code sets `site` and `program`, so that the runtime
 * can name them if the hardware faults. After a failed check it sets all three. */
typedef struct CpuFault {
    volatile int site;
    volatile int program[3];
    unsigned long long address;
    const _Atomic int *has_failed; /* on any thread. Programs that wait for others give up then, and return 0. */
    int has_own_sums;              /* no other thread can reach the arguments that are CpuSums */
} CpuFault;

/* Runs the programs from `first` up to `last`, counted with axis 0 fastest. Returns 0, or 1 at a failed check.
 * If programs are packed, the grid counts the packs, and its fourth number is the true length of axis 0. */
typedef int CpuEntry(const CpuArgument *arguments, const int *grid, long long first, long long last, void *scratch,
                     CpuFault *fault);

#define CPU_ENTRY_NAME "eft_programs"

#endif
