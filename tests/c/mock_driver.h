/* What the mock of libcuda has seen, and what it is to do next. */
#pragma once

#include <cuda.h>
#include <stdbool.h>

typedef struct MockDriver {
    int assemblies, loads, unloads, launches, pinned_frees;
    bool is_capturing;     /* unsafe calls then fail, unless the thread's mode is relaxed */
    CUresult next_failure; /* of cuCtxSynchronize */
    CUcontext launch_context;
    CUstream launch_stream;
    unsigned grid[3], block[3], shared;
    bool was_cooperative;
    size_t parameter_sizes[8]; /* set by the test; ends with 0 */
    unsigned long long parameters[8];
} MockDriver;

extern MockDriver mock;
