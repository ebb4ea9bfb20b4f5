/* A worker takes blocks in index order and runs each to its end.
 *
 * A block that spins may be waiting for one that has not started, so the worker then starts another beside it and lets
 * them take turns. If a turn changes nothing in any of them the worker is idle, and when every worker in the process
 * has been idle for some seconds, nothing but the host could end the wait, and it is reported as a deadlock. */
#include "sim/running.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LINE = 64, MAX_RESIDENTS = 64, TURNS_OF_DOUBT = 16, SPARE_STACK = 32 << 10, DEADLOCK_SECONDS = 5 };

static _Atomic int busy_workers;
/* When a worker last ceased to be busy. */
static _Atomic double last_busy;

double sim_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void set_idle(Worker *worker, bool is_idle)
{
    if (worker->is_idle == is_idle)
        return;
    worker->is_idle = is_idle;
    if (is_idle)
        last_busy = sim_seconds();
    busy_workers += is_idle ? -1 : 1;
}

/* Memory */

static void measure(Worker *worker, const SimLaunch *launch)
{
    const SimProgram *program = launch->kernel->program;
    const u32 *block = launch->config.block;
    u32 spare = program->routines.count > 1 ? SPARE_STACK : 0;

    worker->program = program;
    worker->thread_count = block[0] * block[1] * block[2];
    worker->warp_count = (worker->thread_count + WARP_SIZE - 1) / WARP_SIZE;
    /* Room for every function at once, and then for some recursion. */
    worker->frame_stride = worker->local_stride = spare;
    for (u32 i = 0; i < program->routines.count; i++) {
        worker->frame_stride += program->routines.items[i].frame_size;
        worker->local_stride += program->routines.items[i].local_size;
    }
}

static u32 shared_size(const SimLaunch *launch)
{
    u32 dynamic = (u32)launch->config.dynamic_shared_memory;
    return dynamic ? launch->kernel->program->dynamic_shared_start + dynamic
                   : launch->kernel->program->static_shared_end;
}

/* The parts that follow a Resident in its memory, as offsets from its start. */
typedef struct Layout {
    size_t threads, points, windows, copies, mail, shared, frames, local, size;
} Layout;

static size_t append(size_t *end, size_t count, size_t size)
{
    size_t start = round_up(*end, LINE);

    *end = round_up(start + count * size, LINE);
    return start;
}

static Layout layout_of(const Worker *worker, const SimLaunch *launch)
{
    size_t count = worker->thread_count;
    Layout layout = {.size = sizeof(Resident)};

    layout.windows = append(&layout.size, worker->program->window_count, sizeof(Window));
    layout.copies = append(&layout.size, worker->program->has_queues ? count : 0, sizeof(Queue));
    layout.points = append(&layout.size, worker->warp_count * WARP_SIZE, sizeof(u32));
    layout.threads = append(&layout.size, count, sizeof(Thread));
    layout.shared = append(&layout.size, shared_size(launch), 1);
    layout.frames = append(&layout.size, worker->program->has_columns ? COLUMN_LENGTH : count, worker->frame_stride);
    layout.local = append(&layout.size, count, worker->local_stride);
    layout.mail = append(&layout.size, count, MAIL_WORDS * sizeof(u32));
    return layout;
}

static void reset_stacks(Resident *r, Thread *t)
{
    t->frame = r->frames + (size_t)t->index * r->worker->frame_stride;
    t->local_base = 0;
    t->local_top = r->worker->program->routines.items[0].local_size;
}

static Resident *set_up_resident(Worker *worker, u8 *memory)
{
    const SimLaunch *launch = worker->launch;
    const Routine *entry = worker->program->routines.items;
    const u32 *size = launch->config.block;
    Layout layout = layout_of(worker, launch);
    Resident *r = memset(memory, 0, layout.threads);

    r->worker = worker;
    r->frames = memory + layout.frames;
    r->copies = (Queue *)(memory + layout.copies);
    r->block = (Block){.shared_size = shared_size(launch),
                       .dynamic_shared_size = (u32)launch->config.dynamic_shared_memory,
                       .worker = worker->index,
                       .shared = memory + layout.shared,
                       .parameters = launch->parameters,
                       .variables = launch->variables,
                       .workspace = launch->workspace,
                       .windows = (Window *)(memory + layout.windows),
                       .threads = (Thread *)(memory + layout.threads),
                       .points = (u32 *)(memory + layout.points),
                       .reach = reach_memory,
                       .serve = serve_thread};
    memcpy(r->block.ntid, size, sizeof r->block.ntid);
    memcpy(r->block.nctaid, launch->config.grid, sizeof r->block.nctaid);

    if (worker->program->has_columns)
        memset(r->frames, POISON, (size_t)COLUMN_LENGTH * entry->frame_size);
    for (u32 z = 0, i = 0; z < size[2]; z++) {
        for (u32 y = 0; y < size[1]; y++) {
            for (u32 x = 0; x < size[0]; x++, i++) {
                Thread *t = &r->block.threads[i];
                *t = (Thread){.local = memory + layout.local + (size_t)i * worker->local_stride,
                              .tid = {x, y, z},
                              .index = i,
                              .mail = (u32 *)(memory + layout.mail) + i * MAIL_WORDS};
                reset_stacks(r, t);
                if (entry->frame_size || entry->local_size) {
                    memset(t->frame, POISON, entry->frame_size);
                    memset(t->local, POISON, entry->local_size);
                }
            }
        }
    }
    return r;
}

static void empty_queue(Queue *queue)
{
    free(queue->items);
    *queue = (Queue){0};
}

static void empty_queues(Resident *r)
{
    if (!r->worker->program->has_queues)
        return;
    for (u32 i = 0; i < r->worker->thread_count; i++)
        empty_queue(&r->copies[i]);
    for (u32 i = 0; i < r->worker->warp_count; i++)
        empty_queue(&r->products[i]);
    empty_queue(&r->boxes);
}

size_t sim_worker_size(const SimLaunch *launch)
{
    Worker worker;

    measure(&worker, launch);
    return round_up(sizeof worker, LINE) + layout_of(&worker, launch).size;
}

void sim_worker_start(void *memory, SimLaunch *launch, uint32_t index)
{
    Worker *worker = memory;

    *worker = (Worker){.launch = launch, .regions = launch->regions, .index = index, .is_idle = true};
    measure(worker, launch);
    worker->first = set_up_resident(worker, (u8 *)memory + round_up(sizeof *worker, LINE));
    set_idle(worker, false);
}

void sim_worker_finish(void *memory, bool crashed)
{
    Worker *worker = memory;

    if (crashed && worker->unchecked_block) {
        char message[96];
        snprintf(message, sizeof message, "illegal access at 0x%" PRIx64 ": that memory is not there, or is read-only",
                 worker->unchecked_address);
        record_fault(&(Fault){EFT_FAULT_ADDRESS, worker->unchecked_block, worker->unchecked_thread,
                              &worker->program->sites.items[worker->unchecked_site], message});
    } else if (crashed) {
        record_fault(
            &(Fault){EFT_FAULT_ADDRESS, worker->first, .message = "an array's memory is not there, or is read-only"});
    }
    for (Resident *r = worker->first, *next; r; r = next) {
        next = r->next;
        empty_queues(r);
        if (r != worker->first)
            free(r);
    }
    set_idle(worker, true);
}

/* Blocks */

static bool take_blocks(Worker *worker, bool heeds_deadline)
{
    SimLaunch *launch = worker->launch;
    u64 count = (u64)launch->config.grid[0] * launch->config.grid[1] * launch->config.grid[2];

    if (launch->has_failed || launch->next_block >= count ||
        (heeds_deadline && launch->deadline && sim_seconds() > launch->deadline))
        return false;
    worker->next_block = atomic_fetch_add(&launch->next_block, launch->grain);
    worker->last_block = MAX(worker->next_block, MIN(worker->next_block + launch->grain, count));
    return worker->next_block < worker->last_block;
}

static bool start_block(Worker *worker, Resident *r, bool heeds_deadline)
{
    const SimProgram *program = worker->program;
    u32 *id = r->block.ctaid, *size = r->block.nctaid;

    if (worker->next_block == worker->last_block && !take_blocks(worker, heeds_deadline))
        return false;
    u64 number = worker->next_block++;
    if (number == r->number + 1 && (u64)id[0] + 1 < size[0]) {
        id[0]++;
    } else {
        id[0] = (u32)(number % size[0]); // NOLINT(clang-analyzer-core.DivideZero): a grid has no empty side
        id[1] = (u32)(number / size[0] % size[1]);
        id[2] = (u32)(number / size[0] / size[1]);
    }
    r->number = number;
    r->common_point = ENTRY_POINT;
    r->is_running = true;
    if (r->block.shared_size)
        memset(r->block.shared, POISON, r->block.shared_size);
    for (u32 i = 0; program->routines.count > 1 && i < worker->thread_count; i++)
        reset_stacks(r, &r->block.threads[i]);
    empty_queues(r);
    return true;
}

/* Starts a block beside those that spin, if there is one and room for it. */
static bool start_another(Worker *worker)
{
    Resident **link = &worker->first;
    u32 count = 0;

    for (; *link && (*link)->is_running; link = &(*link)->next)
        count++;
    if (!*link) {
        if (count >= MAX_RESIDENTS && !worker->launch->config.cooperative)
            return false;
        u8 *memory = aligned_alloc(LINE, layout_of(worker, worker->launch).size);
        if (!memory)
            return false;
        *link = set_up_resident(worker, memory);
    }
    return start_block(worker, *link, false);
}

static bool has_changed(Resident *r)
{
    const Worker *worker = r->worker;
    u64 hash = hash_bytes(r->block.points, worker->thread_count * sizeof(u32), r->number), before = r->state_hash;

    for (u32 i = 0; i < worker->thread_count; i++) {
        const Thread *t = &r->block.threads[i];
        const u8 *bottom = r->frames + (size_t)i * worker->frame_stride;
        hash = hash_bytes(bottom, t->frame - bottom + frame_size_of(r, t), hash);
        hash = hash_bytes(t->local, t->local_top, hash);
    }
    r->state_hash = hash_bytes(r->block.shared, r->block.shared_size, hash);
    return r->state_hash != before;
}

/* Until none of the worker's blocks is running. */
static void take_turns(Worker *worker)
{
    for (u32 turn = 1; !worker->launch->has_failed; turn++) {
        Resident *earliest = NULL;
        bool has_ended = false, has_progressed = false;

        worker->has_read_clock = false;
        for (Resident *r = worker->first; r; r = r->next) {
            if (!r->is_running)
                continue;
            r->is_running = !run_block(r);
            has_ended |= !r->is_running;
            has_progressed |= !r->is_running || has_changed(r);
            if (r->is_running && (!earliest || r->number < earliest->number))
                earliest = r;
        }
        /* Threads also pause on their way forward, and those that wait in vain may be counting their tries. */
        bool may_be_stuck = !has_progressed || worker->launch->config.cooperative || turn % TURNS_OF_DOUBT == 0;
        has_progressed |= (!has_ended && may_be_stuck && start_another(worker)) || worker->has_read_clock;
        set_idle(worker, !has_progressed);
        if (!earliest)
            return;
        if (!has_progressed && !busy_workers && sim_seconds() > last_busy + DEADLOCK_SECONDS)
            report_deadlock(earliest, "deadlock: this loop waits for a change that no running thread will make");
        if (!has_progressed)
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
    longjmp(worker->escape, 1);
}

void sim_worker_run(void *memory)
{
    Worker *worker = memory;

    if (setjmp(worker->escape))
        return;
    while (start_block(worker, worker->first, true))
        if (!run_block(worker->first))
            take_turns(worker);
}
