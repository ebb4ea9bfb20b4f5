/* Applies the launch's facts about values: an integer that is 1 becomes the constant, and a pointer passed twice
 * becomes one value. The front end never sees these facts, so they cannot decide whether a kernel compiles. */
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

const Func *specialize(const Func *f)
{
    return rewrite(f, &(Pass){visit}, NULL);
}
