/* Which accesses may change places or share a loop. A program's accesses take effect in source order, a whole tile at a
 * time, and a loop mixes the strips of all that are in it. That cannot show if two never overlap, or if each lane has
 * an address of its own that is the same in both. */
#include "cpu/plan.h"
#include "opt/opt.h"

bool must_keep_order(const Plan *plan, Ref a, Ref b)
{
    const Inst *x = inst(plan->f, a), *y = inst(plan->f, b);

    if (!is_access(x->op) || !is_access(y->op))
        return false;
    return is_ordered(x) || is_ordered(y) ||
           ((x->op != OP_LOAD || y->op != OP_LOAD) &&
            may_alias(plan->f, plan->facts, x->args[ACCESS_POINTER], y->args[ACCESS_POINTER]));
}

/* No two lanes overlap if each step, from the smallest up, clears all that the smaller ones span. */
static bool has_distinct_lanes(const Plan *plan, Ref pointer, uint64_t size)
{
    const Step *steps = plan->facts[pointer].steps;
    uint64_t span = size;

    for (uint32_t left = (uint32_t)low_mask(lane_bits(plan->f, pointer)); left;) {
        uint64_t least = UINT64_MAX, chosen = 0;
        FOR_EACH_BIT (bit, left) {
            uint64_t step = steps[bit].size < 0 ? -(uint64_t)steps[bit].size : (uint64_t)steps[bit].size;
            if (steps[bit].kind != FIXED)
                return false;
            if (step < least)
                least = step, chosen = bit;
        }
        if (least < span || least > INT32_MAX)
            return false;
        span += least;
        left &= ~(1U << chosen);
    }
    return true;
}

bool may_share_nest(const Plan *plan, Ref a, Ref b)
{
    const Inst *x = inst(plan->f, a), *y = inst(plan->f, b);

    if (!must_keep_order(plan, a, b))
        return true;
    int size = MAX(elem_size(accessed_elem(plan->f, a)), elem_size(accessed_elem(plan->f, b)));
    return !is_ordered(x) && !is_ordered(y) && x->args[ACCESS_POINTER] == y->args[ACCESS_POINTER] &&
           has_distinct_lanes(plan, x->args[ACCESS_POINTER], size);
}

Elem summed_elem(const Plan *plan, Ref access)
{
    const Func *f = plan->f;
    Ref pointer = pointer_of(f, access);
    Elem elem = accessed_elem(f, access);
    int param = plan->facts[pointer].param;

    if (inst(f, access)->op != OP_ATOMIC || param == NO_PARAM || !f->params.items[param].has_extent ||
        elem_size(elem) < 4 || programs_communicate(f))
        return VOID;
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        if (!is_access(in->op) || !may_alias(f, plan->facts, pointer, pointer_of(f, ref)))
            continue;
        if (in->op != OP_ATOMIC || in->access.atomic != ATOMIC_ADD || in->access.scope == SCOPE_SYSTEM ||
            plan->facts[pointer_of(f, ref)].param != param || accessed_elem(f, ref) != elem ||
            1 << MIN(zeros_at_start(f, plan->facts, pointer_of(f, ref), 0), 3) < elem_size(elem))
            return VOID;
    }
    return elem;
}
