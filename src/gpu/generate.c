#include "gpu/gpu.h"
#include "gpu/kernel.h"

enum { DEFAULT_WARPS = 4, MAX_REGISTER_BITS = 7 };

/* Only inline PTX can observe the warps. Otherwise `num_warps` yields where threads would idle or tiles would not fit
 * in registers.
 */
static int choose_thread_bits(const Func *f, const eft_options *options)
{
    int asked = WARP_BITS + trailing_zeros(options->num_warps ?: DEFAULT_WARPS), largest = 0;
    bool has_dot = false;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        if (inst(f, ref)->op == OP_ASM)
            return asked;
        largest = MAX(largest, lane_bits(f, ref));
        has_dot |= inst(f, ref)->op == OP_DOT;
    }
    int needed = has_dot ? 0 : largest - MAX_REGISTER_BITS;
    return MIN(MAX(MIN(asked, largest), MAX(needed, WARP_BITS)), MAX_THREAD_BITS);
}

GpuCode generate_ptx(const Func *f, const eft_options *options, int capability)
{
    Kernel *k = NEW(f->job, Kernel);
    /* The prefix keeps a kernel's name clear of PTX's own words. */
    const char *entry = job_format(f->job, "eft_%s", plain_name(f->job, f->name));

    *k = (Kernel){f->job, f, analyze(f), capability, choose_thread_bits(f, options), options->max_registers};
    k->declarations.job = f->job;
    choose_vector_bits(k);
    plan_layouts(k);
    distribute(k);
    place_barriers(k);
    return (GpuCode){print_ptx(k, entry), entry, 1 << k->thread_bits, k->shared_size};
}
