#include "gpu/coalesce.h"

enum { SECTOR_BYTES = 32 };

static Ref pointer_of(const Kernel *k, Ref access)
{
    return inst(k->tiles, access)->args[ACCESS_POINTER];
}

static int size_of(const Kernel *k, Ref access)
{
    return elem_size(inst(k->tiles, inst(k->tiles, access)->args[ACCESS_VALUE])->elem);
}

/* The start of the pointer's run that is aligned, under one mask, and within `available`. */
static Run vector_within(const Kernel *k, Ref access, uint32_t available)
{
    const Inst *in = inst(k->tiles, access);
    int size = size_of(k, access), length = 0;
    Run run = find_run(k->tiles, k->facts, pointer_of(k, access), size);

    available &= in->op == OP_ATOMIC ? 0 : constant_bits(k->tiles, k->facts, in->args[ACCESS_MASK]);
    while (length < run.length && size << length < MAX_VECTOR_BYTES && available >> run.bits[length] & 1)
        length++;
    run.length = length;
    while (run.length > 0 && zeros_at_start(k->tiles, k->facts, pointer_of(k, access), run_bits(&run)) <
                                 trailing_zeros(size) + run.length)
        run.length--;
    return run;
}

Run vector_run(const Kernel *k, Ref access, const Layout *layout)
{
    return vector_within(k, access, layout->registers);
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

/* Accesses of one size and direction all get one layout, so that values pass between them without leaving their
 * threads. The narrowest element asks for the longest vector, and the widest keeps that within a sector. */
void choose_vector_bits(Kernel *k)
{
    uint8_t widest[MAX_BITS + 1][MAX_BITS] = {0};

    for (Ref ref = 1; ref < k->tiles->insts.count; ref++) {
        if (!is_access(inst(k->tiles, ref)->op))
            continue;
        int bits = lane_bits(k->tiles, pointer_of(k, ref));
        Run run = vector_within(k, ref, UINT32_MAX);
        if (run.length == 0)
            continue;
        uint8_t *chosen = &k->vector_bits[bits][run.bits[0]], *size = &widest[bits][run.bits[0]];
        *size = (uint8_t)MAX(*size, size_of(k, ref));
        *chosen = (uint8_t)MIN(MAX(*chosen, run.length), trailing_zeros(SECTOR_BYTES / *size));
    }
}

/* Keeping every thread busy matters more than long vectors. */
static Layout deal(const Kernel *k, const uint8_t *order, int bits, int vector_bits)
{
    return dealt_layout(order, bits, MIN(vector_bits, MAX(bits - k->thread_bits, 0)), k->thread_bits);
}

/* Whether one instruction of a warp covers whole sectors, as far as the pointer's run goes. */
static bool fills_sectors(const Kernel *k, Ref access, const Layout *layout)
{
    Run run = find_run(k->tiles, k->facts, pointer_of(k, access), size_of(k, access));
    int length = vector_run(k, access, layout).length;

    while (length < run.length && held_by(layout, 0, WARP_BITS) >> run.bits[length] & 1)
        length++;
    return length == run.length || size_of(k, access) << length >= SECTOR_BYTES;
}

Layout coalesced_layout(const Kernel *k, Ref access)
{
    int bits = lane_bits(k->tiles, pointer_of(k, access));
    uint8_t order[MAX_BITS] = {0};

    order_by_distance(k, pointer_of(k, access), order);
    int shared = k->vector_bits[bits][order[0]], own = vector_within(k, access, UINT32_MAX).length;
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

    if (same_layout(layout, &best) || lane_bits(k->tiles, pointer_of(k, access)) <= k->thread_bits)
        return true;
    return fills_sectors(k, access, layout) &&
           vector_run(k, access, layout).length + 1 >= vector_run(k, access, &best).length;
}
