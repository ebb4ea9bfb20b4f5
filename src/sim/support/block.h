/* What generated C sees of a running block, and how it reaches memory. Follows the headers of ptx/support.
 *
 * A site is one instruction's number in the program. The library knows each site's size, state space and source line,
 * so generated code passes only that number when it needs help or has gone wrong. */

/* Generic addresses of what is not global memory. No host has addresses this high. */
#define SHARED_WINDOW ((u64)1 << 57)
#define LOCAL_WINDOW ((u64)2 << 57)
#define PARAMETER_WINDOW ((u64)3 << 57)
#define FUNCTION_WINDOW ((u64)4 << 57)

enum { MAIL_WORDS = 32 };

typedef struct Thread {
    u8 *frame; /* where the current function keeps registers while the thread waits */
    u8 *local;
    u32 local_base, local_top; /* the current function's part of `local` */
    u32 tid[3];
    u32 index;
    u32 *mail; /* operands for the library, and its results */
} Thread;

/* The allocation that a site reached last: `count` aligned accesses fit in it, from the address `start`. */
typedef struct Window {
    u64 start, count;
    u8 *bytes;
} Window;

typedef struct Block {
    u32 ctaid[3], ntid[3], nctaid[3];
    u32 shared_size, dynamic_shared_size, worker;
    u8 *shared;
    const u8 *parameters;
    const u64 *variables; /* the addresses of the module's */
    u64 workspace;
    Window *windows;
    Thread *threads;
    u32 *points; /* where each thread goes on from */
    /* Finds the bytes of a site's access and aims its window at them. If there are none it ends the launch, or with no
     * thread returns NULL. */
    u8 *(*reach)(struct Block *, Thread *, u32 site, u64 address);
    /* Does a site's whole instruction, on the thread's mail. */
    void (*serve)(struct Block *, Thread *, u32 site);
} Block;

/* Runs threads from `first` up to `last`, which are all at one point, each as far as its next. */
typedef void Region(Block *, u32 first, u32 last);

/* `register` matters without optimisation, where it saves a load at each use. */
#define REGION(name, frame_owner) \
    static void name(register Block *restrict b, u32 first, u32 last) \
    { \
        for (register u64 i = first; i < last; i++) { \
            register Thread *t = &b->threads[i]; \
            register u8 *f = frame_owner->frame, *p; \
            register u32 *mail = t->mail;
#define LEAVE(point) \
    b->points[i] = point; \
    continue;
#define END_REGION \
    } \
    }

typedef u64 Sixteen __attribute__((vector_size(16)));
typedef u64 Unaligned __attribute__((aligned(4), may_alias));

/* The offset in units of 2^shift, or a huge number if it is not a multiple: so one comparison checks range and
 * alignment. */
#define UNITS(offset, shift) ((offset) >> (shift) | (offset) << (-(shift) & (8 * sizeof(offset) - 1)))

static inline u8 *global_at(Block *b, Thread *t, u32 site, u64 address, u32 window, u32 shift)
{
    const Window *w = &b->windows[window];
    u64 offset = address - w->start;

    return __builtin_expect(UNITS(offset, shift) < w->count, 1) ? w->bytes + offset : b->reach(b, t, site, address);
}

static inline u8 *shared_at(Block *b, Thread *t, u32 site, u32 address, u32 shift)
{
    if (__builtin_expect(UNITS(address, shift) >= b->shared_size >> shift, 0)) {
        b->reach(b, t, site, address);
        __builtin_unreachable();
    }
    return b->shared + address;
}

static inline u8 *local_at(Block *b, Thread *t, u32 site, u32 address, u32 shift)
{
    if (__builtin_expect(UNITS(address, shift) >= t->local_top >> shift, 0)) {
        b->reach(b, t, site, address);
        __builtin_unreachable();
    }
    return t->local + address;
}

/* Replaces `old`, the value at `at`, with `updated`. Only other blocks can interfere, and never in shared memory. */
#define UPDATE_SHARED(at, updated) (old = *(at), *(at) = (updated))
#define UPDATE(at, updated) \
    for (old = __atomic_load_n(at, __ATOMIC_RELAXED); \
         !__atomic_compare_exchange_n(at, &old, updated, 1, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);)
