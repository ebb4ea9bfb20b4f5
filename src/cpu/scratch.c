/* Packs the buffers into scratch memory by their lifetimes, so that a program's working set stays in the first cache.
 * In order of birth, each takes the place of one that its stage uses up strip by strip, or else the lowest gap. */
#include "cpu/plan.h"

#include <stdlib.h>
#include <string.h>

/* Whole vectors are read and written however few lanes a tile has, and a read may run one vector past the end. */
static size_t size_of(const Plan *plan, const Buffer *buffer)
{
    return round_up((size_t)elem_size(buffer->elem) << MAX(buffer->bits, plan->vector_bits), 64);
}

static int compare_births(const void *a, const void *b)
{
    const Buffer *x = *(Buffer *const *)a, *y = *(Buffer *const *)b;

    return x->first != y->first ? (x->first > y->first) - (x->first < y->first) : (int)x->number - (int)y->number;
}

static bool can_replace(const Buffer *new, const Buffer *old)
{
    return old->last < new->first &&elem_size(old->elem) == elem_size(new->elem) &&
           same_map(&old->layout, &new->layout);
}

void allocate_scratch(Plan *plan)
{
    Job *job = plan->f->job;
    Buffer **sorted = NEW_ARRAY(job, Buffer *, plan->buffers.count);
    Buffer **live = NEW_ARRAY(job, Buffer *, plan->buffers.count); /* by offset */
    uint32_t count = 0, live_count = 0;

    for (uint32_t i = 0; i < plan->buffers.count; i++)
        if (!plan->buffers.items[i]->merged) {
            sorted[count] = plan->buffers.items[i];
            sorted[count]->number = count;
            count++;
        }
    qsort(sorted, count, sizeof(Buffer *), compare_births);

    for (uint32_t i = 0; i < count; i++) {
        Buffer *buffer = sorted[i];
        size_t size = size_of(plan, buffer);
        uint32_t kept = 0, at = 0;

        for (uint32_t j = 0; j < live_count; j++)
            if (live[j]->last / 2 >= buffer->first / 2)
                live[kept++] = live[j];
        live_count = kept;
        while (at < live_count && !can_replace(buffer, live[at]))
            at++;
        if (at < live_count) {
            buffer->offset = live[at]->offset;
        } else {
            for (at = 0; at < live_count && buffer->offset + size > live[at]->offset; at++)
                buffer->offset = live[at]->offset + size_of(plan, live[at]);
            memmove(&live[at + 1], &live[at], (live_count++ - at) * sizeof(Buffer *));
        }
        live[at] = buffer;
        plan->scratch_size = MAX(plan->scratch_size, buffer->offset + size + (sizeof(uint64_t) << plan->vector_bits));
    }
}
