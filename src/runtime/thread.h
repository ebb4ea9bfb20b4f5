/* The runtime's locks and threads, which survive fork. */
#pragma once

#include "base/status.h"

#include <pthread.h>

/* One lock guards all of the runtime's tables and queues. It is held only briefly, never across a callback, and by
 * fork, so a child finds them whole. */
void runtime_lock(void);
void runtime_unlock(void);
/* With the lock: sleeps until `condition` is signalled. */
void runtime_wait(pthread_cond_t *condition);

/* Differs between a process and its ancestors, whose other threads it lacks. Never 0. */
unsigned process_generation(void);

/* A lock for long work, such as compiling. It starts zeroed, and is free in a child whoever held it in the parent. */
typedef struct Claim {
    unsigned holder; /* a generation */
} Claim;

void claim(Claim *claim);
void unclaim(Claim *claim);

/* The thread takes no signal but the faults that run_guarded catches. */
eft_status start_thread(pthread_t *thread, void *(*work)(void *), void *argument);

int64_t monotonic_nanoseconds(void);

static inline eft_status out_of_memory(void)
{
    set_error(EFT_OUT_OF_MEMORY, "out of memory");
    return EFT_OUT_OF_MEMORY;
}
