/* Where a tile's lanes live in a block of threads.
 *
 * A layout is a linear map over GF(2) from the bits of a thread's number and of a register's number to the bits of a
 * lane's index. The low five bits of a thread's number are its place in the warp. Here 1024 lanes are spread over 128
 * threads, so that each thread can move four neighbours at once and a warp 128:
 *
 *     index bit    9    8  7    6  5  4  3  2    1  0
 *     comes from   r2   t6 t5   t4 t3 t2 t1 t0   r1 r0
 *
 * A thread bit that goes nowhere means copies: those threads hold the same lanes. That is how a small tile, a
 * broadcast's source and a reduction's result are held, and a scalar is the layout in which no bit goes anywhere. An
 * index bit that comes from nowhere is fixed by the offset, which selects part of a tile. Views, reductions and
 * tensor-core fragments all turn one such map into another, and comparing two tells what it costs to go between them.
 */
#pragma once

#include "ir/type.h"

enum { WARP_BITS = 5, MAX_THREAD_BITS = 10 };

typedef struct Layout {
    int8_t thread[MAX_THREAD_BITS]; /* the index bit that each thread bit becomes, or IGNORED */
    uint32_t registers;             /* the index bits that select a register, in their own order */
    uint32_t offset;                /* XORed into every index; has none of `registers` */
} Layout;

Layout scalar_layout(void);
/* Deals the index bits out in this order: `vector_bits` to registers, then the thread's bits, then registers again. */
Layout dealt_layout(const uint8_t *order, int bits, int vector_bits, int thread_bits);
bool same_layout(const Layout *a, const Layout *b);

/* The index bits that come from thread bits `first` up to `last`. */
uint32_t held_by(const Layout *layout, int first, int last);

static inline uint32_t covered_bits(const Layout *layout)
{
    return layout->registers | held_by(layout, 0, MAX_THREAD_BITS);
}

/* The thread bits that only tell copies apart. */
uint32_t copy_bits(const Layout *layout, int thread_bits);

static inline uint32_t register_count(const Layout *layout)
{
    return 1U << count_ones(layout->registers);
}

/* The lane that thread 0 holds in a register. */
static inline uint32_t register_index(const Layout *layout, uint32_t number)
{
    return scatter_bits(number, layout->registers) ^ layout->offset;
}

/* The layout in which a view's source must be held, for the view to be held in `layout` at no cost. */
Layout layout_through(const Layout *layout, const IndexMap *map);
/* The part in which `bits` are as in `index`. Threads that differed only in them hold copies. */
Layout layout_fixing(const Layout *layout, uint32_t bits, uint32_t index);
/* The same lanes, but with `bits` moved into registers. */
Layout layout_gathering(const Layout *layout, uint32_t bits);
/* Whether every thread already has in `from` what it needs for `to`. */
bool stays_in_thread(const Layout *from, const Layout *to);
