/* What the translator tells the scheduler about a kernel.
 *
 * A thread is a state machine. It runs from one point to the next with its registers in C variables, and at a point it
 * saves those that it changed and waits for whatever the point's kind asks. The code from a point is its region. */
#pragma once

#include "sim/sim.h"

#include "ptx/support/integer.h"

#include "ptx/support/float.h"
#include "sim/support/block.h"

enum { WARP_SIZE = 32, BARRIER_COUNT = 16 };
/* The excess keeps columns from competing for one set of the cache. */
enum { COLUMN_LENGTH = SIM_MAX_THREADS + 16 };

typedef enum PointKind {
    POINT_NONE,
    POINT_EXIT,
    POINT_RETURN,
    POINT_PASS,    /* only lets the rest of the warp catch up */
    POINT_PAUSE,   /* in a loop that may be waiting: lets all other threads run */
    POINT_BARRIER, /* of the block */
    POINT_MEETING, /* of lanes, for a shuffle or the like */
    POINT_CALL
} PointKind;

/* Every program's first points. Regions start at the kernel's entry. */
enum { EXIT_POINT, RETURN_POINT, ENTRY_POINT };

#define SEVERAL_POINTS UINT32_MAX

typedef struct Point {
    PointKind kind;
    u32 site;
    u32 next;        /* where its region leads, or SEVERAL_POINTS */
    bool runs_whole; /* its region leads only to plain barriers and the exit, so warps need not take turns */
} Point;

/* What the library does for a site, and the words of mail that it takes -> gives. */
typedef enum Service {
    SERVICE_NONE,
    /* At once. */
    SERVICE_TRAP,
    SERVICE_CLOCK, /* -> nanoseconds (2). The mode is 1 for %clock, which times delays rather than back-offs. */
    SERVICE_PRINT, /* these four take a call's parameters */
    SERVICE_ASSERT,
    SERVICE_MALLOC,
    SERVICE_FREE,
    SERVICE_COPY, /* shared address (2), global address (2), bytes to read */
    SERVICE_COMMIT,
    SERVICE_WAIT,     /* groups that may stay pending */
    SERVICE_MBARRIER, /* address (2), count or state -> state or answer */
    SERVICE_COPY_BOX, /* shared address (2), barrier (2), map (2), coordinates */
    /* At a point. */
    SERVICE_CALL,    /* function (2) */
    SERVICE_BARRIER, /* number, threads or 0, predicate -> result; nothing if it is plain */
    SERVICE_ACTIVE_MASK,
    SERVICE_WARP_SYNC, /* members */
    SERVICE_SHUFFLE,   /* members, value, lane, limits -> value, in range */
    SERVICE_VOTE,      /* members, predicate -> result */
    SERVICE_MATCH,     /* members, value (2) -> lanes */
    SERVICE_REDUCE,    /* members, value -> result */
    SERVICE_ELECT,     /* members -> leader, is leader */
    /* At a point, with all 32 lanes. */
    SERVICE_MULTIPLY,      /* A, B, C -> D */
    SERVICE_START_PRODUCT, /* whether to add, B's descriptor (2), A or its descriptor (2) */
    SERVICE_COMMIT_PRODUCTS,
    SERVICE_AWAIT_PRODUCTS, /* groups that may stay pending */
    SERVICE_LOAD_FRAGMENT,  /* address (2), stride -> registers */
    SERVICE_STORE_FRAGMENT, /* address (2), stride, registers */
    SERVICE_LOAD_MATRIX,    /* address (2) -> registers */
    SERVICE_STORE_MATRIX,   /* address (2), registers */
    SERVICE_TRANSPOSE       /* register -> register */
} Service;

/* A site's mode is the position of its modifier among these. */
#define BARRIER_MODES "sync arrive popc and or"
enum { BARRIER_SYNC, BARRIER_ARRIVE, BARRIER_COUNT_TRUE, BARRIER_ALL, BARRIER_ANY };
#define SHUFFLE_MODES "up down bfly idx"
enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX };
#define VOTE_MODES "any all uni ballot"
enum { VOTE_ANY, VOTE_ALL, VOTE_UNIFORM, VOTE_BALLOT };
#define REDUCE_MODES "add min max and or xor"
enum { REDUCE_ADD, REDUCE_MIN, REDUCE_MAX, REDUCE_AND, REDUCE_OR, REDUCE_XOR };
#define MBARRIER_MODES "expect_tx init arrive arrive_drop test_wait try_wait inval"
enum {
    MBARRIER_EXPECT,
    MBARRIER_INIT,
    MBARRIER_ARRIVE,
    MBARRIER_DROP,
    MBARRIER_TEST,
    MBARRIER_TRY,
    MBARRIER_INVALIDATE
};

/* The most rows, or columns, that a fragment is loaded from. */
enum { MAX_FRAGMENT_LINES = 32 };

/* A matrix that is spread over the registers of a warp. */
typedef struct Fragment {
    PtxType type;
    u32 rows, columns;
    u32 words; /* in each lane */
    /* For each lane in turn, the row-major position of each of its elements. */
    const u16 *positions;
} Fragment;

/* The rest of a wgmma. Its accumulators stay in the threads' frames, where the wait updates them. */
typedef struct Product {
    u32 *accumulators; /* each one's register, and once the frame is laid out, its offset there */
    bool is_a_shared, negates;
    bool transposes[2];
} Product;

typedef struct Site {
    const PtxInstruction *instruction;
    Service service;
    int mode;
    bool is_plain;   /* a barrier: number 0 for all threads, with no mail */
    bool is_aligned; /* a barrier: all threads must use this very instruction */
    bool transposes; /* a matrix in memory: by columns */
    bool saturates;
    /* Of its access. */
    PtxSpace space;
    u32 size, window;
    bool writes;
    const Fragment *fragments; /* A, B, C and D, or the one that moves */
    Product *product;
} Site;

/* A function that the kernel may call, or the kernel. */
typedef struct Routine {
    const PtxFunction *function;
    u32 entry; /* a point */
    u32 frame_size, local_size;
} Routine;

struct SimProgram {
    const PtxModule *module;
    LIST(Site) sites;
    LIST(Point) points;
    LIST(Routine) routines; /* the kernel first */
    u32 *routine_of;        /* by a function's index in the module; 0 if it is not called */
    u32 window_count;
    u32 static_shared_end, dynamic_shared_start;
    bool has_queues; /* of work in the background */
    /* The threads share one frame, in which each register is a column: an array of COLUMN_LENGTH. */
    bool has_columns;
};

/* A call's operands. */
typedef struct Call {
    PtxOperand results, arguments; /* lists of local variables */
    const PtxOperand *target;      /* NULL if the operands are malformed */
} Call;

Call call_operands(const PtxInstruction *instruction);
bool can_take_call(const PtxFunction *function, const Call *call);
