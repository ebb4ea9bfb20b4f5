/* The sim's memory. Addresses come from one arena, which is reserved but inaccessible, so that the host faults on a
 * device pointer as it does with a GPU; the bytes are elsewhere, and kernels and copies find them through a table.
 * Pinned and managed memory is mapped at its own address instead. Addresses are handed out in rotation and with gaps,
 * so that a stale or straying pointer meets nothing. The runtime's lock guards the table. */
#include "runtime/cpu_device.h"
#include "runtime/sim_device.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 256, GRANULE = 64 << 10, FREED_REMEMBERED = 4096 };
#define LARGEST_ARENA (UINT64_C(1) << 40)

/* Precedes the bytes of device memory. */
typedef struct Backing {
    struct Backing *next; /* among those that wait to be freed */
    size_t size;
} Backing;

typedef struct Allocation {
    SimSpan span; /* with no bytes once it is freed */
    eft_memory_kind kind;
    bool is_from_kernel;
    Backing *backing;
} Allocation;

static struct {
    uint64_t start, size, cursor;
    Allocation *table; /* by address */
    size_t count, capacity, freed;
    size_t available;
    int launches;
    Backing *graveyard;
} arena;

/* With the lock held */

/* How many allocations start at or before the address. */
static size_t rank(uint64_t address)
{
    size_t low = 0, high = arena.count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (arena.table[middle].span.start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool holds(const SimSpan *span, uint64_t address, uint64_t size)
{
    uint64_t offset = address - span->start;
    return span->bytes && offset < span->size && size <= span->size - offset;
}

static Allocation *holder(uint64_t address, uint64_t size)
{
    size_t before = rank(address);
    return before && holds(&arena.table[before - 1].span, address, size) ? &arena.table[before - 1] : NULL;
}

static void forget_freed(void)
{
    size_t kept = 0;

    for (size_t i = 0; i < arena.count; i++)
        if (arena.table[i].span.bytes)
            arena.table[kept++] = arena.table[i];
    arena.count = kept;
    arena.freed = 0;
}

/* The first gap from the cursor that has room for `size` bytes and a granule on either side; 0 if there is none. */
static uint64_t find_gap(uint64_t size)
{
    for (size_t next = rank(arena.cursor);; next++) {
        const SimSpan *previous = next ? &arena.table[next - 1].span : &(SimSpan){arena.start};
        uint64_t start = round_up(MAX(arena.cursor, previous->start + previous->size), GRANULE) + GRANULE;
        if (start + size + GRANULE <= (next < arena.count ? arena.table[next].span.start : arena.start + arena.size))
            return arena.cursor = start;
        if (next == arena.count)
            return 0;
    }
}

static bool map(uint64_t address, size_t size, int protection)
{
    return mmap((void *)address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) !=
           MAP_FAILED;
}

static bool add(Allocation *allocation)
{
    SimSpan *span = &allocation->span;

    if (span->size > arena.available)
        return false;
    if (arena.count == arena.capacity) {
        Allocation *larger = reallocarray(arena.table, 2 * arena.capacity + 16, sizeof *larger);
        if (!larger)
            return false;
        arena.table = larger;
        arena.capacity = 2 * arena.capacity + 16;
    }
    if (!(span->start = find_gap(span->size))) {
        forget_freed();
        arena.cursor = arena.start;
        if (!(span->start = find_gap(span->size)))
            return false;
    }
    if (allocation->kind != EFT_MEMORY_DEVICE) {
        if (!map(span->start, span->size, PROT_READ | PROT_WRITE))
            return false;
        span->bytes = (uint8_t *)span->start;
    } else {
        if (!(allocation->backing = calloc(1, sizeof(Backing) + ALIGNMENT + span->size)))
            return false;
        allocation->backing->size = span->size;
        span->bytes = (uint8_t *)round_up((size_t)(allocation->backing + 1), ALIGNMENT);
    }
    size_t at = rank(span->start);
    memmove(&arena.table[at + 1], &arena.table[at], (arena.count++ - at) * sizeof *allocation);
    arena.table[at] = *allocation;
    arena.available -= span->size;
    return true;
}

static void empty_graveyard(void)
{
    for (Backing *backing; !arena.launches && (backing = arena.graveyard);) {
        arena.graveyard = backing->next;
        arena.available += backing->size;
        free(backing);
    }
}

/* Allocating and freeing */

static bool add_locked(Allocation *allocation)
{
    runtime_lock();
    bool is_added = add(allocation);
    runtime_unlock();
    return is_added;
}

static bool release(uint64_t address, bool by_kernel)
{
    runtime_lock();
    Allocation *allocation = holder(address, 1);
    bool is_valid = allocation && allocation->span.start == address && allocation->is_from_kernel == by_kernel;

    if (is_valid) {
        allocation->span.bytes = NULL;
        if (allocation->backing) {
            allocation->backing->next = arena.graveyard;
            arena.graveyard = allocation->backing;
            empty_graveyard();
        } else {
            map(address, allocation->span.size, PROT_NONE);
            arena.available += allocation->span.size;
        }
        if (++arena.freed > FREED_REMEMBERED + arena.count / 2)
            forget_freed();
    }
    runtime_unlock();
    return is_valid;
}

eft_status sim_allocate(eft_memory_kind kind, size_t size, uint64_t *address, uint8_t **bytes)
{
    Allocation allocation = {.span.size = MAX(size, 1), .kind = kind};

    if (!add_locked(&allocation))
        return set_error(EFT_OUT_OF_MEMORY, "cannot allocate %zu bytes", size);
    *address = allocation.span.start;
    if (bytes)
        *bytes = allocation.span.bytes;
    return EFT_OK;
}

void sim_release(uint64_t address)
{
    release(address, false);
}

void sim_pin_memory(void)
{
    runtime_lock();
    arena.launches++;
    runtime_unlock();
}

void sim_unpin_memory(void)
{
    runtime_lock();
    arena.launches--;
    empty_graveyard();
    runtime_unlock();
}

/* For kernels */

static uint64_t distance(const SimSpan *span, uint64_t address)
{
    return address < span->start ? span->start - address : address - MIN(address, span->start + span->size);
}

static void prefer_nearer(SimSpan *nearest, const SimSpan *other, uint64_t address)
{
    if (!nearest->start || distance(other, address) < distance(nearest, address))
        *nearest = *other;
}

static bool in_arena(uint64_t address)
{
    return address - arena.start < arena.size;
}

static bool find_allocation(uint64_t address, uint64_t size, SimSpan *span)
{
    runtime_lock();
    size_t before = rank(address);
    for (size_t i = before - (before > 0); i <= before && i < arena.count; i++)
        prefer_nearer(span, &arena.table[i].span, address);
    runtime_unlock();
    return holds(span, address, size);
}

static bool find(const SimLaunch *launch, uint64_t address, uint64_t size, SimSpan *span)
{
    bool allows_all = false, is_found = false;

    *span = (SimSpan){0};
    if (in_arena(address))
        return find_allocation(address, size, span);
    /* Arrays may overlap, and then a writable one wins. */
    for (size_t i = 0; i < launch->config.host_array_count; i++) {
        const eft_array *array = &launch->config.host_arrays[i];
        SimSpan whole = {(uint64_t)array->storage, array->storage_size, array->storage, array->read_only};
        allows_all |= !array->storage;
        if (holds(&whole, address, size) && (!is_found || !whole.is_read_only)) {
            *span = whole;
            is_found = true;
        } else if (!is_found) {
            prefer_nearer(span, &whole, address);
        }
    }
    if (!is_found && allows_all && address >= GRANULE)
        *span = (SimSpan){address, UINT32_MAX, (uint8_t *)address, .is_unchecked = true};
    return is_found || span->is_unchecked;
}

static uint64_t allocate_for_kernel(uint64_t size)
{
    Allocation allocation = {.span.size = MAX(size, 1), .kind = EFT_MEMORY_DEVICE, .is_from_kernel = true};
    return add_locked(&allocation) ? allocation.span.start : 0;
}

static bool free_for_kernel(uint64_t address)
{
    return release(address, true);
}

const SimMemory sim_memory = {find, allocate_for_kernel, free_for_kernel};

/* For the host */

static eft_status allocate(UNUSED eft_device *device, eft_memory_kind kind, size_t size, void **memory)
{
    uint64_t address = 0;

    TRY(sim_allocate(kind, size, &address, NULL));
    *memory = (void *)address;
    return EFT_OK;
}

static eft_status free_memory(eft_device *device, void *memory)
{
    host_drain(device);
    if (!release((uint64_t)memory, false))
        return set_error(EFT_BAD_ARGUMENT, "%p is not the start of an allocation, or is freed already", memory);
    return EFT_OK;
}

static eft_status describe(UNUSED eft_device *device, const void *address, eft_memory_info *info)
{
    runtime_lock();
    const Allocation *allocation = holder((uint64_t)address, 1);
    if (allocation)
        *info = (eft_memory_info){allocation->kind, (void *)allocation->span.start, allocation->span.size};
    runtime_unlock();
    return allocation ? EFT_OK : set_error(EFT_NOT_FOUND, "%p is not in the device's memory", address);
}

/* Changes a device address into that of its bytes. */
static eft_status translate(const void **pointer, size_t size)
{
    uint64_t address = (uint64_t)*pointer;
    SimSpan span = {0};

    if (!in_arena(address))
        return EFT_OK;
    if (!find_allocation(address, size, &span))
        return set_error(EFT_BAD_ARGUMENT, "the %zu bytes at %p are not within one allocation", size, *pointer);
    *pointer = span.bytes + (address - span.start);
    return EFT_OK;
}

static eft_status copy(eft_device *device, eft_stream *stream, void *to, const void *from, size_t size)
{
    const void *destination = to;

    TRY(translate(&destination, size));
    TRY(translate(&from, size));
    return host_copy(device, stream, (void *)destination, from, size);
}

static eft_status fill(eft_device *device, eft_stream *stream, void *memory, uint8_t byte, size_t size)
{
    const void *destination = memory;

    TRY(translate(&destination, size));
    return host_fill(device, stream, (void *)destination, byte, size);
}

eft_status sim_memory_init(DeviceOps *ops, size_t capacity)
{
    /* As much as the process's address space has room for. */
    for (uint64_t size = LARGEST_ARENA; !arena.size && size > GRANULE; size /= 2) {
        void *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (start != MAP_FAILED) {
            arena.start = arena.cursor = (uint64_t)start;
            arena.size = size;
        }
    }
    if (!arena.size)
        return out_of_memory();
    arena.available = capacity;
    ops->allocate = allocate;
    ops->free = free_memory;
    ops->memory_describe = describe;
    ops->copy = copy;
    ops->fill = fill;
    return EFT_OK;
}
