/* Launches, and what can be asked about a kernel. */
#include "cudart/cudart.h"

#include <stdio.h>

enum {
    RESIDENT_BLOCKS = 64, /* that the sim keeps on one thread when they wait for each other */
    MAX_NESTING = 16,     /* of launches within the arguments of launches */
};

typedef struct Shape {
    dim3 grid, block;
    size_t shared_memory;
    cudaStream_t stream;
    bool cooperative;
} Shape;

/* What <<< >>> has given and the kernel's stub has yet to take. */
static _Thread_local Shape pending[MAX_NESTING];
static _Thread_local int pending_count;

static bool fits(dim3 size, const int limits[3])
{
    return size.x <= limits[0] && size.y <= limits[1] && size.z <= limits[2];
}

static uint64_t volume(dim3 size)
{
    return (uint64_t)size.x * size.y * size.z;
}

PRINTF_LIKE(3, 4) static cudaError_t refuse(const Symbol *kernel, cudaError_t error, const char *format, ...)
{
    char reason[200];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    note_refusal(kernel->name, reason);
    return record(error);
}

static cudaError_t check_shape(const Symbol *kernel, const Shape *shape)
{
    static const int max_grid[] = MAX_GRID, max_block[] = MAX_BLOCK;
    dim3 grid = shape->grid, block = shape->block;

    if (!fits(grid, max_grid) || volume(grid) == 0)
        return refuse(kernel, cudaErrorInvalidConfiguration,
                      "its grid is %u x %u x %u blocks, and must be from 1 x 1 x 1 to %d x %d x %d", grid.x, grid.y,
                      grid.z, max_grid[0], max_grid[1], max_grid[2]);
    if (!fits(block, max_block) || volume(block) == 0 || volume(block) > MAX_THREADS)
        return refuse(kernel, cudaErrorInvalidConfiguration,
                      "its blocks are %u x %u x %u threads, and must have 1 to %d, with at most %d along z", block.x,
                      block.y, block.z, MAX_THREADS, max_block[2]);
    if (volume(block) > kernel->info.max_threads)
        return refuse(kernel, cudaErrorInvalidValue, "its blocks have %d threads, and its __launch_bounds__ allow %d",
                      (int)volume(block), kernel->info.max_threads);
    if (kernel->max_dynamic_shared_memory < 0)
        return refuse(kernel, cudaErrorInvalidValue, "it declares %zu bytes of shared memory, and the limit is %d",
                      kernel->info.static_shared_memory, DEFAULT_SHARED_MEMORY);
    if (shape->shared_memory > kernel->max_dynamic_shared_memory)
        return refuse(
            kernel, cudaErrorInvalidValue,
            "it asks for %zu bytes of dynamic shared memory, and cudaFuncSetAttribute must allow more than %d",
            shape->shared_memory, kernel->max_dynamic_shared_memory);
    int max_blocks = RESIDENT_BLOCKS * eft_device_describe(sim)->multiprocessors;
    if (shape->cooperative && volume(grid) > max_blocks)
        return refuse(kernel, cudaErrorCooperativeLaunchTooLarge, "a cooperative grid has at most %d blocks",
                      max_blocks);
    return cudaSuccess;
}

static cudaError_t launch(const void *stub, Shape shape, void **arguments)
{
    Symbol *kernel;
    eft_entry_config config = {.grid = {shape.grid.x, shape.grid.y, shape.grid.z},
                               .block = {shape.block.x, shape.block.y, shape.block.z},
                               .dynamic_shared_memory = shape.shared_memory,
                               .cooperative = shape.cooperative,
                               .print = keep_output};

    ENTER();
    CHECK(find_kernel(stub, &kernel));
    CHECK(check_shape(kernel, &shape));
    CHECK(next_on_stream(shape.stream, &config.stream));
    config.host_arrays = registered_memory(&config.host_array_count);
    return translate_for(kernel, eft_entry_launch(kernel->entry, &config, arguments));
}

STREAM_API(cudaLaunchKernel, ptsz, (stub, grid, block, arguments, shared_memory, stream), const void *stub, dim3 grid,
           dim3 block, void **arguments, size_t shared_memory, cudaStream_t stream)
{
    return launch(stub, (Shape){grid, block, shared_memory, stream}, arguments);
}

STREAM_API(cudaLaunchCooperativeKernel, ptsz, (stub, grid, block, arguments, shared_memory, stream), const void *stub,
           dim3 grid, dim3 block, void **arguments, size_t shared_memory, cudaStream_t stream)
{
    return launch(stub, (Shape){grid, block, shared_memory, stream, true}, arguments);
}

STREAM_API(cudaLaunchKernelExC, ptsz, (config, stub, arguments), const cudaLaunchConfig_t *config, const void *stub,
           void **arguments)
{
    REQUIRE(config && (config->attrs || config->numAttrs == 0), cudaErrorInvalidValue);
    Shape shape = {config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream};
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const cudaLaunchAttribute *attribute = &config->attrs[i];
        switch (attribute->id) {
        case cudaLaunchAttributeCooperative: shape.cooperative = attribute->val.cooperative; break;
        case cudaLaunchAttributeClusterDimension:
            if (attribute->val.clusterDim.x > 1 || attribute->val.clusterDim.y > 1 || attribute->val.clusterDim.z > 1)
                return unsupported("a launch in clusters of blocks");
            break;
        case cudaLaunchAttributeProgrammaticEvent:
        case cudaLaunchAttributeLaunchCompletionEvent: return unsupported("a launch that records an event");
        default: break; /* a hint about caches or scheduling */
        }
    }
    return launch(stub, shape, arguments);
}

/* What nvcc makes of <<< >>> */

API unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_memory, cudaStream_t stream)
{
    /* An exception in a launch's arguments leaves its entry behind, so the oldest gives way. */
    if (pending_count == MAX_NESTING)
        memmove(pending, pending + 1, --pending_count * sizeof *pending);
    pending[pending_count++] = (Shape){grid, block, shared_memory, stream};
    return 0;
}

API cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_memory, cudaStream_t *stream)
{
    REQUIRE(pending_count > 0, cudaErrorMissingConfiguration);
    const Shape *shape = &pending[--pending_count];
    *grid = shape->grid;
    *block = shape->block;
    *shared_memory = shape->shared_memory;
    *stream = shape->stream;
    return cudaSuccess;
}

/* A kernel's handle is its stub's address, so every call takes either. */
API cudaError_t cudaGetKernel(cudaKernel_t *kernel, const void *stub)
{
    REQUIRE(kernel, cudaErrorInvalidValue);
    *kernel = (cudaKernel_t)stub;
    return cudaSuccess;
}

ALIAS(__cudaGetKernel, cudaGetKernel);
ALIAS(__cudaLaunchKernel, cudaLaunchKernel);
ALIAS(__cudaLaunchKernel_ptsz, cudaLaunchKernel_ptsz);

/* Attributes */

API cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *stub)
{
    Symbol *kernel;

    ENTER();
    REQUIRE(attributes, cudaErrorInvalidValue);
    CHECK(find_kernel(stub, &kernel));
    *attributes = (struct cudaFuncAttributes){.sharedSizeBytes = kernel->info.static_shared_memory,
                                              .localSizeBytes = kernel->info.local_memory,
                                              .maxThreadsPerBlock = kernel->info.max_threads,
                                              .numRegs = kernel->info.registers,
                                              .ptxVersion = kernel->info.capability,
                                              .binaryVersion = device_capability(),
                                              .maxDynamicSharedSizeBytes = kernel->max_dynamic_shared_memory,
                                              .preferredShmemCarveout = kernel->carveout};
    return cudaSuccess;
}

API cudaError_t cudaFuncSetAttribute(const void *stub, enum cudaFuncAttribute attribute, int value)
{
    Symbol *kernel;

    ENTER();
    CHECK(find_kernel(stub, &kernel));
    switch (attribute) {
    case cudaFuncAttributeMaxDynamicSharedMemorySize:
        REQUIRE(value >= 0 && kernel->info.static_shared_memory + value <= eft_device_describe(sim)->shared_memory,
                cudaErrorInvalidValue);
        kernel->max_dynamic_shared_memory = value;
        return cudaSuccess;
    case cudaFuncAttributePreferredSharedMemoryCarveout:
        REQUIRE(value >= -1 && value <= 100, cudaErrorInvalidValue);
        kernel->carveout = value;
        return cudaSuccess;
    default: return record(cudaErrorInvalidValue);
    }
}

API cudaError_t cudaFuncGetName(const char **name, const void *stub)
{
    Symbol *kernel;

    ENTER();
    REQUIRE(name, cudaErrorInvalidValue);
    CHECK(find_kernel(stub, &kernel));
    *name = kernel->name;
    return cudaSuccess;
}

/* These two are hints. */
API cudaError_t cudaFuncSetCacheConfig(const void *stub, unsigned config)
{
    Symbol *kernel;

    ENTER();
    REQUIRE(config <= cudaFuncCachePreferEqual, cudaErrorInvalidValue);
    return find_kernel(stub, &kernel);
}

API cudaError_t cudaFuncSetSharedMemConfig(const void *stub, unsigned config)
{
    REQUIRE(config <= cudaSharedMemBankSizeEightByte, cudaErrorInvalidValue);
    return cudaFuncSetCacheConfig(stub, 0);
}

/* Occupancy. A multiprocessor is a thread of the CPU, and runs one block at a time. */

API cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *stub, int threads,
                                                              size_t shared_memory)
{
    Symbol *kernel;

    ENTER();
    REQUIRE(blocks && threads > 0, cudaErrorInvalidValue);
    CHECK(find_kernel(stub, &kernel));
    *blocks = threads <= kernel->info.max_threads && kernel->max_dynamic_shared_memory >= 0 &&
              shared_memory <= kernel->max_dynamic_shared_memory;
    return cudaSuccess;
}

API cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *stub, int threads,
                                                                       size_t shared_memory, unsigned flags)
{
    REQUIRE(flags <= 1, cudaErrorInvalidValue);
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, stub, threads, shared_memory);
}

API cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t *size, const void *stub, int blocks, int threads)
{
    Symbol *kernel;

    ENTER();
    REQUIRE(size && blocks > 0 && threads > 0, cudaErrorInvalidValue);
    CHECK(find_kernel(stub, &kernel));
    *size = MAX(kernel->max_dynamic_shared_memory, 0);
    return cudaSuccess;
}
