#include "gpu/coalesce.h"

#include "gpu/profile.h"

#include <string.h>

enum { SECTOR_BYTES = 32, LINE_BYTES = 128, MAX_VECTOR_BITS = 4, BUSY_WEIGHT = 8 };

static int size_of(const Kernel *k, Ref access)
{
    return elem_size(accessed_elem(k->tiles, access));
}

/* Only sm_90 has atomics on vectors, and only to add floats. */
static int most_bytes(const Kernel *k, Ref access)
{
    const Inst *in = inst(k->tiles, access);
    bool has_vectors = k->capability >= 90 && is_float(in->elem) && in->elem != F64 && in->access.atomic == ATOMIC_ADD;

    return in->op != OP_ATOMIC || has_vectors ? MAX_VECTOR_BYTES : 0;
}

Run vector_run(const Kernel *k, Ref access, const Layout *layout)
{
    return find_vector(k->tiles, k->facts, access, layout->registers, most_bytes(k, access));
}

Run widest_vector(const Kernel *k, Ref access)
{
    return find_vector(k->tiles, k->facts, access, UINT32_MAX, most_bytes(k, access));
}

/* Lanes that share an address come last, after those whose distance is unknown. */
static uint64_t distance(Step step)
{
    if (step.kind != FIXED || step.size == 0)
        return UINT64_MAX - (step.kind != FIXED);
    return step.size < 0 ? -(uint64_t)step.size : (uint64_t)step.size;
}

/* The index bits, nearest in memory first. */
static void order_by_distance(const Kernel *k, Ref pointer, uint8_t *order)
{
    const Step *steps = k->facts[pointer].steps;

    for (int bit = 0; bit < lane_bits(k->tiles, pointer); bit++) {
        int at = bit;
        for (; at > 0 && distance(steps[order[at - 1]]) > distance(steps[bit]); at--)
            order[at] = order[at - 1];
        order[at] = (uint8_t)bit;
    }
}

/* What an access costs for each lane, if threads keep 2^kept neighbours together and move 2^own of them at once. An
 * instruction takes a turn of the cache for each line that its warp reaches into, and about one more to issue. */
static uint32_t access_cost(int size, int own, int kept)
{
    uint32_t lines = MAX((size << WARP_BITS << kept) / LINE_BYTES, 1);

    return (lines + 1) << (MAX_VECTOR_BITS - MIN(own, kept));
}

/* Accesses of one size and direction all get one layout, so that values pass between them without leaving their
 * threads. */
void choose_vector_bits(Kernel *k)
{
    const Func *f = k->tiles;
    const bool *is_busiest = find_busiest(f);
    uint32_t(*costs)[MAX_BITS][MAX_VECTOR_BITS + 1] = job_allocate(k->job, MAX_BITS + 1, sizeof *costs);

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        if (is_fold(in->op) && is_busiest[ref])
            k->folded_bits[lane_bits(f, in->args[0])] |= in->fold.bits;
        Run run = is_access(in->op) ? find_run(f, k->facts, pointer_of(k->tiles, ref), size_of(k, ref)) : (Run){0};
        if (run.length == 0)
            continue;

        int bits = lane_bits(f, pointer_of(k->tiles, ref)), own = widest_vector(k, ref).length, best = 0;
        uint32_t *cost = costs[bits][run.bits[0]];
        for (int kept = 0; kept <= MAX_VECTOR_BITS; kept++) {
            cost[kept] += access_cost(size_of(k, ref), own, kept) * (is_busiest[ref] ? BUSY_WEIGHT : 1);
            best = cost[kept] < cost[best] ? kept : best;
        }
        k->vector_bits[bits][run.bits[0]] = (uint8_t)best;
    }
}

/* Keeping every thread busy matters more than long vectors. Past the bits that make up a cache line, those that no fold
 * combines over take the place of those that one does, from the highest thread bit down. */
static Layout deal(const Kernel *k, const uint8_t *order, int bits, int vector_bits)
{
    int kept = MIN(vector_bits, MAX(bits - k->thread_bits, 0)), line = MAX(kept + 3, WARP_BITS);
    int next = MIN(kept + k->thread_bits, bits) - 1;
    uint8_t moved[MAX_BITS];

    memcpy(moved, order, sizeof moved);
    for (int i = next + 1; i < bits; i++) {
        while (next >= line && !(k->folded_bits[bits] >> moved[next] & 1))
            next--;
        if (next >= line && !(k->folded_bits[bits] >> moved[i] & 1)) {
            moved[i] = moved[next];
            moved[next] = order[i];
        }
    }
    return dealt_layout(moved, bits, kept, k->thread_bits);
}

/* Whether one instruction of a warp covers whole sectors, as far as the pointer's run goes. */
static bool fills_sectors(const Kernel *k, Ref access, const Layout *layout)
{
    Run run = find_run(k->tiles, k->facts, pointer_of(k->tiles, access), size_of(k, access));
    int length = vector_run(k, access, layout).length;

    while (length < run.length && held_by(layout, 0, WARP_BITS) >> run.bits[length] & 1)
        length++;
    return length == run.length || size_of(k, access) << length >= SECTOR_BYTES;
}

Layout coalesced_layout(const Kernel *k, Ref access)
{
    int bits = lane_bits(k->tiles, pointer_of(k->tiles, access));
    uint8_t order[MAX_BITS] = {0};

    order_by_distance(k, pointer_of(k->tiles, access), order);
    int shared = k->vector_bits[bits][order[0]], own = widest_vector(k, access).length;
    Layout common = deal(k, order, bits, shared);

    /* The cache merges the pieces of a load, but each piece of a store is a transaction, and two are enough. */
    if (inst(k->tiles, access)->op != OP_LOAD && shared > own + 1 && !fills_sectors(k, access, &common))
        return deal(k, order, bits, own);
    return common;
}

Layout default_layout(const Kernel *k, int bits)
{
    uint8_t order[MAX_BITS];

    for (int bit = 0; bit < MAX_BITS; bit++)
        order[bit] = (uint8_t)bit;
    return deal(k, order, bits, k->vector_bits[bits][0]);
}

bool suits_access(const Kernel *k, Ref access, const Layout *layout)
{
    Layout best = coalesced_layout(k, access);

    if (same_layout(layout, &best) || lane_bits(k->tiles, pointer_of(k->tiles, access)) <= k->thread_bits)
        return true;
    return fills_sectors(k, access, layout) &&
           vector_run(k, access, layout).length + 1 >= vector_run(k, access, &best).length;
}
