/* Atomic updates of global memory. */
#pragma once

#include "gpu/thread.h"

/* What the instructions of one ATOMIC share. */
typedef struct Update {
    Access access; /* with the ordering of each instruction */
    Ordering fences;
    Elem elem;
    bool needs_old;
} Update;

/* These two go round all of a thread's updates. */
Update begin_updates(Kernel *k, Ref atomic, bool has_several);
void end_updates(Kernel *k, const Update *update);
/* Leaves the old values in `words`, if they are needed. `expected` is 0 except for a compare-and-swap. */
void update_words(Kernel *k, const Update *update, Transfer transfer, Words *words, Ref expected);
