/* Running generated code: surviving its hardware faults, and ending it early. */
#pragma once

#include "runtime/toolchain.h"

/* A launch that eft_interrupt can end, on all the threads that take part. */
typedef struct Interruptible {
    Pages code;
    _Atomic bool is_interrupted;
} Interruptible;

/* These bracket a launch on the thread that makes it. The second returns `status`, or else EFT_INTERRUPTED, and
 * calling it again changes nothing. */
void begin_interruptible(Interruptible *launch, const NativeCode *code);
eft_status end_interruptible(Interruptible *launch, eft_status status);

/* Calls `work`, in the standard floating-point mode. Returns false if it was cut short: by an interrupt of `launch`, or
 * by SIGSEGV or SIGBUS on this thread, at `fault_address`. Faults anywhere else go to whoever handled them before.
 * Costs a few nanoseconds and no system call. */
bool run_guarded(const Interruptible *launch, void (*work)(void *), void *argument, void **fault_address);
