/* The layouts in which each value of the tile program is held. */
#pragma once

#include "gpu/kernel.h"

/* How much it would cost to have a value anywhere but at home. */
typedef enum Firmness {
    HOMELESS,  /* indices, masks and broadcasts, which are computed wherever they are needed */
    DEFAULTED, /* it needs some home, and nothing said which */
    COALESCED,
    TENSOR_CORE
} Firmness;

typedef struct Placement {
    Tile tile;
    bool is_converted; /* from the value's home, rather than computed */
    struct Placement *next;
} Placement;

typedef struct ValuePlan {
    Layout home; /* for a store, a REDUCE or a SCAN, that of its operands */
    Firmness firmness;
    bool is_reloadable; /* it comes from plain loads and indices alone */
    bool is_used;
    Placement *placements;
} ValuePlan;

/* What an instruction needs in registers for an operand. For a dot's input in a buffer, that is the round, or 0. */
Ref operand_value(const Kernel *k, Ref ref, uint32_t operand);
/* The layout in which an instruction that is computed in `layout` takes an operand. */
Layout operand_layout(const Kernel *k, Ref ref, uint32_t operand, const Layout *layout);
/* NULL if the plan does not hold the value so. */
Placement *find_placement(const Kernel *k, Ref ref, const Layout *layout);
