/* Blocks as they run: what the scheduler and the library's services share. */
#pragma once

#include "sim/program.h"

#include <setjmp.h>

/* What memory and registers hold before they are written: a NaN in f16 and fp8, and a huge number in all else. */
enum { POISON = 0x7f };

/* Each is a mask of lanes. One that is alive is in exactly one of the others, unless it is running. */
typedef struct Warp {
    u32 alive, ready, paused, meeting;
    u32 at_barrier; /* while the rest of the warp comes */
    u32 held;       /* by a barrier that has counted the warp */
    u32 released;   /* from a barrier. Like those that paused, they are ready in the next round. */
} Warp;

typedef struct Barrier {
    u32 warps;    /* that it holds */
    u32 arrived;  /* threads, in whole warps */
    u32 expected; /* 0 for all */
    u32 first_thread;
} Barrier;

/* Work in the background, oldest first. Each item starts with a u32, the number of its group. */
typedef struct Queue {
    void *items;
    u32 count, capacity, open_group;
} Queue;

typedef struct Worker Worker;

/* The memory and state of one block. It serves one block after another. */
typedef struct Resident {
    Block block;
    Worker *worker;
    struct Resident *next;
    bool is_running;
    u64 number;
    u32 common_point; /* of all its threads, which are all ready; else SEVERAL_POINTS, and `warps` is in use */
    u32 live_warps;
    u64 state_hash; /* when it last gave way */
    Warp warps[SIM_MAX_THREADS / WARP_SIZE];
    Barrier barriers[BARRIER_COUNT];
    u8 *frames;
    Queue *copies; /* by thread */
    Queue products[SIM_MAX_THREADS / WARP_SIZE], boxes;
} Resident;

struct Worker {
    SimLaunch *launch;
    const SimProgram *program;
    Region *const *regions;
    u32 index, thread_count, warp_count;
    u32 frame_stride, local_stride; /* of each thread's two stacks */
    Resident *first;
    u64 next_block, last_block; /* of those that it has taken */
    bool is_idle, has_read_clock;
    /* The latest access to memory that may not be mapped. */
    Resident *unchecked_block;
    const Thread *unchecked_thread;
    u32 unchecked_site;
    u64 unchecked_address;
    jmp_buf escape;
};

static inline const Site *site_at(const Resident *r, u32 point)
{
    const SimProgram *program = r->worker->program;
    return &program->sites.items[program->points.items[point].site];
}

static inline u64 mail_address(const u32 *mail)
{
    return *(const Unaligned *)mail;
}

/* In a swizzle `width` bytes wide, the 16-byte pieces of shared memory are permuted by their line of 128 bytes. */
static inline u32 swizzled(u32 address, u32 width)
{
    return address ^ (address >> 3 & (width - 16));
}

/* schedule.c */

/* Runs until the block ends, and returns true, or until it has spun for a while. */
bool run_block(Resident *r);
/* Ends the launch, since no thread of the block can go on. */
_Noreturn void report_deadlock(Resident *r, const char *why);

/* fault.c */

typedef struct Fault {
    eft_fault kind;
    const Resident *block;
    const Thread *thread; /* NULL with no site */
    const Site *site;
    const char *message;
    /* Optionally, another thread's part in it. */
    const Site *other_site;
    const char *note;
} Fault;

void record_fault(const Fault *fault);
/* Records it and unwinds the worker. */
_Noreturn void raise_fault(const Fault *fault);
_Noreturn void fault_at(const Resident *r, const Thread *t, const Site *site, eft_fault kind, const char *format, ...)
    PRINTF_LIKE(5, 6);

/* access.c */

typedef struct Access {
    PtxSpace space;
    u64 address;
    u32 size, alignment;
    bool writes;
} Access;

/* The bytes of an access that the library makes for a thread; a fault if there are none. */
u8 *locate_access(Resident *r, const Thread *t, const Site *site, Access access);
/* A string at a generic address, which is cut after `limit` characters. Sets `length`. */
const char *locate_string(Resident *r, const Thread *t, const Site *site, u64 address, size_t limit, size_t *length);
u8 *reach_memory(Block *block, Thread *t, u32 site, u64 address);

/* services.c */

void serve_thread(Block *block, Thread *t, u32 site);
/* Of the function that the thread is in. */
u32 frame_size_of(const Resident *r, const Thread *t);
/* These move a thread, which is at a point of their kind, to the point that it goes on from. */
void enter_function(Resident *r, Thread *t);
void leave_function(Resident *r, Thread *t);

/* async.c */

void serve_async(Resident *r, Thread *t, const Site *site);
/* A zeroed item in the open group. */
void *queue_add(Resident *r, const Thread *t, const Site *site, Queue *queue, size_t size);
/* Finishes and removes all but the `pending` latest committed groups; -1 takes the open one too. */
void queue_finish(Resident *r, Queue *queue, size_t size, s32 pending, void (*finish)(Resident *, const void *));

/* print.c: returns what vprintf does. */
int print_formatted(Resident *r, const Thread *t, const Site *site, u64 format, u64 arguments);

/* warp.c and matrix.c: each does the site's instruction for the lanes of `members`. `lanes` is the warp's first. */

void meet_lanes(Resident *r, Thread *lanes, u32 members, const Site *site);
void meet_for_matrix(Resident *r, Thread *lanes, const Site *site);
