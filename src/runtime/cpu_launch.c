/* Running a variant's programs on the CPU: alone if that is quick, else on the pool with the host paused.
 *
 * The code generator's estimate decides, unless the kernel has loops of unknown length. Then the time of its last
 * launch does, scaled up by as much as its integer arguments have grown, and a launch that was expected to be quick
 * keeps an eye on the clock. Both err towards the pool, where a mistake costs only microseconds. */
#include "runtime/cpu_sums.h"
#include "runtime/guard.h"
#include "runtime/host_stream.h"
#include "runtime/kernel.h"
#include "runtime/pool.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    QUICK_NANOSECONDS = 20000, /* a few times what it costs the caller to wake a thread */
    CHUNK_NANOSECONDS = 2000,
    LEAST_CHUNKS = 4, /* for each thread, in case the estimate is low */
    BATCH_GROWTH = 8
};

typedef struct CpuLaunch {
    eft_variant *variant;
    const CpuArgument *values;
    int grid[4]; /* see CpuEntry */
    int64_t programs;
    int64_t first; /* those before it ran before the pool was called in */
    _Atomic int64_t nanoseconds;
    atomic_int has_failed;
    Interruptible interruptible;
    int shares; /* that the programs are cut into, if each is to have sums of its own */
} CpuLaunch;

typedef struct Chunk {
    const CpuLaunch *launch;
    const CpuArgument *values;
    int64_t first, last;
    void *scratch;
    CpuFault fault;
    bool failed_check;
} Chunk;

/* Faults */

static int64_t element_index(uint64_t address, const CpuArgument *pointer, Elem pointee)
{
    return (int64_t)(address - pointer->bits) >> trailing_zeros(elem_size(pointee));
}

static eft_status report_fault(const Chunk *chunk, uint64_t address)
{
    const eft_variant *variant = chunk->launch->variant;
    const CpuFault *fault = &chunk->fault;
    char who[128];

    if (fault->site < 0 || fault->site >= variant->cpu.site_count)
        return set_error(EFT_KERNEL_FAULT,
                         "%s cannot reach address 0x%" PRIx64 "; check that its arrays are in this process's memory, "
                         "and as large as they claim",
                         variant->info.name, address);
    const FaultSite *site = &variant->cpu.sites[fault->site];
    if (site->op == OP_ASSERT)
        return error_at(EFT_KERNEL_FAULT, site->spot, "program (%d, %d, %d) fails an assertion%s%s", fault->program[0],
                        fault->program[1], fault->program[2], *site->text ? ": " : "", site->text);
    const char *verb = site->op == OP_LOAD ? "loads" : site->op == OP_STORE ? "stores to" : "updates";
    snprintf(who, sizeof who, "program (%d, %d, %d) %s", fault->program[0], fault->program[1], fault->program[2], verb);
    if (site->slot < 0)
        return error_at(EFT_KERNEL_FAULT, site->spot,
                        "%s address 0x%" PRIx64 ", which it cannot reach; check the pointer and the mask", who,
                        address);

    const SlotUse *use = &variant->family->uses[site->slot];
    const CpuArgument *pointer = &chunk->values[site->slot];
    int64_t index = element_index(address, pointer, use->pointee);
    int64_t lowest = element_index(pointer->begin + elem_size(use->pointee) - 1, pointer, use->pointee);
    int64_t highest = element_index(pointer->end, pointer, use->pointee) - 1;
    if (!chunk->failed_check)
        return error_at(EFT_KERNEL_FAULT, site->spot,
                        "%s element %" PRId64 " of '%s', at address 0x%" PRIx64
                        ", which it cannot reach; check the pointer and the mask",
                        who, index, use->name, address);
    if (lowest > highest)
        return error_at(EFT_KERNEL_FAULT, site->spot, "%s element %" PRId64 " of '%s', which is empty; check the mask",
                        who, index, use->name);
    return error_at(EFT_KERNEL_FAULT, site->spot,
                    "%s element %" PRId64 " of '%s', out of bounds: its storage holds elements %" PRId64 " to %" PRId64
                    "; check the offsets and the mask",
                    who, index, use->name, lowest, highest);
}

/* Running */

static void enter(void *argument)
{
    Chunk *chunk = argument;
    const CpuLaunch *launch = chunk->launch;

    chunk->failed_check = launch->variant->cpu.entry(chunk->values, launch->grid, chunk->first, chunk->last,
                                                     chunk->scratch, &chunk->fault);
}

static eft_status run_programs(const CpuLaunch *launch, const CpuArgument *values, int64_t first, int64_t last)
{
    size_t scratch_size = launch->variant->cpu.scratch_size;
    Chunk chunk = {launch, values, first, last,
                   .fault = {.site = -1, .has_failed = &launch->has_failed, .has_own_sums = values != launch->values}};
    void *address;

    if (scratch_size && !(chunk.scratch = thread_scratch(scratch_size)))
        return set_error(EFT_OUT_OF_MEMORY, "cannot allocate %zu bytes for the tiles of %s", scratch_size,
                         launch->variant->info.name);
    if (!run_guarded(&launch->interruptible, enter, &chunk, &address))
        return report_fault(&chunk, (uintptr_t)address);
    return chunk.failed_check ? report_fault(&chunk, chunk.fault.address) : EFT_OK;
}

static eft_status run_timed(CpuLaunch *launch, const CpuArgument *values, int64_t first, int64_t last)
{
    bool is_timed = launch->variant->cpu.has_unknown_loops;
    int64_t start = is_timed ? monotonic_nanoseconds() : 0;

    eft_status status = run_programs(launch, values, launch->first + first, launch->first + last);
    if (status != EFT_OK)
        launch->has_failed = true;
    if (is_timed)
        launch->nanoseconds += monotonic_nanoseconds() - start;
    return status;
}

static eft_status run_on_pool(void *context, int64_t first, int64_t last)
{
    CpuLaunch *launch = context;

    return run_timed(launch, launch->values, first, last);
}

typedef struct Closing {
    const CpuLaunch *launch;
    const CpuArgument *own;
} Closing;

static void close_own(void *argument)
{
    const Closing *closing = argument;

    close_sums(&closing->launch->variant->cpu, closing->launch->values, closing->own);
}

static eft_status run_shares(void *context, int64_t first, int64_t last)
{
    CpuLaunch *launch = context;
    const eft_variant *variant = launch->variant;
    int64_t count = launch->programs - launch->first, each = (count - 1) / launch->shares + 1;
    CpuArgument *own = open_sums(&variant->cpu, launch->values, variant->family->count);
    eft_status status = run_timed(launch, own ?: launch->values, MIN(first * each, count), MIN(last * each, count));
    void *address;

    if (own && !run_guarded(&launch->interruptible, close_own, &(Closing){launch, own}, &address))
        status = report_fault(&(Chunk){launch, .fault = {.site = -1}}, (uintptr_t)address);
    free(own);
    return status;
}

static eft_status run_rest(CpuLaunch *launch, const eft_host *host, double cost)
{
    const CpuVariant *cpu = &launch->variant->cpu;
    int64_t count = launch->programs - launch->first;
    int64_t grain = MIN((int64_t)(CHUNK_NANOSECONDS / cost), count / pool_threads() / LEAST_CHUNKS);

    /* A program that waits for the one before it would hold up a whole chunk. */
    if (cpu->in_order && cpu->has_unknown_loops)
        grain = 1;
    void *paused = pause_host(host);
    launch->shares = cpu->sum_count ? summing_threads(cpu, launch->values, count) : 0;
    eft_status status = launch->shares ? pool_run(run_shares, launch, launch->shares, 1, false)
                                       : pool_run(run_on_pool, launch, count, grain, cpu->in_order);
    /* Before resuming, since a launch that shares the code may be waiting for it with the host's lock held. */
    status = end_interruptible(&launch->interruptible, status);
    resume_host(host, paused);
    return status;
}

/* Roughly log2 of the product of the integer arguments. */
static int magnitude_of(const CpuLaunch *launch)
{
    const Family *family = launch->variant->family;
    int magnitude = 0;

    for (size_t i = 0; i < family->count; i++)
        if (is_integer(family->uses[i].elem)) {
            int64_t integer = bits_to_integer(family->uses[i].elem, launch->values[i].bits);
            magnitude += bit_length((uint64_t)(integer < 0 ? ~integer : integer) / 2);
        }
    return magnitude;
}

/* Runs ever larger batches on this thread, until none is left or the time of a quick launch has passed. */
static eft_status run_while_quick(CpuLaunch *launch)
{
    int64_t start = monotonic_nanoseconds(), elapsed = 0;

    for (int64_t batch = 1; launch->first < launch->programs && elapsed < QUICK_NANOSECONDS; batch *= BATCH_GROWTH) {
        int64_t last = launch->first + MIN(batch, launch->programs - launch->first);
        TRY(run_programs(launch, launch->values, launch->first, last));
        launch->first = last;
        elapsed = monotonic_nanoseconds() - start;
    }
    atomic_store_explicit(&launch->nanoseconds, elapsed, memory_order_relaxed);
    return EFT_OK;
}

static eft_status run_with_unknown_loops(CpuLaunch *launch, const eft_host *host)
{
    CpuVariant *cpu = &launch->variant->cpu;
    int magnitude = magnitude_of(launch), growth = magnitude - cpu->magnitude;
    double cost = growth > 0 ? ldexp(cpu->cost, growth) : cpu->cost;
    /* Programs that all fit on the threads at once may wait for later ones, as on a GPU. */
    bool may_meet = cpu->in_order && launch->programs > 1 && launch->programs <= pool_threads();

    if (!may_meet && cost * (double)launch->programs <= QUICK_NANOSECONDS) {
        TRY(run_while_quick(launch));
        cost = MAX((double)launch->nanoseconds / (double)launch->first, 1);
    }
    if (launch->first < launch->programs)
        TRY(run_rest(launch, host, cost));
    cost = (double)launch->nanoseconds / (double)launch->programs;
    atomic_store_explicit(&cpu->cost, MAX(cost, 1), memory_order_relaxed);
    atomic_store_explicit(&cpu->magnitude, magnitude, memory_order_relaxed);
    return EFT_OK;
}

static eft_status run_launch(CpuLaunch *launch, const eft_host *host)
{
    const CpuVariant *cpu = &launch->variant->cpu;

    if (!cpu->has_unknown_loops && cpu->cost * (double)launch->programs <= QUICK_NANOSECONDS)
        return run_programs(launch, launch->values, 0, launch->programs);
    begin_interruptible(&launch->interruptible, cpu->native);
    eft_status status =
        cpu->has_unknown_loops ? run_with_unknown_loops(launch, host) : run_rest(launch, host, cpu->cost);
    return end_interruptible(&launch->interruptible, status);
}

/* Queuing */

typedef struct QueuedLaunch {
    CpuLaunch launch;
    CpuArgument values[];
} QueuedLaunch;

static eft_status run_queued(void *argument)
{
    QueuedLaunch *queued = argument;

    queued->launch.values = queued->values;
    return run_launch(&queued->launch, &(eft_host){0});
}

eft_status launch_on_cpu(eft_variant *variant, const eft_host *host, const Binding *binding, int64_t programs)
{
    const eft_launch_config *config = binding->config;
    CpuLaunch launch = {
        variant, binding->values, {config->grid[0], config->grid[1], config->grid[2], config->grid[0]}, programs};

    if (variant->cpu.pack_bits) {
        launch.grid[0] = ((launch.grid[0] - 1) >> variant->cpu.pack_bits) + 1;
        launch.programs = launch.grid[0] * config->grid[1] * config->grid[2];
    }
    if (!config->stream)
        return run_launch(&launch, host);

    size_t values_size = binding->count * sizeof(CpuArgument);
    QueuedLaunch *queued = malloc(sizeof *queued + values_size);
    if (!queued)
        return out_of_memory();
    queued->launch = launch;
    memcpy(queued->values, binding->values, values_size);
    variant->was_queued = true;
    eft_status status = host_enqueue(config->device, config->stream, run_queued, queued, sizeof *queued + values_size);
    free(queued);
    return status;
}
