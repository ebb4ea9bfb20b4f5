/* Moving a tile from one layout to another. */
#pragma once

#include "gpu/kernel.h"

/* By the cheapest means: renaming registers, selecting among them, shuffling within warps, or shared memory. */
Tile relayout(Kernel *k, Tile tile, const Layout *to);
/* Gives every thread the lanes that only their owner has. */
Tile share_from_owners(Kernel *k, Tile tile);

/* A tile in shared memory. */
typedef struct Staged {
    Elem elem;
    uint32_t begin, end;
    uint32_t address[MAX_BITS]; /* what each index bit XORs into a lane's address */
    Run vector;                 /* the bits along which lanes are neighbours */
    Ref shift;                  /* added to every address at run time, or 0 */
    Ref twist;                  /* XORed into every offset at run time, or 0 */
    uint32_t twisted_bits;
    uint32_t pair; /* the index bit along which the reader packs 16-bit lanes, if it is not its lowest */
} Staged;

static inline Elem stored_elem(Elem elem)
{
    return elem == I1 ? U8 : elem;
}

/* Writes a tile to scratch, arranged so that neither this nor a fetch in `reader` has bank conflicts. */
Staged stage(Kernel *k, Tile tile, const Layout *reader);
/* Writes a whole tile to scratch, as an array. */
Staged stage_in_order(Kernel *k, Tile tile);
void write_staged(Kernel *k, Staged staged, Tile tile);
/* Waits until the tile is there. Comes between stage and fetch. */
void await_staged(Kernel *k, const Staged *staged);
Tile fetch(Kernel *k, const Staged *staged, const Layout *layout);

/* From the tile's start. */
uint32_t staged_offset(const Staged *staged, uint32_t index);

/* Where each thread has a lane, given where thread 0 has it. */
typedef struct Addressing {
    Ref base, offset;
    uint32_t varying;
} Addressing;

Addressing address_threads(Kernel *k, const Staged *staged, const Layout *layout);
Ref staged_address(Kernel *k, const Staged *staged, const Addressing *threads, uint32_t index);
