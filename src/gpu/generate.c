/* Runs the back end's stages, and shares a multiprocessor's memory and registers out among blocks. */
#include "gpu/dot.h"
#include "gpu/gpu.h"
#include "gpu/profile.h"
#include "opt/opt.h"

enum { DEFAULT_STAGES = 3, MAX_UNASKED_STAGES = 5, MAX_STAGES = 12, RESERVED_SHARED = 1 << 10 };
enum {
    REGISTER_FILE = 1 << 16,
    REGISTER_UNIT = 8,
    MAX_REGISTERS = 255,
    SPARE_REGISTERS = 30,
    FEWEST_REGISTERS = 128,
    SHORT_KERNEL = 1000
};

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
    hoist_small_loads(k);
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

static int register_share(const Kernel *k, int blocks)
{
    return MIN(REGISTER_FILE / MAX(blocks, 1) >> k->thread_bits & ~(REGISTER_UNIT - 1), MAX_REGISTERS);
}

/* `num_stages` is a hint too: a pipeline gets as many, and one more, as leave room for the blocks that are wanted.
 * Where that makes registers scarce, it leaves the memory to the cache, which holds what is spilled. */
static Kernel *lower(const Kernel *start, int stages)
{
    Kernel *k = with_stages(start, stages);
    int wanted = k->pipelines.count ? blocks_wanted(k) : 0, blocks = blocks_that_fit(k);

    if (wanted > 1)
        blocks = MIN(wanted, blocks_that_fit(with_stages(start, 2)));
    if (wanted > 1 && register_share(k, blocks) <= FEWEST_REGISTERS)
        stages = 2;
    else
        stages += stages < MAX_UNASKED_STAGES;
    for (;; stages--) {
        k = k->pipelines.count ? with_stages(start, stages) : k;
        if (k->pipelines.count && blocks_that_fit(k) < MAX(stages > 2 ? blocks : 0, 1))
            continue;
        k->is_persistent = wanted == 1 && k->boxes.count && blocks_that_fit(k) == 1 && has_even_work(k->tiles);
        choose_vector_bits(k);
        plan_layouts(k);
        distribute(k);
        k->min_blocks = k->has_warpgroups ? MIN(wanted, blocks_that_fit(k)) : 0;
        if (blocks_that_fit(k) || !k->pipelines.count)
            return k;
    }
}

static int count_live(const Func *f)
{
    const bool *is_live = find_live(f);
    int count = 0;

    for (Ref ref = 1; ref < f->insts.count; ref++)
        count += is_live[ref] && !is_frame(inst(f, ref)->op);
    return count;
}

/* Given any limit, even a block's size, the driver's linker spends all the registers that it allows on starting loads
 * early, instead of weighing them against more blocks. That suits a short kernel; a long one gets no limit, 0, unless
 * its pipeline or the size of its tiles calls for one. */
static int register_limit(const Kernel *k, int asked)
{
    int most = register_share(k, 1), share = register_share(k, k->min_blocks);
    int needed = (int)(peak_bytes(k->tiles) / 4 >> k->thread_bits) + SPARE_REGISTERS;

    if (asked || share < most)
        return MIN(asked ?: share, most);
    if (most < MAX_REGISTERS)
        return needed > most ? most : 0;
    return !k->buffers.count && count_live(k->thread) < SHORT_KERNEL ? most : 0;
}

GpuCode generate_ptx(const Func *f, const eft_options *options, const GpuTarget *target)
{
    Kernel start = {f->job, f, analyze(f), target->capability, .declarations = {f->job}};

    start.thread_bits = choose_thread_bits(&start, options->num_warps);
    load_ahead(&start, target->few_program_bits);
    Kernel *k = lower(&start, MIN(MAX(options->num_stages ?: DEFAULT_STAGES, 2), MAX_STAGES));
    /* The prefix keeps a kernel's name clear of PTX's own words. */
    const char *entry = job_format(f->job, "eft_%s", plain_name(f->job, f->name));

    place_barriers(k);
    int most = register_share(k, 1), limit = register_limit(k, options->max_registers);
    const char *limited = !limit && most < MAX_REGISTERS ? print_ptx(k, entry, most) : NULL;
    return (GpuCode){print_ptx(k, entry, limit),
                     limited,
                     entry,
                     1 << k->thread_bits,
                     k->shared_size,
                     k->boxes.items,
                     k->boxes.count,
                     k->is_persistent};
}
