/* Applies the launch's facts about values: an integer that is 1 becomes the constant, and a pointer passed twice
 * becomes one value. The front end never sees these facts, so they cannot decide whether a kernel compiles.
 *
 * It also sees through slots that only ever hold one value. The front end makes them, since it gives a slot to all that
 * a loop may assign, such as the base and strides of a block pointer that is advanced. */
#include "opt/rewrite.h"

static Ref visit(Rewrite *rw, Ref ref)
{
    const Inst *in = inst(rw->from, ref);

    if (in->op == OP_PARAM) {
        const Param *param = &rw->from->params.items[in->index];
        if (param->is_one)
            return ir_const(rw->to, in->elem, SCALAR, 1);
        if (param->same_as)
            return ir_build(rw->to, (Inst){OP_PARAM, in->elem, .index = param->same_as - 1U});
    }
    return rewrite_copy(rw, ref);
}

static Ref origin_of(const Ref *origins, Ref ref)
{
    while (origins[ref])
        ref = origins[ref];
    return ref;
}

/* The value from before the region that is all that a slot is ever given, or 0. */
static Ref only_value(const Func *f, const Ref *origins, Ref region, uint32_t slot)
{
    bool loops = is_loop(inst(f, region)->op);
    Ref only = loops ? origin_of(origins, inst(f, region)->args[slot]) : 0;

    for (Ref jump = region; (jump = next_jump(f, region, jump));) {
        Ref value = origin_of(origins, inst(f, jump)->args[slot]);
        if (loops && value == carried(region, slot))
            continue;
        if (value > region || (only && value != only))
            return 0;
        only = value;
    }
    return only;
}

static Ref decode(Rewrite *rw, Ref slot, Ref reader, Ref held)
{
    const Ref *origins = rw->state;

    (void)slot;
    return origins[reader] ? rw->map[origins[reader]] : held;
}

/* Inner regions end first, so each is settled before the one around it needs to be. */
const Func *specialize(const Func *f)
{
    Ref *origins = NEW_ARRAY(f->job, Ref, f->insts.count);

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        if (is_slot(f, ref) && (origins[ref] = only_value(f, origins, in->owner, in->index)) &&
            is_loop(inst(f, in->owner)->op))
            origins[carried(in->owner, in->index)] = origins[ref];
    }
    return rewrite(f, &(Pass){visit, .decode = decode}, origins);
}
