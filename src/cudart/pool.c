/* Stream-ordered allocation. Memory is allocated at once, which is early enough for any stream. Freed memory is held
 * until the device is idle, and meanwhile the stream that freed it may have it again. A pool only keeps count. */
#include "cudart/cudart.h"

typedef struct CUmemPoolHandle_st {
    uint64_t attributes[cudaMemPoolAttrUsedMemHigh + 1];
    bool destroyed; /* and kept, since its memory may outlive it */
    struct CUmemPoolHandle_st *next;
} Pool;

typedef struct Freed {
    Block *block;
    eft_stream *queue;
    struct Freed *next;
} Freed;

#define NEW_POOL \
    { \
        .attributes = { \
            [cudaMemPoolReuseFollowEventDependencies] = 1, \
            [cudaMemPoolReuseAllowOpportunistic] = 1, \
            [cudaMemPoolReuseAllowInternalDependencies] = 1 \
        } \
    }

static Pool default_pool = NEW_POOL, *pools = &default_pool, *current_pool = &default_pool;
static Freed *freed;

static cudaError_t check_pool(const Pool *handle)
{
    const Pool *pool = pools;
    while (pool && pool != handle)
        pool = pool->next;
    REQUIRE(pool && !pool->destroyed, cudaErrorInvalidValue);
    return cudaSuccess;
}

static void set_used(Pool *pool, uint64_t bytes)
{
    uint64_t *attributes = pool->attributes;
    attributes[cudaMemPoolAttrUsedMemCurrent] = attributes[cudaMemPoolAttrReservedMemCurrent] = bytes;
    attributes[cudaMemPoolAttrUsedMemHigh] = MAX(attributes[cudaMemPoolAttrUsedMemHigh], bytes);
    attributes[cudaMemPoolAttrReservedMemHigh] = MAX(attributes[cudaMemPoolAttrReservedMemHigh], bytes);
}

void leave_pool(Block *block)
{
    if (block->pool)
        set_used(block->pool, block->pool->attributes[cudaMemPoolAttrUsedMemCurrent] - block->size);
    block->pool = NULL;
}

static Block *take_freed(Freed **link)
{
    Freed entry = **link;

    free(*link);
    *link = entry.next;
    entry.block->origin = ALLOCATED;
    return entry.block;
}

void collect_freed(void)
{
    if (freed && count_busy_streams() == 0)
        while (freed)
            remove_block(take_freed(&freed));
}

STREAM_API(cudaMallocFromPoolAsync, ptsz, (memory, size, pool, stream), void **memory, size_t size, cudaMemPool_t pool,
           cudaStream_t stream)
{
    eft_stream *queue;

    ENTER();
    REQUIRE(memory, cudaErrorInvalidValue);
    CHECK(check_pool(pool));
    CHECK(next_on_stream(stream, &queue));
    Freed **link = &freed;
    while (*link && ((*link)->queue != queue || (*link)->block->size != size))
        link = &(*link)->next;
    if (*link)
        *memory = take_freed(link)->start;
    else
        CHECK(allocate_block(memory, size, cudaMemoryTypeDevice, 0));
    if (size) {
        find_block(*memory)->pool = pool;
        set_used(pool, pool->attributes[cudaMemPoolAttrUsedMemCurrent] + size);
    }
    return cudaSuccess;
}

STREAM_API(cudaMallocAsync, ptsz, (memory, size, stream), void **memory, size_t size, cudaStream_t stream)
{
    ENTER();
    return cudaMallocFromPoolAsync(memory, size, current_pool, stream);
}

STREAM_API(cudaFreeAsync, ptsz, (memory, stream), void *memory, cudaStream_t stream)
{
    eft_stream *queue;

    ENTER();
    if (!memory)
        return cudaSuccess;
    Block *block = find_block(memory);
    REQUIRE(block && block->start == memory && block->origin == ALLOCATED && block->type == cudaMemoryTypeDevice,
            cudaErrorInvalidValue);
    CHECK(next_on_stream(stream, &queue));
    Freed *entry = malloc(sizeof *entry);
    REQUIRE(entry, cudaErrorMemoryAllocation);
    leave_pool(block);
    block->origin = FREED;
    *entry = (Freed){block, queue, freed};
    freed = entry;
    return cudaSuccess;
}

API cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int device)
{
    CHECK(check_device(device));
    REQUIRE(pool, cudaErrorInvalidValue);
    *pool = &default_pool;
    return cudaSuccess;
}

API cudaError_t cudaDeviceGetMemPool(cudaMemPool_t *pool, int device)
{
    ENTER();
    CHECK(cudaDeviceGetDefaultMemPool(pool, device));
    *pool = current_pool;
    return cudaSuccess;
}

API cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool)
{
    ENTER();
    CHECK(check_device(device));
    CHECK(check_pool(pool));
    current_pool = pool;
    return cudaSuccess;
}

API cudaError_t cudaMemPoolCreate(cudaMemPool_t *result, const struct cudaMemPoolProps *properties)
{
    ENTER();
    REQUIRE(result && properties, cudaErrorInvalidValue);
    if (properties->location.type != cudaMemLocationTypeDevice || properties->handleTypes || properties->maxSize)
        return unsupported("a memory pool that is on the host, shareable or limited in size");
    CHECK(check_device(properties->location.id));
    Pool *pool = malloc(sizeof *pool);
    REQUIRE(pool, cudaErrorMemoryAllocation);
    *pool = (Pool)NEW_POOL;
    pool->next = pools;
    *result = pools = pool;
    return cudaSuccess;
}

API cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool)
{
    ENTER();
    CHECK(check_pool(pool));
    REQUIRE(pool != &default_pool, cudaErrorInvalidValue);
    pool->destroyed = true;
    if (pool == current_pool)
        current_pool = &default_pool;
    return cudaSuccess;
}

/* A pool holds nothing in reserve. */
API cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t keep)
{
    (void)keep;
    ENTER();
    return check_pool(pool);
}

static size_t attribute_size(enum cudaMemPoolAttr attribute)
{
    if (attribute < cudaMemPoolReuseFollowEventDependencies || attribute > cudaMemPoolAttrUsedMemHigh)
        return 0;
    return attribute < cudaMemPoolAttrReleaseThreshold ? sizeof(int) : sizeof(uint64_t);
}

API cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *value)
{
    ENTER();
    CHECK(check_pool(pool));
    REQUIRE(value && attribute_size(attribute), cudaErrorInvalidValue);
    memcpy(value, &pool->attributes[attribute], attribute_size(attribute));
    return cudaSuccess;
}

API cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *value)
{
    ENTER();
    CHECK(check_pool(pool));
    REQUIRE(value && attribute_size(attribute) && attribute != cudaMemPoolAttrReservedMemCurrent &&
                attribute != cudaMemPoolAttrUsedMemCurrent,
            cudaErrorInvalidValue);
    memcpy(&pool->attributes[attribute], value, attribute_size(attribute));
    return cudaSuccess;
}
