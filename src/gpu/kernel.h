/* What the stages of the GPU back end share.
 *
 * The back end turns the program of a block, which computes on tiles, into the program of one thread, which computes on
 * scalars. That is IR too, so the builder folds and merges it, and what no store needs is never printed. */
#pragma once

#include "gpu/gpu.h"
#include "gpu/layout.h"
#include "ir/build.h"
#include "opt/affine.h"

/* One thread's share of a tile: a value of the thread's program for each register of the layout. */
typedef struct Tile {
    Layout layout;
    Ref *values;
} Tile;

/* The value of the lane that has these register bits. */
static inline Ref *tile_at(const Tile *tile, uint32_t index)
{
    return &tile->values[gather_bits(index, tile->layout.registers)];
}

/* The memory that one step of the whole block touches. */
typedef struct Footprint {
    Ref access;          /* in global memory: the tile program's instruction */
    Layout layout;       /* and the layout that it is done in */
    uint32_t begin, end; /* otherwise: these bytes of shared memory */
    bool writes;
    bool is_fence;
} Footprint;

typedef struct Kernel {
    Job *job;
    const Func *tiles;
    const Affine *facts;
    int capability;
    int thread_bits;

    LIST(struct Buffer *) buffers;
    LIST(struct Pipeline *) pipelines;
    LIST(struct Lease *) leases;
    LIST(GpuBox) boxes;
    int min_blocks;      /* that the registers should leave room for on a multiprocessor */
    bool is_persistent;  /* see GpuCode */
    bool has_warpgroups; /* some dot is a wgmma */

    /* For tiles of each size, by the index bit along which memory runs: how many bits a thread keeps together. */
    uint8_t vector_bits[MAX_BITS + 1][MAX_BITS];
    uint32_t folded_bits[MAX_BITS + 1]; /* and the index bits that the kernel's busiest part folds over */
    struct ValuePlan *plans;

    Func *thread;
    Ref thread_id, warp_id;
    Ref program_id, program_count; /* along axis 0, if blocks are persistent */
    LIST(Footprint) footprints;
    bool needs_recent_ptx; /* and so a recent driver */
    Text declarations;     /* what the PTX needs before the entry */
    uint32_t shared_size;
    uint32_t scratch_floor, scratch_used; /* the shared memory above the buffers, which exchanges use */
    bool has_lagging_dots;                /* the loop that is being built does */
} Kernel;

static inline Tile new_tile(Kernel *k, Layout layout)
{
    return (Tile){layout, NEW_ARRAY(k->job, Ref, register_count(&layout))};
}

static inline Elem tile_elem(const Kernel *k, const Tile *tile)
{
    return inst(k->thread, tile->values[0])->elem;
}

/* wgmma is for this architecture alone, not for later ones. */
static inline bool is_hopper(const Kernel *k)
{
    return k->capability == 90;
}

/* The stages, in order. */
int choose_thread_bits(const Kernel *k, int num_warps);
void load_ahead(Kernel *k, int program_bits);
void hoist_small_loads(Kernel *k);
void build_pipelines(Kernel *k, int stages);
void choose_vector_bits(Kernel *k);
void plan_layouts(Kernel *k);
void distribute(Kernel *k);
void place_barriers(Kernel *k);
const char *print_ptx(const Kernel *k, const char *entry, int max_registers);
