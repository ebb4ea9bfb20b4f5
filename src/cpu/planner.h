/* What the files that make a Plan share. */
#pragma once

#include "cpu/plan.h"

typedef struct Notes {
    bool is_waiting;
    uint32_t cost;
    Ref last_use;   /* counting uses through inline tiles */
    uint32_t visit; /* the latest group that it joined */
} Notes;

typedef struct Planner {
    Plan *plan;
    const Func *f;
    Job *job;
    Notes *notes;
    LIST(Ref) waiting; /* may still list some that have since been placed */
    uint32_t segment;  /* the latest control stage */
    uint32_t visit;
} Planner;

/* plan.c */

IndexMap invert_map(const IndexMap *permutation, int bits);
uint32_t append_stage(Planner *p, Stage stage);
Buffer *add_buffer(Planner *p, Elem elem, int bits, IndexMap layout, uint32_t first);
/* A buffer that holds `ref` as `elem` in `layout`. A private one is written in this segment, and nothing that comes
 * after `here` reads it. */
Buffer *hold_tile(Planner *p, Ref ref, Elem elem, IndexMap layout, bool is_private, Ref here);
/* The index bit that the lanes of `ref` would start with, if its user had no wishes. */
int leading_bit(Planner *p, Ref ref);

static inline void touch(Buffer *buffer, uint32_t time)
{
    buffer->last = MAX(buffer->last, time);
}

/* plan_dot.c */

void place_dot(Planner *p, Ref ref);
