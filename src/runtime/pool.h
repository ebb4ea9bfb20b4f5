/* The process's worker threads. */
#pragma once

#include "base/status.h"

/* Runs the items from `first` up to `last`. A failure stops the run; its message is left with set_error. */
typedef eft_status PoolTask(void *context, int64_t first, int64_t last);

/* Settles the number of threads, or says what is wrong with $EFT_NUM_THREADS. Opening a host device calls it. */
eft_status pool_configure(void);
/* $EFT_NUM_THREADS, or the processors that the process may use. The caller of pool_run is one of them. */
int pool_threads(void);

/* Runs `count` items in chunks of at least `grain`, and returns when all are done, with the status and message of the
 * failed chunk that came first. With `count` up to `grain`, no other thread is woken. If `in_order`, chunks are exactly
 * `grain` items and start in index order, and all at once if there are threads enough. Any thread may call this, and at
 * any time. */
eft_status pool_run(PoolTask *task, void *context, int64_t count, int64_t grain, bool in_order);

/* The calling thread's scratch memory: at least `size` bytes aligned to 64, valid until its next call. NULL if none. */
void *thread_scratch(size_t size);
