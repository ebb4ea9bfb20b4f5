/* Which of a launch's arrays may share a written byte.
 *
 * Each pointer with known storage starts in a set of its own, and two sets are joined when their storage overlaps and
 * one side is written. A set is named after its first slot, so the result depends on the pattern of overlaps and not on
 * the addresses; arrays that are only read leave no trace in it by overlapping each other.
 *
 * Sorting makes this fast for many arguments: the views of one storage become a run that is treated as a whole, and a
 * storage can overlap only those that follow it directly. */
#include "runtime/kernel.h"

static bool same_storage(const Span *a, const Span *b)
{
    return a->value->begin == b->value->begin && a->value->end == b->value->end;
}

static bool comes_before(const Span *a, const Span *b)
{
    const CpuArgument *x = a->value, *y = b->value;

    if (x->begin != y->begin)
        return x->begin < y->begin;
    if (x->end != y->end)
        return x->end < y->end;
    return x->bits != y->bits ? x->bits < y->bits : a->slot < b->slot;
}

/* Shell's sort. qsort allocates, and takes longer over three items than the rest of a launch does. */
static void sort_spans(Span *spans, size_t count)
{
    size_t gap = 1;

    while (gap < count / 4)
        gap = 3 * gap + 1;
    for (; gap > 0; gap /= 3)
        for (size_t i = gap; i < count; i++) {
            Span span = spans[i];
            size_t at = i;
            for (; at >= gap && comes_before(&span, &spans[at - gap]); at -= gap)
                spans[at] = spans[at - gap];
            spans[at] = span;
        }
}

/* Until the last step, `set` is 1 + some earlier slot of the same set, or the slot itself if it is the first. */
static uint16_t set_of(Aliasing *aliasing, size_t slot)
{
    uint16_t set = aliasing[slot].set;

    while (aliasing[set - 1].set != set)
        set = aliasing[set - 1].set;
    return aliasing[slot].set = set;
}

static void join(Aliasing *aliasing, const Span *a, const Span *b)
{
    uint16_t x = set_of(aliasing, a->slot), y = set_of(aliasing, b->slot);
    aliasing[MAX(x, y) - 1].set = MIN(x, y);
}

static void join_views(Aliasing *aliasing, Span *spans, size_t first)
{
    for (size_t i = first + 1; !spans[first].is_joined && i < spans[first].next_storage; i++)
        join(aliasing, &spans[first], &spans[i]);
    spans[first].is_joined = true;
}

/* Finds the end of the run of one storage's views, and leaves that, and whether any is written, in its first span.
 * Equal pointers are marked as such if one of them is written. */
static size_t gather_views(Aliasing *aliasing, Span *spans, size_t first, size_t count)
{
    size_t end = first;

    while (end < count && same_storage(&spans[first], &spans[end])) {
        size_t start = end;
        bool is_written = false;
        do
            is_written |= spans[end++].is_written;
        while (end < count && same_storage(&spans[first], &spans[end]) &&
               spans[end].value->bits == spans[start].value->bits);
        for (size_t i = start + 1; is_written && i < end; i++)
            aliasing[spans[i].slot].same_as = spans[start].slot + 1;
        spans[first].is_written |= is_written;
    }
    return spans[first].next_storage = end;
}

void find_overlaps(const Family *family, Binding *binding)
{
    Aliasing *aliasing = binding->aliasing;
    Span *spans = binding->spans;
    size_t count = 0;
    bool any_overlap = false;

    for (size_t slot = 0; slot < binding->count; slot++) {
        const CpuArgument *value = &binding->values[slot];
        aliasing[slot] = (Aliasing){binding->slots[slot].facts & FACT_EXTENT ? slot + 1 : 0};
        if (value->begin < value->end)
            spans[count++] = (Span){value, slot, .is_written = family->uses[slot].is_written};
    }
    sort_spans(spans, count);
    for (size_t i = 1; i < count; i++)
        any_overlap |= spans[i].value->begin < spans[i - 1].value->end;
    if (!any_overlap)
        return;

    for (size_t i = 0; i < count;)
        i = gather_views(aliasing, spans, i, count);
    for (size_t a = 0; a < count; a = spans[a].next_storage) {
        if (spans[a].is_written)
            join_views(aliasing, spans, a);
        for (size_t b = spans[a].next_storage; b < count && spans[b].value->begin < spans[a].value->end;
             b = spans[b].next_storage)
            if (spans[a].is_written || spans[b].is_written) {
                join_views(aliasing, spans, a);
                join_views(aliasing, spans, b);
                join(aliasing, &spans[a], &spans[b]);
            }
    }
    for (size_t i = 0; i < count; i++)
        set_of(aliasing, spans[i].slot);
}
