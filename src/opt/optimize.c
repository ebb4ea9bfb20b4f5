/* The order of the passes. */
#include "opt/opt.h"
#include "opt/rewrite.h"

Func *optimize(const Func *f, const eft_options *options, const GpuTarget *target)
{
    f = specialize(f);
    f = detach_invariants(f);
    f = close_inductions(f);
    f = widen_offsets(f);
    f = pack_programs(f, target);
    f = use_ranges(f);
    if (!options->no_fp_fusion)
        f = contract(f);
    f = legalize(f, target);
    return rewrite(f, &(Pass){0}, NULL);
}
