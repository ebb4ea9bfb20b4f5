/* Allocation, and the table of all memory that kernels can reach, which tells one kind of pointer from another. */
#include "cudart/cudart.h"

enum { PITCH_ALIGNMENT = 512, HOST_ALLOC_FLAGS = 7, HOST_REGISTER_FLAGS = 15 };

static void *blocks;
static size_t device_bytes;
static eft_array *registered;
static size_t registered_count;

/* Blocks never overlap, so a range that overlaps one finds it. */
static int compare_blocks(const void *a, const void *b)
{
    const Block *left = a, *right = b;
    uintptr_t from = (uintptr_t)left->start, to = (uintptr_t)right->start;
    return from < to ? -(to - from >= left->size) : from - to >= right->size;
}

Block *find_block(const void *address)
{
    return tree_find(&blocks, &(Block){(char *)address, 1}, compare_blocks);
}

cudaError_t add_block(Block block)
{
    Block *copy = malloc(sizeof *copy);
    if (copy)
        *copy = block;
    if (!copy || !tsearch(copy, &blocks, compare_blocks)) {
        free(copy);
        return record(cudaErrorMemoryAllocation);
    }
    if (block.type == cudaMemoryTypeDevice) {
        device_bytes += block.size;
        watch_host_access();
    }
    return cudaSuccess;
}

static void release_block(void *item)
{
    Block *block = item;

    if (block->type == cudaMemoryTypeDevice)
        device_bytes -= block->size;
    if (block->origin == ALLOCATED)
        eft_free(sim, block->start);
    leave_pool(block);
    free(block);
}

void remove_block(Block *block)
{
    tdelete(block, &blocks, compare_blocks);
    release_block(block);
}

void free_blocks(void)
{
    tdestroy(blocks, release_block);
    blocks = NULL;
    registered_count = 0;
}

static size_t free_memory(void)
{
    size_t total = eft_device_describe(sim)->memory;
    return total - MIN(total, device_bytes);
}

cudaError_t allocate_block(void **memory, size_t size, enum cudaMemoryType type, unsigned flags)
{
    static const eft_memory_kind kinds[] = {[cudaMemoryTypeHost] = EFT_MEMORY_PINNED,
                                            [cudaMemoryTypeDevice] = EFT_MEMORY_DEVICE,
                                            [cudaMemoryTypeManaged] = EFT_MEMORY_MANAGED};
    void *start = NULL;

    ENTER();
    REQUIRE(memory, cudaErrorInvalidValue);
    *memory = NULL;
    if (size == 0)
        return cudaSuccess;
    collect_freed();
    if (size > free_memory())
        CHECK(wait_for_device()); /* for what cudaFreeAsync holds */
    REQUIRE(type != cudaMemoryTypeDevice || size <= free_memory(), cudaErrorMemoryAllocation);
    CHECK_EFT(eft_allocate(sim, kinds[type], size, &start));
    cudaError_t error = add_block((Block){start, size, ALLOCATED, type, flags});
    if (error)
        eft_free(sim, start);
    else
        *memory = start;
    return error;
}

/* Waits first, since any queued work may still use the memory. */
static cudaError_t free_allocation(void *memory, bool on_host)
{
    ENTER();
    if (!memory)
        return cudaSuccess;
    CHECK(wait_for_device());
    Block *block = find_block(memory);
    REQUIRE(block && block->start == memory && block->origin == ALLOCATED &&
                (block->type == cudaMemoryTypeHost) == on_host,
            cudaErrorInvalidValue);
    remove_block(block);
    return cudaSuccess;
}

/* Device memory */

API cudaError_t cudaMalloc(void **memory, size_t size)
{
    return allocate_block(memory, size, cudaMemoryTypeDevice, 0);
}

API cudaError_t cudaMallocPitch(void **memory, size_t *pitch, size_t width, size_t height)
{
    size_t size;

    REQUIRE(pitch && width <= MAX_PITCH, cudaErrorInvalidValue);
    *pitch = round_up(width, PITCH_ALIGNMENT);
    REQUIRE(!__builtin_mul_overflow(*pitch, height, &size), cudaErrorMemoryAllocation);
    return cudaMalloc(memory, size);
}

API cudaError_t cudaMalloc3D(struct cudaPitchedPtr *memory, struct cudaExtent extent)
{
    size_t rows;

    REQUIRE(memory, cudaErrorInvalidValue);
    REQUIRE(!__builtin_mul_overflow(extent.height, extent.depth, &rows), cudaErrorMemoryAllocation);
    *memory = (struct cudaPitchedPtr){.xsize = extent.width, .ysize = extent.height};
    return cudaMallocPitch(&memory->ptr, &memory->pitch, extent.width, rows);
}

API cudaError_t cudaFree(void *memory)
{
    return free_allocation(memory, false);
}

API cudaError_t cudaMemGetInfo(size_t *available, size_t *total)
{
    ENTER();
    if (available)
        *available = free_memory();
    if (total)
        *total = eft_device_describe(sim)->memory;
    return cudaSuccess;
}

/* Pinned and registered memory */

API cudaError_t cudaHostAlloc(void **memory, size_t size, unsigned flags)
{
    REQUIRE(flags <= HOST_ALLOC_FLAGS, cudaErrorInvalidValue);
    return allocate_block(memory, size, cudaMemoryTypeHost, flags);
}

API cudaError_t cudaMallocHost(void **memory, size_t size)
{
    return cudaHostAlloc(memory, size, 0);
}

API cudaError_t cudaFreeHost(void *memory)
{
    return free_allocation(memory, true);
}

const eft_array *registered_memory(size_t *count)
{
    *count = registered_count;
    return registered;
}

API cudaError_t cudaHostRegister(void *memory, size_t size, unsigned flags)
{
    Block block = {memory, size, REGISTERED, cudaMemoryTypeHost, flags};

    ENTER();
    REQUIRE(memory && size && flags <= HOST_REGISTER_FLAGS, cudaErrorInvalidValue);
    const Block *known = tree_find(&blocks, &block, compare_blocks);
    REQUIRE(!known, known->origin == REGISTERED ? cudaErrorHostMemoryAlreadyRegistered : cudaErrorInvalidValue);
    eft_array *grown = reallocarray(registered, registered_count + 1, sizeof *grown);
    REQUIRE(grown, cudaErrorMemoryAllocation);
    registered = grown;
    CHECK(add_block(block));
    registered[registered_count++] = (eft_array){memory, memory, size};
    return cudaSuccess;
}

API cudaError_t cudaHostUnregister(void *memory)
{
    ENTER();
    CHECK(wait_for_device());
    for (size_t i = 0; i < registered_count; i++) {
        if (registered[i].data == memory) {
            registered[i] = registered[--registered_count];
            remove_block(find_block(memory));
            return cudaSuccess;
        }
    }
    return record(cudaErrorHostMemoryNotRegistered);
}

API cudaError_t cudaHostGetDevicePointer(void **device, void *host, unsigned flags)
{
    ENTER();
    const Block *block = find_block(host);
    REQUIRE(device && flags == 0 && block && block->type != cudaMemoryTypeDevice, cudaErrorInvalidValue);
    *device = host;
    return cudaSuccess;
}

API cudaError_t cudaHostGetFlags(unsigned *flags, void *host)
{
    ENTER();
    const Block *block = find_block(host);
    REQUIRE(flags && block && block->type == cudaMemoryTypeHost, cudaErrorInvalidValue);
    *flags = block->flags | cudaHostAllocMapped;
    return cudaSuccess;
}

/* Managed memory. It never has to move, so the hints about it only check their range. */

API cudaError_t cudaMallocManaged(void **memory, size_t size, unsigned flags)
{
    REQUIRE(flags == cudaMemAttachGlobal || flags == cudaMemAttachHost, cudaErrorInvalidValue);
    return allocate_block(memory, size, cudaMemoryTypeManaged, flags);
}

static cudaError_t check_managed(const void *memory, size_t size)
{
    ENTER();
    const Block *block = find_block(memory);
    REQUIRE(block && block->type == cudaMemoryTypeManaged && block_holds(block, memory, size), cudaErrorInvalidValue);
    return cudaSuccess;
}

/* CUDA 12 and 13 differ in the arguments after the range, so these two calls must not read those. */
STREAM_API(cudaMemPrefetchAsync, ptsz, (memory, size, location, flags, stream), const void *memory, size_t size,
           struct cudaMemLocation location, unsigned flags, cudaStream_t stream)
{
    (void)location, (void)flags, (void)stream;
    return check_managed(memory, size);
}

API cudaError_t cudaMemAdvise(const void *memory, size_t size, unsigned advice, struct cudaMemLocation location)
{
    (void)advice, (void)location;
    return check_managed(memory, size);
}

ALIAS(cudaMemPrefetchAsync_v2, cudaMemPrefetchAsync);
ALIAS(cudaMemPrefetchAsync_v2_ptsz, cudaMemPrefetchAsync);
ALIAS(cudaMemAdvise_v2, cudaMemAdvise);

STREAM_API(cudaStreamAttachMemAsync, ptsz, (stream, memory, size, flags), cudaStream_t stream, void *memory,
           size_t size, unsigned flags)
{
    (void)stream, (void)flags;
    return check_managed(memory, size);
}

API cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer)
{
    ENTER();
    REQUIRE(attributes, cudaErrorInvalidValue);
    const Block *block = find_block(pointer);
    attributes->type = block ? block->type : cudaMemoryTypeUnregistered;
    attributes->device = block ? 0 : cudaInvalidDeviceId;
    attributes->devicePointer = block ? (void *)pointer : NULL;
    attributes->hostPointer = attributes->type == cudaMemoryTypeDevice ? NULL : (void *)pointer;
    return cudaSuccess;
}
