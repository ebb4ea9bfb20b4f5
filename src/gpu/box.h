/* Recognising the loads that the TMA can do. */
#pragma once

#include "gpu/buffer.h"

/* One term of a mask. Along one axis, or on all lanes alike if `axis` is none, it is true for as many lanes as `limit`
 * is above `start` at lane 0; a term that is not a comparison has only `limit`, an i1. */
typedef struct Bound {
    Ref start, limit;
    uint32_t axis; /* index bits */
    bool includes_limit;
} Bound;

typedef LIST(Bound) Bounds;

/* Whether `load`, which fills `buffer`, is of rows a fixed distance apart, masked only at their end and after the last.
 */
bool find_box(const Kernel *k, Ref load, const Buffer *buffer, GpuBox *box, Bounds *bounds);
