/* The GPU code generator: from optimised IR to PTX. */
#pragma once

#include "opt/opt.h"

/* `scale` times these Params, none of which is negative. */
typedef struct GpuStride {
    int64_t scale;
    uint16_t params[4];
    int count;
} GpuStride;

/* A rectangle that the kernel loads through a tensor map of four axes. The first two are exactly one box long, so the
 * kernel cuts a box short, with zeros, by starting part of the way along them. The other two are as long as memory,
 * with strides of 2^BOX_NEAR_BITS and 2^BOX_FAR_BITS bytes that wrap around, so it can put the box at any address. One
 * map thus serves every pointer and every mask, and only the stride between rows is the host's to find.
 *
 * The map's base is the anchor: BOX_ANCHOR_BYTES of device memory whose contents do not matter. They must exist,
 * because for a piece that is cut off altogether the hardware reads near the base. */
typedef struct GpuBox {
    int elem_size, columns, rows; /* a row's bytes also name the swizzle */
    GpuStride stride;             /* in bytes, modulo 2^BOX_STRIDE_BITS */
} GpuBox;

enum { BOX_ANCHOR_BYTES = 1 << 20, BOX_NEAR_BITS = 4, BOX_FAR_BITS = 34, BOX_STRIDE_BITS = 40, MAX_BOXES = 16 };

/* The entry runs one program a block. It has one parameter for each Param, of the element's size in memory,
 * and then, if it has boxes, the anchor, the programs along axis 0, and a tensor map for each. */
typedef struct GpuCode {
    const char *ptx;
    const char *limited_ptx; /* to use instead if that takes too many registers for one block; NULL if it cannot */
    const char *entry;
    int threads;
    size_t shared_size; /* dynamic */
    const GpuBox *boxes;
    size_t box_count;
    /* One block fills a multiprocessor, which would idle while the next one starts. So any number of blocks along axis
     * 0 will do, and they take the programs in turn. */
    bool is_persistent;
} GpuCode;

GpuCode generate_ptx(const Func *f, const eft_options *options, const GpuTarget *target);
