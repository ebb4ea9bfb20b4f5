/* What a kernel does to the world outside one program. */
#include "opt/opt.h"
#include "opt/rewrite.h"

/* An address may also pass through 64-bit integers, but what is loaded or used as an offset is another matter. */
static bool carries_address(const Func *f, Ref ref, uint32_t operand, void *state)
{
    const Inst *in = inst(f, ref);

    (void)state;
    return op_is(in->op, PURE) && elem_width(inst(f, in->args[operand])->elem) == 64 &&
           (in->op != OP_OFFSET || operand == 0);
}

static Ref *find_accesses(const Func *f, Op plain)
{
    Ref *accesses = NEW_ARRAY(f->job, Ref, f->params.count);
    bool *is_source = NEW_ARRAY(f->job, bool, f->insts.count);

    /* The marks only grow, so a parameter is first marked by the first access that reaches it. */
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        if (in->op != plain && in->op != OP_ATOMIC)
            continue;
        Ref root = in->args[ACCESS_POINTER];
        while (inst(f, root)->op == OP_OFFSET || inst(f, root)->op == OP_VIEW)
            root = inst(f, root)->args[0];
        if (is_source[root])
            continue;
        is_source[root] = true;
        mark_sources(f, is_source, carries_address, NULL);
        for (Ref source = 1; source < ref; source++) {
            const Inst *param = inst(f, source);
            if (is_source[source] && param->op == OP_PARAM && param->elem == PTR && !accesses[param->index])
                accesses[param->index] = ref;
        }
    }
    return accesses;
}

Ref *find_writes(const Func *f)
{
    return find_accesses(f, OP_STORE);
}

Ref *find_reads(const Func *f)
{
    return find_accesses(f, OP_LOAD);
}

bool programs_communicate(const Func *f)
{
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        if (is_ordered(in))
            return true;
        if (in->op == OP_ASM && in->assembly.has_effect)
            return true;
        for (uint32_t i = 0; i < in->count; i++)
            if (inst(f, in->args[i])->op == OP_ATOMIC)
                return true;
    }
    return false;
}
