/* The GPU code generator: from optimised IR to PTX. */
#pragma once

#include "ir/ir.h"

/* The entry runs one program a block. It has one parameter for each Param, of the element's size in memory. */
typedef struct GpuCode {
    const char *ptx;
    const char *entry;
    int threads;
    size_t shared_size; /* dynamic */
} GpuCode;

/* `capability` is 90 for sm_90. */
GpuCode generate_ptx(const Func *f, const eft_options *options, int capability);
