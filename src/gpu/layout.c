#include "gpu/layout.h"

#include <string.h>

Layout scalar_layout(void)
{
    Layout layout = {0};

    memset(layout.thread, IGNORED, sizeof layout.thread);
    return layout;
}

Layout dealt_layout(const uint8_t *order, int bits, int vector_bits, int thread_bits)
{
    Layout layout = scalar_layout();

    for (int i = 0; i < bits; i++)
        if (i >= vector_bits && i < vector_bits + thread_bits)
            layout.thread[i - vector_bits] = (int8_t)order[i];
        else
            layout.registers |= 1U << order[i];
    return layout;
}

bool same_layout(const Layout *a, const Layout *b)
{
    return a->registers == b->registers && a->offset == b->offset &&
           memcmp(a->thread, b->thread, sizeof a->thread) == 0;
}

uint32_t held_by(const Layout *layout, int first, int last)
{
    uint32_t bits = 0;

    for (int t = first; t < last; t++)
        if (layout->thread[t] != IGNORED)
            bits |= 1U << layout->thread[t];
    return bits;
}

uint32_t copy_bits(const Layout *layout, int thread_bits)
{
    uint32_t copies = 0;

    for (int t = 0; t < thread_bits; t++)
        copies |= (uint32_t)(layout->thread[t] == IGNORED) << t;
    return copies;
}

Layout layout_through(const Layout *layout, const IndexMap *map)
{
    Layout source = {.registers = map_index(map, layout->registers) ^ map->flip};

    for (int t = 0; t < MAX_THREAD_BITS; t++)
        source.thread[t] = (int8_t)(layout->thread[t] == IGNORED ? IGNORED : map->to[layout->thread[t]]);
    source.offset = map_index(map, layout->offset) & ~source.registers;
    return source;
}

Layout layout_fixing(const Layout *layout, uint32_t bits, uint32_t index)
{
    Layout part = *layout;

    for (int t = 0; t < MAX_THREAD_BITS; t++)
        if (held_by(layout, t, t + 1) & bits)
            part.thread[t] = IGNORED;
    part.registers &= ~bits;
    part.offset = (part.offset & ~bits) | (index & bits);
    return part;
}

Layout layout_gathering(const Layout *layout, uint32_t bits)
{
    Layout gathered = layout_fixing(layout, bits, 0);

    gathered.registers |= bits;
    return gathered;
}

bool stays_in_thread(const Layout *from, const Layout *to)
{
    for (int t = 0; t < MAX_THREAD_BITS; t++)
        if (from->thread[t] != IGNORED && from->thread[t] != to->thread[t])
            return false;
    return !((from->offset ^ to->offset) & held_by(from, 0, MAX_THREAD_BITS));
}
