/* Surviving a hardware fault in generated code. */
#pragma once

#include <stdbool.h>

/* Calls `work`. Returns false, with the address, if it was cut short by SIGSEGV or SIGBUS on this thread. Faults
 * anywhere else go to whoever handled them before. Costs a few nanoseconds and no system call. */
bool run_guarded(void (*work)(void *), void *argument, void **fault_address);
