/* Starts small loads as soon as their addresses are known. The assembler moves no load above a barrier, so one that
 * comes after a dot or a reduction would be waited for in full. A load stays in its run of straight-line code, where it
 * was sure to happen, and only memory that nothing writes is read early. */
#include "gpu/kernel.h"
#include "opt/opt.h"
#include "opt/rewrite.h"

/* Each holds registers from then on. */
enum { MAX_HOISTED = 16 };

/* With fewer lanes than threads a load takes few registers, whatever its layout. */
static bool may_hoist(const Kernel *k, Ref ref)
{
    const Inst *in = inst(k->tiles, ref);

    return is_plain_load(in) && shape_bits(in->shape) <= k->thread_bits &&
           is_never_written(k->tiles, k->facts, in->args[ACCESS_POINTER]);
}

typedef struct Hoisting {
    Ref *after; /* for each load to move, the instruction that it must follow */
    Ref loads[MAX_HOISTED];
    uint32_t count;
} Hoisting;

static Ref visit(Rewrite *rw, Ref ref)
{
    const Hoisting *h = rw->state;

    for (uint32_t i = 0; i < h->count && !is_arithmetic(inst(rw->from, ref)); i++)
        if (h->after[h->loads[i]] < ref && ref < h->loads[i])
            rewrite_early(rw, h->loads[i]);
    rw->to->loc = inst(rw->from, ref)->loc;
    return rw->map[ref] ?: rewrite_copy(rw, ref);
}

void hoist_small_loads(Kernel *k)
{
    const Func *f = k->tiles;
    Hoisting h = {NEW_ARRAY(k->job, Ref, f->insts.count)};
    Ref run_start = 0, last_wait = 0;

    if (programs_communicate(f))
        return;
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);

        for (uint32_t i = 0; i < in->count; i++)
            h.after[ref] = MAX(h.after[ref], is_arithmetic(inst(f, in->args[i])) ? h.after[in->args[i]] : in->args[i]);
        if (op_is(in->op, OPENS) || in->op == OP_ELSE || in->op == OP_END || in->op == OP_ASSERT)
            run_start = ref;
        else if (in->op == OP_DOT || is_fold(in->op))
            last_wait = ref;
        else if (may_hoist(k, ref) && (h.after[ref] = MAX(h.after[ref], run_start)) < last_wait &&
                 h.count < MAX_HOISTED)
            h.loads[h.count++] = ref;
    }
    if (h.count) {
        k->tiles = rewrite(f, &(Pass){visit}, &h);
        k->facts = analyze(k->tiles);
    }
}
