/* Decides which announcements become barriers. A barrier is needed where a step conflicts with one that some thread may
 * not have finished: a forward data-flow problem over the set of steps since the last barrier. It serves shared memory
 * and global memory alike, so the barrier of a reduction also orders the accesses around it, and a program's loads and
 * stores take effect in source order at no cost where its arguments are disjoint. */
#include "gpu/plan.h"

#include <string.h>

/* A step's bits in a set of unfinished steps. */
enum { THIS_ROUND = 1, EARLIER_ROUND = 2 };

typedef struct Flow {
    Kernel *k;
    bool *is_barrier;           /* for each footprint */
    uint8_t **at_top, **at_end; /* for each region: the sets that reach there */
} Flow;

/* Each address is touched by one thread, the same for both, and a thread's own accesses are in order. */
static bool stays_with_thread(const Kernel *k, const Footprint *a, const Footprint *b)
{
    Ref pointer = pointer_of(k->tiles, a->access);
    int size = elem_size(accessed_elem(k->tiles, a->access));
    bool all_by_owners = (a->writes && b->writes) || !copy_bits(&a->layout, k->thread_bits);

    return pointer == pointer_of(k->tiles, b->access) && size == elem_size(accessed_elem(k->tiles, b->access)) &&
           same_layout(&a->layout, &b->layout) && all_by_owners &&
           find_run(k->tiles, k->facts, pointer, size).length == lane_bits(k->tiles, pointer);
}

/* An update that releases may be the signal that the other one is done. */
static bool updates_commute(const Kernel *k, Ref a, Ref b)
{
    const Inst *first = inst(k->tiles, a), *second = inst(k->tiles, b);

    return first->op == OP_ATOMIC && second->op == OP_ATOMIC && first->access.atomic == second->access.atomic &&
           (a == b || !(second->access.ordering & RELEASE)) && first->access.atomic < ATOMIC_EXCHANGE &&
           !k->plans[a].is_used && !k->plans[b].is_used;
}

static bool conflict(const Kernel *k, const Footprint *earlier, const Footprint *later, bool in_one_round)
{
    if (!earlier->access || !later->access)
        return (earlier->writes || later->writes) && earlier->begin < later->end && later->begin < earlier->end;

    const Inst *first = inst(k->tiles, earlier->access), *second = inst(k->tiles, later->access);
    if (updates_commute(k, earlier->access, later->access))
        return false;
    if (is_ordered(first) || is_ordered(second))
        return true;
    return (earlier->writes || later->writes) &&
           may_alias(k->tiles, k->facts, first->args[ACCESS_POINTER], second->args[ACCESS_POINTER]) &&
           !(in_one_round && stays_with_thread(k, earlier, later));
}

static void take_step(const Flow *flow, uint8_t *unfinished, uint32_t step)
{
    const Footprint *footprints = flow->k->footprints.items;
    uint32_t count = flow->k->footprints.count;
    bool *is_barrier = &flow->is_barrier[step];

    *is_barrier |= footprints[step].is_fence;
    for (uint32_t i = 0; i < count && !*is_barrier; i++)
        *is_barrier =
            unfinished[i] && conflict(flow->k, &footprints[i], &footprints[step], unfinished[i] == THIS_ROUND);
    if (*is_barrier)
        memset(unfinished, 0, count);
    unfinished[step] |= THIS_ROUND;
}

/* Returns whether `*into` grew. */
static bool join(const Flow *flow, uint8_t **into, const uint8_t *unfinished, bool goes_round)
{
    uint32_t count = flow->k->footprints.count;
    bool grew = false;

    *into = *into ?: NEW_ARRAY(flow->k->job, uint8_t, count);
    for (uint32_t i = 0; i < count; i++) {
        uint8_t arriving = goes_round && unfinished[i] ? EARLIER_ROUND : unfinished[i];
        grew |= arriving & ~(*into)[i];
        (*into)[i] |= arriving;
    }
    return grew;
}

static bool sweep(const Flow *flow, uint8_t *unfinished)
{
    const Func *f = flow->k->thread;
    uint32_t count = flow->k->footprints.count;
    bool again = false;

    memset(unfinished, 0, count);
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);

        if (in->op == OP_BARRIER) {
            take_step(flow, unfinished, in->index);
        } else if (op_is(in->op, OPENS)) {
            join(flow, &flow->at_top[ref], unfinished, false);
            join(flow, &flow->at_end[ref], in->op == OP_FOR ? flow->at_top[ref] : memset(unfinished, 0, count), false);
            memcpy(unfinished, flow->at_top[ref], count);
        } else if (in->op == OP_REPEAT) {
            again |= join(flow, &flow->at_top[in->target], unfinished, true);
        } else if (in->op == OP_LEAVE) {
            join(flow, &flow->at_end[in->target], unfinished, false);
        } else if (in->op == OP_ELSE || in->op == OP_END) {
            memcpy(unfinished, (in->op == OP_ELSE ? flow->at_top : flow->at_end)[in->owner], count);
        }
    }
    return again;
}

void place_barriers(Kernel *k)
{
    Func *f = k->thread;
    Flow flow = {k, NEW_ARRAY(k->job, bool, k->footprints.count), NEW_ARRAY(k->job, uint8_t *, f->insts.count),
                 NEW_ARRAY(k->job, uint8_t *, f->insts.count)};
    uint8_t *unfinished = NEW_ARRAY(k->job, uint8_t, k->footprints.count);

    while (sweep(&flow, unfinished))
        continue;
    for (Ref ref = 1; ref < f->insts.count; ref++)
        if (inst(f, ref)->op == OP_BARRIER && !flow.is_barrier[inst(f, ref)->index])
            f->insts.items[ref].op = OP_NOP;
}
