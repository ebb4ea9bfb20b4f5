/* One caller at a time owns the workers. It cuts its items into a share for each thread, opens a gate and starts work.
 * A thread takes chunks from its own share, which keeps the same data in the same cache from run to run, and then from
 * the others'. The caller shuts the gate once no chunk is left, and waits only for the workers that came in, so one
 * that is asleep or descheduled costs nothing. A caller that finds the pool owned works alone until it is free. */
#include "runtime/pool.h"

#include "runtime/machine.h"
#include "runtime/thread.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64,
    SPIN_NANOSECONDS = 50000, /* about what waking a thread costs */
    CHUNK_FRACTION = 8,       /* of what is left of a share: few chunks, yet small ones at the end */
    FAN_OUT = 2               /* the sleepers that each thread wakes */
};

/* The gate's low bits count the workers inside. */
enum { GATE_OPEN = 1 << 30, OWNER_ASLEEP = 1 << 29 };

typedef struct Share {
    _Alignas(2 * CACHE_LINE) _Atomic int64_t next;
    int64_t end;
} Share;

typedef struct PoolRun {
    PoolTask *task;
    void *context;
    int64_t grain;
    bool in_order;
    Share *shares;
    int share_count;
    atomic_int unwoken; /* workers that there is still work for */

    /* Chunks before a failed one still run, so the failure that is reported does not depend on timing. */
    _Atomic int64_t failed_at;
    eft_status status;
    char *message;
} PoolRun;

static struct {
    _Alignas(2 * CACHE_LINE) atomic_uint round; /* rises when the gate opens */
    atomic_uint gate;
    atomic_int sleepers;
    PoolRun *run;

    _Alignas(2 * CACHE_LINE) atomic_bool is_owned;
    atomic_int threads;
    int workers; /* started so far */
    Share *shares;
} pool;

static void futex(atomic_uint *word, int operation, unsigned value)
{
    syscall(SYS_futex, word, operation | FUTEX_PRIVATE_FLAG, value, NULL, NULL, 0);
}

/* Returns whether `word` left `value` soon. */
static bool spin_while(atomic_uint *word, unsigned value)
{
    int64_t deadline = monotonic_nanoseconds() + SPIN_NANOSECONDS;

    do {
        for (int i = 0; i < 32; i++) {
            if (atomic_load(word) != value)
                return true;
#ifdef __x86_64__
            __builtin_ia32_pause();
#elif defined __aarch64__
            __asm__ volatile("isb");
#endif
        }
    } while (monotonic_nanoseconds() < deadline);
    return false;
}

static int64_t chunk_size(const PoolRun *run, int64_t left)
{
    int64_t size = run->in_order ? run->grain : MAX(run->grain, left / CHUNK_FRACTION);
    return MIN(size, left);
}

static void run_chunk(PoolRun *run, int64_t first, int64_t last)
{
    eft_status status = run->task(run->context, first, last);

    if (status == EFT_OK)
        return;
    runtime_lock();
    if (first < run->failed_at) {
        run->failed_at = first;
        run->status = status;
        free(run->message);
        run->message = strdup(eft_error_message());
    }
    runtime_unlock();
}

static void take_part(PoolRun *run, int thread)
{
    if (pool.sleepers > 0 && run->unwoken > 0) {
        int wanted = atomic_fetch_sub(&run->unwoken, FAN_OUT);
        if (wanted > 0)
            futex(&pool.round, FUTEX_WAKE, MIN(wanted, FAN_OUT));
    }
    for (int i = 0; i < run->share_count; i++) {
        Share *share = &run->shares[(thread + i) % run->share_count];
        int64_t first = share->next;
        while (first < share->end && first < run->failed_at) {
            int64_t last = first + chunk_size(run, share->end - first);
            if (atomic_compare_exchange_weak(&share->next, &first, last)) {
                run_chunk(run, first, last);
                first = share->next;
            }
        }
    }
}

static bool enter_gate(void)
{
    unsigned gate = pool.gate;

    while (gate & GATE_OPEN)
        if (atomic_compare_exchange_weak(&pool.gate, &gate, gate + 1))
            return true;
    return false;
}

static void *work_forever(void *thread)
{
    pthread_setname_np(pthread_self(), "eft-worker");
    for (;;) {
        unsigned round = pool.round;
        if (enter_gate()) {
            take_part(pool.run, (int)(intptr_t)thread);
            if (atomic_fetch_sub(&pool.gate, 1) == (OWNER_ASLEEP | 1))
                futex(&pool.gate, FUTEX_WAKE, 1);
        }
        if (!spin_while(&pool.round, round)) {
            pool.sleepers++;
            futex(&pool.round, FUTEX_WAIT, round);
            pool.sleepers--;
        }
    }
    return NULL;
}

static void shut_gate(void)
{
    unsigned gate = atomic_fetch_and(&pool.gate, ~GATE_OPEN) & ~GATE_OPEN;

    while (gate && spin_while(&pool.gate, gate))
        gate = pool.gate;
    if (gate)
        while ((gate = atomic_fetch_or(&pool.gate, OWNER_ASLEEP) | OWNER_ASLEEP) != OWNER_ASLEEP)
            futex(&pool.gate, FUTEX_WAIT, gate);
}

static void enter_child(void)
{
    pool.gate = 0;
    pool.sleepers = 0;
    pool.workers = 0;
    pool.is_owned = false;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, enter_child);
}

/* With fewer workers than it asked for, even none, a run is only slower. */
static bool own_pool(int threads)
{
    pthread_t thread;

    if (pool.is_owned || atomic_exchange(&pool.is_owned, true))
        return false;
    if (!pool.shares && !(pool.shares = aligned_alloc(_Alignof(Share), pool.threads * sizeof(Share)))) {
        pool.is_owned = false;
        return false;
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a thread's argument is its number */
    while (pool.workers + 1 < threads && !start_thread(&thread, work_forever, (void *)(intptr_t)(pool.workers + 1))) {
        pthread_detach(thread);
        pool.workers++;
    }
    return true;
}

static void run_together(PoolRun *run, int64_t first, int64_t last, int threads)
{
    run->shares = pool.shares;
    run->share_count = run->in_order ? 1 : threads;
    run->unwoken = threads - 1;
    for (int i = 0; i < run->share_count; i++) {
        atomic_store_explicit(&pool.shares[i].next, first, memory_order_relaxed);
        first += (last - first) / (run->share_count - i);
        pool.shares[i].end = first;
    }
    pool.run = run;
    pool.gate = GATE_OPEN;
    pool.round++;
    take_part(run, 0);
    shut_gate();
    pool.is_owned = false;
}

static void *help(void *run)
{
    take_part(run, 0);
    return NULL;
}

/* Ordered chunks that all fit on the threads at once may wait for each other, so they can neither run alone nor wait
 * for the pool, whose owner may be waiting for them. They get threads of their own. */
static void run_apart(PoolRun *run, int64_t count, int threads)
{
    Share share = {0, count};
    pthread_t helpers[threads - 1];
    int started = 0;

    run->shares = &share;
    run->share_count = 1;
    while (started < threads - 1 && start_thread(&helpers[started], help, run) == EFT_OK)
        started++;
    take_part(run, 0);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    run->shares = NULL;
}

eft_status pool_configure(void)
{
    int threads, unset = 0;

    if (pool.threads)
        return EFT_OK;
    TRY(machine_threads(&threads));
    atomic_compare_exchange_strong(&pool.threads, &unset, threads);
    return EFT_OK;
}

int pool_threads(void)
{
    return pool_configure() == EFT_OK ? pool.threads : 1;
}

eft_status pool_run(PoolTask *task, void *context, int64_t count, int64_t grain, bool in_order)
{
    PoolRun run = {task, context, MAX(grain, 1), in_order, .failed_at = INT64_MAX};
    int available = pool_threads();

    for (int64_t first = 0, last; first < count && run.status == EFT_OK; first = last) {
        int64_t chunks = (count - first - 1) / run.grain + 1;
        int threads = (int)MIN(chunks, available);
        if (threads > 1 && own_pool(threads)) {
            run_together(&run, first, count, threads);
            break;
        }
        if (threads > 1 && in_order && first == 0 && chunks == threads) {
            run_apart(&run, count, threads);
            break;
        }
        last = threads == 1 && !in_order ? count : first + chunk_size(&run, count - first);
        run_chunk(&run, first, last);
    }
    if (run.status != EFT_OK) {
        set_error(run.status, "%s", run.message ? run.message : "out of memory");
        free(run.message);
    }
    return run.status;
}

typedef struct Scratch {
    size_t size;
    _Alignas(CACHE_LINE) char bytes[];
} Scratch;

static pthread_key_t scratch_key;

__attribute__((constructor)) static void create_scratch_key(void)
{
    pthread_key_create(&scratch_key, free);
}

void *thread_scratch(size_t size)
{
    Scratch *scratch = pthread_getspecific(scratch_key);

    if (scratch && scratch->size >= size)
        return scratch->bytes;
    free(scratch);
    scratch = size < PTRDIFF_MAX ? aligned_alloc(CACHE_LINE, sizeof *scratch + round_up(size, CACHE_LINE)) : NULL;
    pthread_setspecific(scratch_key, scratch);
    if (!scratch)
        return NULL;
    scratch->size = size;
    return scratch->bytes;
}
