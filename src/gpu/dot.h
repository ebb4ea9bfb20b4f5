/* Matrix products. A dot's sides are 0 for the left input and 1 for the right. */
#pragma once

#include "gpu/buffer.h"

/* Choosing, in product.c */

typedef enum Engine {
    BY_FMA,
    BY_WARP,     /* mma.sync */
    BY_WARPGROUP /* wgmma */
} Engine;

enum { MMA_ROW_BITS = 4, MMA_COLUMN_BITS = 3, WARPGROUP_BITS = 7, WARPGROUP_ROW_BITS = 6 };

/* Sizes are log2. */
typedef struct Product {
    int batch, m, n, k;
    Elem elem;
    Engine engine;
    const char *types; /* as the instruction spells them */
    int word;          /* of K, in one register */
    int step;          /* of K, in one instruction or one fetch */
} Product;

/* An input, as a tile whose axes may be swapped or regrouped on the way. */
typedef struct DotInput {
    Ref source;
    IndexMap map;
    uint32_t along, across; /* the source's index bits that are K, and that are M or N */
} DotInput;

DotInput trace_input(const Func *f, Ref dot, int side);
/* NULL for an input in registers. */
const Buffer *input_buffer(const Kernel *k, Ref dot, int side);

/* Before the inputs are put in buffers */
bool stays_in_registers(const Kernel *k, Ref dot, int side);
uint32_t preferred_inner_axis(const Kernel *k, Ref dot, int side);
bool warpgroups_can_read(const Kernel *k, Ref dot, int side, const Buffer *buffer);

/* Afterwards */
Product describe_product(const Kernel *k, Ref dot);
Layout accumulator_layout(const Kernel *k, Ref dot);
/* From a lane of the accumulator to the lane of an input at the start of K. */
IndexMap input_map(const Product *p, int side);
/* What each thread needs of an input, over all of K. */
Layout input_layout(const Kernel *k, Ref dot, int side);

/* Multiplying, in dot.c and wgmma.c */

typedef struct Operand {
    IndexMap map;
    int k_start; /* K's lowest index bit */
    const Buffer *buffer;
    bool is_k_inner;
    Staged staged; /* by the input's own index bits */
    Tile tile;     /* if there is no buffer; otherwise only the layout */
} Operand;

/* For an input in a buffer, `operands` has the round instead, if it is in a pipeline. */
Tile distribute_dot(Kernel *k, Ref dot, const Tile *operands);
/* The registers of the left input for the 16 rows at `index` of the accumulator and the step that starts at `along`. */
uint32_t left_words(Kernel *k, const Product *p, const Operand *left, const Tile *tile, uint32_t index, uint32_t along,
                    Ref *words);
void multiply_by_warpgroups(Kernel *k, const Product *p, const Operand *inputs, Tile *sum, bool starts_at_zero);
void await_dots(Kernel *k, int left_running);
