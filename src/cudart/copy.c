/* Copies and fills. Each is a box of rows, and a plain range is a box of one row.
 *
 * When they return follows "API synchronization behavior" in the CUDA runtime's manual: ordinary host memory is never
 * touched after the call is over, and a call that is not named Async waits unless only device memory is involved. */
#include "cudart/cudart.h"

typedef struct cudaExtent Extent;

/* One side of a transfer. */
typedef struct Side {
    char *start;
    size_t pitch, rows; /* bytes from one row to the next, and rows from one layer to the next */
    enum cudaMemoryType type;
} Side;

typedef enum Timing { SYNC, ASYNC } Timing;

static Side linear(const void *start, size_t size)
{
    return (Side){(char *)start, size, 1};
}

static Side pitched(struct cudaPitchedPtr memory, struct cudaPos at)
{
    char *start = memory.ptr ? (char *)memory.ptr + at.x + (at.y + at.z * memory.ysize) * memory.pitch : NULL;
    return (Side){start, memory.pitch, memory.ysize};
}

/* Rows are numbered through all the layers. */
static char *row_start(const Side *side, Extent extent, size_t row)
{
    return side->start + (row / extent.height * side->rows + row % extent.height) * side->pitch;
}

/* Finds the side's type, and checks that the box stays within one allocation. */
static cudaError_t check_side(Side *side, Extent extent, bool on_device)
{
    size_t span;

    REQUIRE(extent.width <= side->pitch || (extent.height == 1 && extent.depth == 1), cudaErrorInvalidPitchValue);
    REQUIRE(side->start && (extent.depth == 1 || extent.height <= side->rows), cudaErrorInvalidValue);
    bool too_large = __builtin_mul_overflow(extent.depth - 1, side->rows, &span) ||
                     __builtin_add_overflow(span, extent.height - 1, &span) ||
                     __builtin_mul_overflow(span, side->pitch, &span) ||
                     __builtin_add_overflow(span, extent.width, &span);
    const Block *block = find_block(side->start);
    REQUIRE(!too_large && (block ? block_holds(block, side->start, span) : !on_device), cudaErrorInvalidValue);
    side->type = block ? block->type : cudaMemoryTypeUnregistered;
    return cudaSuccess;
}

static bool is_empty(Extent extent)
{
    return !extent.width || !extent.height || !extent.depth;
}

static bool is_dense(const Side *side, Extent extent)
{
    return side->pitch == extent.width && (extent.depth == 1 || side->rows == extent.height);
}

static Extent flatten(Extent extent)
{
    return (Extent){extent.width * extent.height * extent.depth, 1, 1};
}

static bool is_on_host(const Side *side)
{
    return side->type == cudaMemoryTypeUnregistered || side->type == cudaMemoryTypeHost;
}

static eft_status copy_rows(eft_stream *queue, const Side *to, const Side *from, Extent extent)
{
    if (is_dense(to, extent) && is_dense(from, extent))
        extent = flatten(extent);
    for (size_t row = 0; row < extent.height * extent.depth; row++)
        TRY(eft_copy(sim, queue, row_start(to, extent, row), row_start(from, extent, row), extent.width));
    return EFT_OK;
}

/* Takes a snapshot of ordinary host memory now, and copies that in its turn. */
static eft_status copy_staged(eft_stream *queue, const Side *to, const Side *from, Extent extent)
{
    Side stage = {malloc(flatten(extent).width), extent.width, extent.height};
    if (!stage.start)
        return EFT_OUT_OF_MEMORY;
    eft_status status = copy_rows(NULL, &stage, from, extent);
    if (status == EFT_OK)
        status = copy_rows(queue, to, &stage, extent);
    eft_status released = eft_stream_call(sim, queue, free, stage.start);
    return status == EFT_OK ? released : status;
}

static cudaError_t copy(Side to, Side from, Extent extent, enum cudaMemcpyKind kind, cudaStream_t stream, Timing timing)
{
    eft_stream *queue;

    ENTER();
    REQUIRE(kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
    if (is_empty(extent))
        return cudaSuccess;
    CHECK(check_side(&to, extent, kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice));
    CHECK(check_side(&from, extent, kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice));
    CHECK(next_on_stream(stream, &queue));

    bool waits = timing == SYNC ? to.type != cudaMemoryTypeDevice || from.type != cudaMemoryTypeDevice
                                : to.type == cudaMemoryTypeUnregistered || (is_on_host(&to) && is_on_host(&from));
    if (waits) {
        CHECK(wait_for_queue(queue));
        return translate(copy_rows(NULL, &to, &from, extent));
    }
    return translate((from.type == cudaMemoryTypeUnregistered ? copy_staged : copy_rows)(queue, &to, &from, extent));
}

static cudaError_t fill(Side to, int value, Extent extent, cudaStream_t stream, Timing timing)
{
    eft_stream *queue;

    ENTER();
    if (is_empty(extent))
        return cudaSuccess;
    CHECK(check_side(&to, extent, true));
    CHECK(next_on_stream(stream, &queue));
    if (is_dense(&to, extent))
        extent = flatten(extent);
    for (size_t row = 0; row < extent.height * extent.depth; row++)
        CHECK_EFT(eft_fill(sim, queue, row_start(&to, extent, row), (uint8_t)value, extent.width));
    return timing == SYNC && to.type != cudaMemoryTypeDevice ? wait_for_queue(queue) : cudaSuccess;
}

/* Starts the definition of a call and its Async twin, as one body that also receives `stream` and `timing`. */
#define SPREAD(...) __VA_ARGS__
#define TRANSFER_API(name, arguments, ...) \
    static cudaError_t name##_body(__VA_ARGS__, cudaStream_t stream, Timing timing); \
    STREAM_API(name, ptds, arguments, __VA_ARGS__) \
    { \
        return name##_body(SPREAD arguments, NULL, SYNC); \
    } \
    STREAM_API(name##Async, ptsz, (SPREAD arguments, stream), __VA_ARGS__, cudaStream_t stream) \
    { \
        return name##_body(SPREAD arguments, stream, ASYNC); \
    } \
    static cudaError_t name##_body(__VA_ARGS__, cudaStream_t stream, Timing timing)

TRANSFER_API(cudaMemcpy, (to, from, size, kind), void *to, const void *from, size_t size, enum cudaMemcpyKind kind)
{
    return copy(linear(to, size), linear(from, size), (Extent){size, 1, 1}, kind, stream, timing);
}

TRANSFER_API(cudaMemcpy2D, (to, to_pitch, from, from_pitch, width, height, kind), void *to, size_t to_pitch,
             const void *from, size_t from_pitch, size_t width, size_t height, enum cudaMemcpyKind kind)
{
    return copy((Side){to, to_pitch}, (Side){(char *)from, from_pitch}, (Extent){width, height, 1}, kind, stream,
                timing);
}

TRANSFER_API(cudaMemcpy3D, (box), const struct cudaMemcpy3DParms *box)
{
    REQUIRE(box && !box->srcArray && !box->dstArray, cudaErrorInvalidValue);
    return copy(pitched(box->dstPtr, box->dstPos), pitched(box->srcPtr, box->srcPos), box->extent, box->kind, stream,
                timing);
}

TRANSFER_API(cudaMemcpyPeer, (to, to_device, from, from_device, size), void *to, int to_device, const void *from,
             int from_device, size_t size)
{
    CHECK(check_device(to_device));
    CHECK(check_device(from_device));
    return cudaMemcpy_body(to, from, size, cudaMemcpyDeviceToDevice, stream, timing);
}

static cudaError_t variable_range(const void *symbol, size_t offset, size_t size, char **start)
{
    Symbol *variable;

    ENTER();
    CHECK(find_variable(symbol, &variable));
    REQUIRE(offset <= variable->size && size <= variable->size - offset, cudaErrorInvalidValue);
    *start = (char *)variable->address + offset;
    return cudaSuccess;
}

TRANSFER_API(cudaMemcpyToSymbol, (symbol, from, size, offset, kind), const void *symbol, const void *from, size_t size,
             size_t offset, enum cudaMemcpyKind kind)
{
    char *to;

    CHECK(variable_range(symbol, offset, size, &to));
    REQUIRE(kind != cudaMemcpyHostToHost && kind != cudaMemcpyDeviceToHost, cudaErrorInvalidMemcpyDirection);
    return cudaMemcpy_body(to, from, size, kind, stream, timing);
}

TRANSFER_API(cudaMemcpyFromSymbol, (to, symbol, size, offset, kind), void *to, const void *symbol, size_t size,
             size_t offset, enum cudaMemcpyKind kind)
{
    char *from;

    CHECK(variable_range(symbol, offset, size, &from));
    REQUIRE(kind != cudaMemcpyHostToHost && kind != cudaMemcpyHostToDevice, cudaErrorInvalidMemcpyDirection);
    return cudaMemcpy_body(to, from, size, kind, stream, timing);
}

TRANSFER_API(cudaMemset, (to, value, size), void *to, int value, size_t size)
{
    return fill(linear(to, size), value, (Extent){size, 1, 1}, stream, timing);
}

TRANSFER_API(cudaMemset2D, (to, pitch, value, width, height), void *to, size_t pitch, int value, size_t width,
             size_t height)
{
    return fill((Side){to, pitch}, value, (Extent){width, height, 1}, stream, timing);
}

TRANSFER_API(cudaMemset3D, (to, value, extent), struct cudaPitchedPtr to, int value, Extent extent)
{
    return fill(pitched(to, (struct cudaPos){0}), value, extent, stream, timing);
}
