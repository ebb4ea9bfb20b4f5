/* The plan of a program: which tiles share a loop, which reach the scratch buffer, and where.
 *
 * A program is a list of stages. Most are nests: loops that visit a tile in strips as wide as a vector. A nest has an
 * index of its own, whose lowest bits are the vector's lanes and whose other bits are loop counters. Every tile is
 *   inline  worked out again wherever it is used, under the IndexMap that leads there: indices, masks, pointers, views;
 *   homed   computed by one nest, and written to a buffer only if another stage reads it; or
 *   held    in a buffer from the start: a slot of a region, or the result of a reduction, a histogram or a dot. */
#pragma once

#include "opt/affine.h"

/* Times are 2 * stage for what may happen before a strip's results are written, and 2 * stage + 1 for after. So a
 * buffer that is last read at an even time can be overwritten, strip by strip, by one first written at the next. */
typedef struct Buffer {
    Elem elem;
    int bits;
    IndexMap layout; /* from a lane's index to its position */
    uint32_t first, last;
    bool is_slot;
    struct Buffer *merged; /* the slot that it is computed straight into */
    uint32_t number;
    size_t offset;
} Buffer;

/* A tile, converted to the buffer's element type. */
typedef struct Write {
    Ref ref;
    Buffer *buffer;
} Write;

/* `to` is `from` with the lowest bits of the position and as many from `row_bit` up exchanged. */
typedef struct Transposition {
    const Buffer *from, *to;
    int row_bit;
} Transposition;

typedef enum StageKind { STAGE_CONTROL, STAGE_NEST, STAGE_DOT, STAGE_MOVE } StageKind;

typedef struct Stage {
    StageKind kind;
    Ref ref;           /* the DOT, or the part of a region's frame; 0 for the program's start */
    LIST(Ref) scalars; /* computed after the stage */

    /* A nest */
    int bits;
    IndexMap order;  /* from the nest's index to its tiles' */
    uint32_t folded; /* the bits that its reductions and scans combine over */
    LIST(Ref) homed; /* in source order; stores and folds too */
    LIST(Write) writes;
    LIST(Transposition) transpositions; /* made before it starts */

    const Buffer *from[3], *to; /* a DOT's operands, the last of them NULL if constant, or what is moved */
    const Buffer *panel;        /* where a DOT rearranges part of its right operand, if it must */
    bool is_crosswise;          /* that operand is held in columns */
} Stage;

typedef struct Placement {
    bool is_inline;
    bool is_free; /* inline, and reads no tile in step with the strips, so any of its lanes can be had at any time */
    bool varies;  /* between programs or rounds */
    bool is_gathered; /* depends on a tile that was loaded */
    Ref wanted_under; /* if not 0, a mask outside which the tile's lanes make no difference */
    uint32_t stage;   /* that computes it */
    Buffer *buffer;
    Buffer *table; /* that a GATHER looks in */
} Placement;

typedef struct Plan {
    const Func *f;
    const Affine *facts;
    int vector_bits;            /* log2 of a vector's lanes */
    int panel_bits;             /* log2 of the columns that a dot keeps in registers */
    bool pairs_bf16, pairs_i16; /* a dot can multiply these two at a time */
    LIST(Stage *) stages;
    LIST(Buffer *) buffers;
    Placement *of; /* indexed by Ref; a slot's buffer is that of its RESULT */
    size_t scratch_size;
} Plan;

/* The fields before `stages` are filled in. */
void make_plan(Plan *plan);
/* Gives each buffer its offset, and the plan its scratch_size. */
void allocate_scratch(Plan *plan);

/* Both take any two instructions. */
bool must_keep_order(const Plan *plan, Ref a, Ref b);
bool may_share_nest(const Plan *plan, Ref a, Ref b);
/* If the access is to a CpuSum, its element type; otherwise VOID. */
Elem summed_elem(const Plan *plan, Ref access);

static inline int nest_lanes(const Plan *plan, const Stage *nest)
{
    return MIN(nest->bits, plan->vector_bits);
}

/* Roughly the instructions of arithmetic in one strip. */
int nest_operations(const Plan *plan, const Stage *nest);
/* Whether `ref` rises by `unit` from each lane to the next, over the lowest `bits` bits of an index that `map` takes to
 * its own. */
bool rises_by(const Plan *plan, Ref ref, const IndexMap *map, int bits, int64_t unit);
/* `map`, with the bits that make no difference to a free tile left out. */
IndexMap essential_map(const Plan *plan, Ref ref, const IndexMap *map);
/* If the lanes that `positions` gives run down a column of a buffer, the lowest bit of the row number; otherwise 0. */
int column_bit(const Plan *plan, const Buffer *buffer, const IndexMap *positions);

/* For the ops of lanewise.c. */
static inline bool is_lanewise(Op op)
{
    return op == OP_GATHER || op == OP_HISTOGRAM || op == OP_PRINT || op == OP_ASSERT || op == OP_ASM;
}
