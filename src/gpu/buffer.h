/* Tiles that live in shared memory: the inputs of dots, and whatever a loop around a dot loads.
 *
 * Such a loop is a pipeline. Each of its loads has a ring of stages, and the copy for a round starts some rounds ahead,
 * so memory's latency is hidden and no register is spent on it. On sm_90, a load of a rectangle goes by the tensor
 * memory accelerator (TMA); other loads go by cp.async. The tile program says all this with NATIVE steps:
 *
 *     START                                  FOR                              FINISH
 *     FOR the first `ahead` rounds             AWAIT round
 *       refill(round)                          refill(round + ahead)
 *                                              ... SHARED round ... DOT ...
 *                                              RELEASE round
 *
 * wgmma runs in the background until its result is settled. If all of a loop's dots only add to their own sums, none is
 * settled and they lag: a round is released, and its stage refilled, at the end of the next.
 *
 * A refill is CLAIM and a COPY_BOX for each rectangle, by one warp, then a COPY for each other load, and COMMIT. */
#pragma once

#include "gpu/exchange.h"

typedef enum Native {
    NATIVE_SETTLE, /* a dot: gives its result, once it and all earlier dots have ended */
    /* Of a Buffer */
    NATIVE_FILL,     /* a tile: writes it from registers */
    NATIVE_SHARED,   /* a round: gives the tile that the buffer holds for it */
    NATIVE_COPY,     /* a round, a pointer and a mask */
    NATIVE_COPY_BOX, /* a round, the first lane's address, and how many rows and columns are not masked off */
    /* Of a Pipeline */
    NATIVE_START,
    NATIVE_IS_LEADER, /* true in the warp that talks to the TMA: the one value on which threads differ */
    NATIVE_CLAIM,     /* a round: waits until its stage is free */
    NATIVE_COMMIT,
    NATIVE_AWAIT,   /* a round: waits until its stage is full */
    NATIVE_RELEASE, /* a round: this warp has finished with it */
    NATIVE_FINISH
} Native;

/* A part of shared memory, and the instructions of the tile program between which it is in use. */
typedef struct Lease {
    uint32_t begin, size;
    Ref first, last;
} Lease;

typedef struct Pipeline {
    Lease lease;
    int stages;          /* copies start one round fewer ahead */
    uint32_t stage_size; /* a stage holds one tile of each buffer; the TMA's barriers follow the last stage */
    uint32_t box_bytes;  /* what the TMA brings in a round */
    bool has_copies;
    int lagging_dots; /* all of the loop's, or none */
} Pipeline;

typedef struct Buffer {
    Elem elem;
    int bits;
    uint32_t inner; /* the index bits of the axis along which lanes are neighbours */
    Pipeline *pipeline;
    Lease lease;     /* in a pipeline, relative to a stage */
    int vector_bits; /* of a COPY */
    int box;         /* of a COPY_BOX: its place among the kernel's boxes */
} Buffer;

/* The swizzles repeat after this many bytes, and go by the address. */
enum { BUFFER_ALIGNMENT = 1024, PANEL_BYTES = 128 };

static inline bool is_native(const Inst *in, Native kind)
{
    return in->op == OP_NATIVE && in->native.kind == kind;
}

/* The width of a panel, which also names its swizzle. */
static inline int row_bytes(const Buffer *buffer)
{
    return MIN(elem_size(buffer->elem) << count_ones(buffer->inner), PANEL_BYTES);
}

void announce_lease(Kernel *k, const Lease *lease, bool writes);
Ref stage_of(Kernel *k, const Pipeline *pipeline, Ref round);
/* Where the lanes are, for a round if the buffer is in a pipeline. */
Staged buffer_contents(Kernel *k, const Buffer *buffer, Ref round);
/* The layout that writes the buffer fastest, 2^vector_bits lanes at a time. */
Layout filling_layout(const Kernel *k, const Buffer *buffer, int vector_bits);

/* Gives each lease its place. Returns the bytes that they need. */
uint32_t allocate_buffers(Kernel *k);
/* The first byte above the leases that are in use at an instruction. */
uint32_t scratch_floor(const Kernel *k, Ref ref);

/* Returns the step's value, if it has one. */
Tile distribute_native(Kernel *k, const Inst *in, const Tile *operands, const Layout *layout);
