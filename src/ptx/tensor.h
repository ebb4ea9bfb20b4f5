/* Tensor maps, which the host makes and cp.async.bulk.tensor takes. */
#pragma once

#include <stdint.h>

/* What a GPU's tensor memory accelerator copies from: an array of up to five axes, the first of them contiguous. Lanes
 * of a box that lie outside it are zero. */
typedef struct TensorShape {
    uint64_t base;
    uint64_t strides[4]; /* in bytes, from the second axis on */
    uint64_t extents[5];
    uint32_t box[5];
    uint8_t rank, elem_size;
    uint8_t swizzle; /* the width in bytes, from 32 to 128; 16 is none */
} TensorShape;

/* The same in the device's own form, as a kernel takes it. */
typedef struct TensorMap {
    _Alignas(64) unsigned char bytes[128];
} TensorMap;
