#include "gpu/dot.h"
#include "gpu/gpu.h"

enum { DEFAULT_STAGES = 3, MAX_UNASKED_STAGES = 5, MAX_STAGES = 12, RESERVED_SHARED = 1 << 10 };

/* The most that one block may have. */
static uint32_t shared_limit(int capability)
{
    return (capability < 80 ? 64 : capability == 80 ? 163 : capability >= 90 && capability < 120 ? 227 : 99) << 10;
}

static int blocks_that_fit(const Kernel *k)
{
    return (int)((shared_limit(k->capability) + RESERVED_SHARED) / (k->shared_size + RESERVED_SHARED));
}

static Kernel *with_stages(const Kernel *start, int stages)
{
    Kernel *k = job_copy(start->job, start, sizeof *start);

    build_pipelines(k, stages);
    k->shared_size = allocate_buffers(k);
    for (Ref ref = 1; ref < k->tiles->insts.count; ref++)
        k->has_warpgroups |= inst(k->tiles, ref)->op == OP_DOT && describe_product(k, ref).engine == BY_WARPGROUP;
    return k;
}

/* `num_stages` is a hint too: a pipeline gets a stage more if that costs no block its place, and fewer if it must. */
static Kernel *lower(const Kernel *start, int stages)
{
    Kernel *k = with_stages(start, stages);

    if (k->pipelines.count && stages < MAX_UNASKED_STAGES) {
        Kernel *deeper = with_stages(start, stages + 1);
        if (blocks_that_fit(deeper) >= MAX(blocks_that_fit(k), 1)) {
            k = deeper;
            stages++;
        }
    }
    for (;; k = with_stages(start, --stages)) {
        if (!blocks_that_fit(k) && k->pipelines.count)
            continue;
        choose_vector_bits(k);
        plan_layouts(k);
        distribute(k);
        if (blocks_that_fit(k) || !k->pipelines.count)
            return k;
    }
}

GpuCode generate_ptx(const Func *f, const eft_options *options, const GpuTarget *target)
{
    Kernel start = {
        f->job, f, analyze(f), target->capability, .max_registers = options->max_registers, .declarations = {f->job}};

    start.thread_bits = choose_thread_bits(&start, options->num_warps);
    load_ahead(&start, target->few_program_bits);
    Kernel *k = lower(&start, MIN(MAX(options->num_stages ?: DEFAULT_STAGES, 2), MAX_STAGES));
    /* The prefix keeps a kernel's name clear of PTX's own words. */
    const char *entry = job_format(f->job, "eft_%s", plain_name(f->job, f->name));

    place_barriers(k);
    return (GpuCode){print_ptx(k, entry), entry, 1 << k->thread_bits, k->shared_size, k->boxes.items, k->boxes.count};
}
