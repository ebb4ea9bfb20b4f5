/* Launches on the sim.
 *
 * Most launches in a test take far less time than an optimising compiler would, so a kernel is first compiled without
 * optimisation, unless it is tiny or the launch is plainly large. Once it has run for about as long as the next tier
 * would take to compile, it moves up to that, in the middle of a launch if need be. This never costs much over twice
 * the best choice. */
#include "runtime/guard.h"
#include "runtime/pool.h"
#include "runtime/sim_device.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_BLOCK_DEPTH = 64,
    MAX_GRID_SIDE = 65535,
    REPORTED_REGISTERS = 32,
    WORKSPACE_SIZE = 64,
    GUESSED_TRIPS = 8,
    TINY_KERNEL = 40, /* instructions */
    /* In instructions that threads execute: what is worth waking a worker for, or taking at once. */
    WORK_PER_WORKER = 1 << 18
};

/* Rough costs. */
#define QUICK_SECONDS_PER_INSTRUCTION 2e-9
#define OPTIMISER_SECONDS 0.03
#define OPTIMISER_SECONDS_PER_INSTRUCTION 4e-4
#define OPTIMISER_SECONDS_PER_VECTOR_LOOP 0.03

#ifdef __x86_64__
#define THIS_PROCESSOR "-march=native", "-mprefer-vector-width=512",
#else
#define THIS_PROCESSOR
#endif
#define COMMON_FLAGS "-w", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno", THIS_PROCESSOR NULL

/* Compiling */

static eft_status need_kernel(SimEntry *entry)
{
    claim(&entry->building);
    eft_status status =
        entry->kernel ? EFT_OK : sim_translate(&entry->job, entry->module->parsed, entry->function, &entry->kernel);
    unclaim(&entry->building);
    return status;
}

/* Makes sure of code of this tier or a better. */
static eft_status need_code(SimEntry *entry, Tier tier)
{
    static const char *const flags[TIER_COUNT][12] = {
        {"-O0", COMMON_FLAGS}, {"-O2", COMMON_FLAGS}, {"-O2", "-ftree-vectorize", "-DVECTORS", COMMON_FLAGS}};
    eft_status status = EFT_OK;

    claim(&entry->building);
    if (tier >= entry->tier && !entry->code[tier] &&
        (status = native_load(entry->kernel->source, flags[tier], &entry->code[tier])) == EFT_OK) {
        entry->regions[tier] = native_symbol(entry->code[tier], "regions");
        entry->seconds = 0;
        entry->tier = tier;
    }
    unclaim(&entry->building);
    return status;
}

static Tier best_tier(const SimKernel *kernel)
{
    return kernel->vector_loops ? TIER_VECTORISED : TIER_OPTIMISED;
}

/* For a tier above the quick one. */
static double compile_seconds(const SimKernel *kernel, Tier tier)
{
    return OPTIMISER_SECONDS + OPTIMISER_SECONDS_PER_INSTRUCTION * kernel->instructions +
           (tier == TIER_VECTORISED ? OPTIMISER_SECONDS_PER_VECTOR_LOOP * kernel->vector_loops : 0);
}

static uint32_t max_threads(const SimEntry *entry)
{
    uint32_t declared = entry->function->max_threads;
    return declared ? MIN(declared, SIM_MAX_THREADS) : SIM_MAX_THREADS;
}

eft_status sim_entry_describe(eft_entry *public_entry, eft_entry_info *info)
{
    SimEntry *entry = (SimEntry *)public_entry;

    TRY(need_kernel(entry));
    *info = (eft_entry_info){.registers = REPORTED_REGISTERS,
                             .max_threads = (int)max_threads(entry),
                             .capability = entry->module->parsed->capability,
                             .static_shared_memory = entry->kernel->shared_size,
                             .local_memory = entry->kernel->local_size};
    return EFT_OK;
}

/* Running */

/* Copied as bytes into a stream's queue. The host arrays follow it, and then the parameters. */
typedef struct Request {
    SimEntry *entry;
    eft_entry_config config;
    eft_array host_arrays[];
} Request;

static double product(const uint32_t sides[3])
{
    return (double)sides[0] * sides[1] * sides[2];
}

typedef struct Run {
    SimLaunch *launch;
    Interruptible interruptible;
} Run;

static eft_status run_worker(void *context, int64_t index, UNUSED int64_t last)
{
    const Run *run = context;
    SimLaunch *launch = run->launch;
    void *worker = thread_scratch(sim_worker_size(launch)), *fault_address;

    if (!worker)
        return out_of_memory();
    sim_worker_start(worker, launch, (uint32_t)index);
    sim_worker_finish(worker, !run_guarded(&run->interruptible, sim_worker_run, worker, &fault_address));
    return EFT_OK;
}

static eft_status run_blocks(SimEntry *entry, SimLaunch *launch, Tier tier)
{
    const SimKernel *kernel = entry->kernel;
    double blocks = product(launch->config.grid), start = sim_seconds();
    double per_worker = kernel->has_loop ? 1 : WORK_PER_WORKER / (product(launch->config.block) * kernel->instructions);

    launch->regions = entry->regions[tier];
    launch->deadline = tier < best_tier(kernel) ? start + compile_seconds(kernel, tier + 1) - entry->seconds : 0;
    launch->grain = (uint64_t)MAX(per_worker, 1);
    Run run = {launch};
    begin_interruptible(&run.interruptible, entry->code[tier]);
    eft_status status =
        pool_run(run_worker, &run, (int64_t)MIN(pool_threads(), MAX(blocks / launch->grain, 1)), 1, true);
    status = end_interruptible(&run.interruptible, status);
    entry->seconds = entry->seconds + (sim_seconds() - start);
    if (launch->has_failed && status != EFT_INTERRUPTED) {
        entry->entry.device->fault = launch->fault;
        status = set_error(EFT_KERNEL_FAULT, "%s", launch->message ? launch->message : "the kernel faulted");
    }
    free(launch->message);
    return status;
}

static eft_status run_request(void *argument)
{
    const Request *request = argument;
    SimEntry *entry = request->entry;
    SimLaunch launch = {.kernel = entry->kernel,
                        .config = request->config,
                        .memory = &sim_memory,
                        .parameters = (const uint8_t *)&request->host_arrays[request->config.host_array_count],
                        .variables = entry->module->variables,
                        .failure_lock = PTHREAD_MUTEX_INITIALIZER};

    launch.config.host_arrays = request->host_arrays;
    if (launch.config.cooperative)
        TRY(sim_allocate(EFT_MEMORY_DEVICE, WORKSPACE_SIZE, &launch.workspace, NULL));
    sim_pin_memory();
    eft_status status;
    for (Tier tier = entry->tier; (status = run_blocks(entry, &launch, tier)) == EFT_OK; tier = entry->tier)
        if ((double)launch.next_block >= product(launch.config.grid) || (status = need_code(entry, tier + 1)) != EFT_OK)
            break;
    sim_unpin_memory();
    if (launch.workspace)
        sim_release(launch.workspace);
    return status;
}

static eft_status check_shape(const SimEntry *entry, const eft_entry_config *config)
{
    const uint32_t *block = config->block, *grid = config->grid, *required = entry->function->required_threads;
    const char *name = entry->function->name;
    size_t limit = entry->entry.device->info.shared_memory, fixed = entry->kernel->shared_size;

    if (!product(grid) || grid[0] > INT32_MAX || grid[1] > MAX_GRID_SIDE || grid[2] > MAX_GRID_SIDE)
        return set_error(EFT_BAD_ARGUMENT, "the grid (%u, %u, %u) must be from (1, 1, 1) to (%d, %d, %d)", grid[0],
                         grid[1], grid[2], INT32_MAX, MAX_GRID_SIDE, MAX_GRID_SIDE);
    if (!product(block) || product(block) > max_threads(entry) || block[2] > MAX_BLOCK_DEPTH)
        return set_error(EFT_BAD_ARGUMENT,
                         "a block of %s has from 1 to %u threads, and at most %d along z, not (%u, %u, %u)", name,
                         max_threads(entry), MAX_BLOCK_DEPTH, block[0], block[1], block[2]);
    if (required[0] && memcmp(required, block, sizeof config->block) != 0)
        return set_error(EFT_BAD_ARGUMENT, "%s requires blocks of (%u, %u, %u), not (%u, %u, %u)", name, required[0],
                         required[1], required[2], block[0], block[1], block[2]);
    if (fixed > limit || config->dynamic_shared_memory > limit - fixed)
        return set_error(EFT_OUT_OF_RESOURCES, "%s needs %zu + %zu bytes of shared memory, but a block has at most %zu",
                         name, fixed, config->dynamic_shared_memory, limit);
    return EFT_OK;
}

static Tier least_tier(const SimKernel *kernel, const eft_entry_config *config)
{
    double work =
        product(config->grid) * product(config->block) * kernel->instructions * (kernel->has_loop ? GUESSED_TRIPS : 1);

    if (work * QUICK_SECONDS_PER_INSTRUCTION < compile_seconds(kernel, TIER_OPTIMISED))
        return kernel->instructions <= TINY_KERNEL ? TIER_OPTIMISED : TIER_QUICK;
    return kernel->vector_loops == 1 ? TIER_VECTORISED : TIER_OPTIMISED;
}

eft_status sim_entry_launch(eft_entry *public_entry, const eft_entry_config *config, void *const *parameters)
{
    SimEntry *entry = (SimEntry *)public_entry;
    const PtxVariables *declared = &entry->function->parameters;
    size_t arrays_size = config->host_array_count * sizeof(eft_array);
    size_t size = sizeof(Request) + arrays_size + entry->function->parameter_size;

    for (uint32_t i = 0; i < declared->count; i++)
        if (!parameters || !parameters[i])
            return set_error(EFT_BAD_ARGUMENT, "parameter %u of %s has no value", i, entry->function->name);
    TRY(need_kernel(entry));
    TRY(check_shape(entry, config));
    TRY(need_code(entry, least_tier(entry->kernel, config)));

    Request *request = calloc(1, size);
    if (!request)
        return out_of_memory();
    *request = (Request){entry, *config};
    if (arrays_size)
        memcpy(request->host_arrays, config->host_arrays, arrays_size);
    for (uint32_t i = 0; i < declared->count; i++)
        memcpy((uint8_t *)request->host_arrays + arrays_size + declared->items[i]->offset, parameters[i],
               declared->items[i]->size);
    eft_status status = host_enqueue(public_entry->device, config->stream, run_request, request, size);
    free(request);
    return status;
}
