#include "gpu/dot.h"
#include "gpu/gpu.h"

enum { DEFAULT_STAGES = 3, MAX_UNASKED_STAGES = 5, MAX_STAGES = 12, RESERVED_SHARED = 1 << 10 };
enum { REGISTER_FILE = 1 << 16, SPARE_REGISTERS = 30, FEWEST_REGISTERS = 128 };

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

/* The registers of the sums that loops carry, and of the largest product beside them. */
static int accumulator_registers(const Kernel *k)
{
    const Func *f = k->tiles;
    int most = 0, carried_sums = 0, largest = 0;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        int registers = in->op == OP_DOT || in->op == OP_CARRIED
                            ? (elem_size(in->elem) << lane_bits(f, ref)) / 4 >> k->thread_bits
                            : 0;
        if (is_loop(in->op))
            carried_sums = largest = 0;
        if (in->op == OP_CARRIED)
            carried_sums += registers;
        else if (in->op == OP_DOT && (inst(f, in->args[2])->op == OP_CONST || carried_sums < registers))
            largest = MAX(largest, registers);
        most = MAX(most, carried_sums + largest);
    }
    return most;
}

/* While a dot is waited for, or is done by the threads themselves, only other warps can keep a multiprocessor busy.
 * That gains more than a deep pipeline does, so such a kernel asks for as many blocks as its sums leave registers for.
 */
static int blocks_wanted(const Kernel *k)
{
    bool all_lag = true;

    for (uint32_t i = 0; i < k->pipelines.count; i++)
        all_lag &= k->pipelines.items[i]->lagging_dots > 0;
    int registers = MAX(accumulator_registers(k) + SPARE_REGISTERS,
                        k->has_warpgroups ? FEWEST_REGISTERS : FEWEST_REGISTERS * 3 / 4);
    return all_lag ? 1 : MAX(REGISTER_FILE / registers >> k->thread_bits, 1);
}

/* `num_stages` is a hint too: a pipeline gets more stages while they cost no block its place, and fewer if it must. */
static Kernel *lower(const Kernel *start, int stages)
{
    Kernel *k = with_stages(start, stages);
    int wanted = blocks_wanted(k);

    if (k->pipelines.count && blocks_that_fit(k) < wanted && stages > 2 &&
        blocks_that_fit(with_stages(start, 2)) > blocks_that_fit(k)) {
        wanted = MIN(wanted, blocks_that_fit(with_stages(start, 2)));
        while (blocks_that_fit(k) < wanted)
            k = with_stages(start, --stages);
    } else if (k->pipelines.count && stages < MAX_UNASKED_STAGES) {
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
        k->min_blocks = k->has_warpgroups ? MIN(wanted, blocks_that_fit(k)) : 0;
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
