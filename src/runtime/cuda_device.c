/* Everything happens in the GPU's primary context, which PyTorch and the CUDA runtime use too, so their memory and
 * streams work here. Each call makes that context current if it is not, and puts the caller's back afterwards. */
#include "runtime/cuda_device.h"

#include "base/util.h"
#include "runtime/cache.h"
#include "runtime/cuda_driver.h"
#include "runtime/thread.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LOG_SIZE = 4096 };

typedef struct CudaDevice {
    eft_device device;
    CUcontext context;
    struct LastingPtx *lasting;
    char name[256], target[16];
} CudaDevice;

typedef struct CudaEntry {
    eft_entry entry;
    CUfunction function;
    atomic_int dynamic_limit; /* the shared memory that the driver has been told to allow it */
    Claim raising;
    eft_entry_info info;
    struct CudaEntry *next;
} CudaEntry;

typedef struct CudaPtx {
    eft_ptx ptx;
    CUmodule module;
    Claim listing;
    CudaEntry *entries;
} CudaPtx;

typedef struct LastingPtx {
    struct LastingPtx *next;
    uint64_t hash;
    Claim loading;
    eft_ptx *ptx;
    char text[];
} LastingPtx;

/* Calling the driver */

static eft_status check(eft_device *device, CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return EFT_OK;
    eft_status status = driver_error(result, call);
    if (status == EFT_KERNEL_FAULT)
        device->fault = result == CUDA_ERROR_ILLEGAL_ADDRESS      ? EFT_FAULT_ADDRESS
                        : result == CUDA_ERROR_MISALIGNED_ADDRESS ? EFT_FAULT_ALIGNMENT
                        : result == CUDA_ERROR_ASSERT             ? EFT_FAULT_ASSERT
                        : result == CUDA_ERROR_LAUNCH_FAILED      ? EFT_FAULT_TRAP
                                                                  : EFT_FAULT_OTHER;
    return status;
}

static CUresult enter_context(eft_device *device, CUcontext *callers)
{
    CUcontext own = ((CudaDevice *)device)->context;

    *callers = own;
    CUresult result = driver.cuCtxGetCurrent(callers);
    return result != CUDA_SUCCESS || *callers == own ? result : driver.cuCtxSetCurrent(own);
}

static void leave_context(eft_device *device, CUcontext callers)
{
    if (callers != ((CudaDevice *)device)->context)
        driver.cuCtxSetCurrent(callers);
}

/* Calls the driver in the device's context, and gives a status. */
#define CALL(device, name, ...) \
    ({ \
        CUcontext callers_; \
        CUresult result_ = enter_context(device, &callers_); \
        if (result_ == CUDA_SUCCESS) \
            result_ = driver.name(__VA_ARGS__); \
        leave_context(device, callers_); \
        check(device, result_, #name); \
    })

/* While any stream is being captured into a graph, the driver by default ends the capture at a call that it deems
 * unsafe. Loading code is no part of a graph, so it is done with that rule lifted. */
#define OUTSIDE_CAPTURE(call) \
    ({ \
        int mode_ = CU_STREAM_CAPTURE_MODE_RELAXED; \
        bool is_swapped_ = driver.cuThreadExchangeStreamCaptureMode(&mode_) == CUDA_SUCCESS; \
        eft_status outcome_ = (call); \
        if (is_swapped_) \
            driver.cuThreadExchangeStreamCaptureMode(&mode_); \
        outcome_; \
    })

/* Streams and events */

static eft_status synchronize(eft_device *device)
{
    return CALL(device, cuCtxSynchronize);
}

/* A blocking stream: it follows what was put on the NULL stream before, as on the other devices. */
static eft_status stream_create(eft_device *device, eft_stream **stream)
{
    return CALL(device, cuStreamCreate, stream, 0);
}

static eft_status stream_destroy(eft_device *device, eft_stream *stream)
{
    return CALL(device, cuStreamDestroy, stream);
}

static eft_status stream_synchronize(eft_device *device, eft_stream *stream)
{
    return CALL(device, cuStreamSynchronize, stream);
}

static eft_status stream_query(eft_device *device, eft_stream *stream)
{
    return CALL(device, cuStreamQuery, stream);
}

static eft_status stream_is_capturing(eft_device *device, eft_stream *stream, bool *is_capturing)
{
    int capture_status = 0;

    TRY(CALL(device, cuStreamIsCapturing, stream, &capture_status));
    *is_capturing = capture_status != 0;
    return EFT_OK;
}

static eft_status stream_wait(eft_device *device, eft_stream *stream, eft_event *event)
{
    return CALL(device, cuStreamWaitEvent, stream, event, 0);
}

static eft_status stream_call(eft_device *device, eft_stream *stream, void (*callback)(void *), void *argument)
{
    return CALL(device, cuLaunchHostFunc, stream, callback, argument);
}

static eft_status event_create(eft_device *device, eft_event **event)
{
    return CALL(device, cuEventCreate, event, 0);
}

static eft_status event_destroy(eft_device *device, eft_event *event)
{
    return CALL(device, cuEventDestroy, event);
}

static eft_status event_record(eft_device *device, eft_event *event, eft_stream *stream)
{
    return CALL(device, cuEventRecord, event, stream);
}

static eft_status event_synchronize(eft_device *device, eft_event *event)
{
    return CALL(device, cuEventSynchronize, event);
}

static eft_status event_query(eft_device *device, eft_event *event)
{
    return CALL(device, cuEventQuery, event);
}

static eft_status event_seconds(eft_device *device, eft_event *start, eft_event *end, double *seconds)
{
    float milliseconds = 0;

    TRY(CALL(device, cuEventElapsedTime, &milliseconds, start, end));
    *seconds = milliseconds * 1e-3;
    return EFT_OK;
}

/* Memory */

static eft_status allocate(eft_device *device, eft_memory_kind kind, size_t size, void **memory)
{
    if (kind == EFT_MEMORY_PINNED)
        return CALL(device, cuMemHostAlloc, memory, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    if (kind == EFT_MEMORY_MANAGED)
        return CALL(device, cuMemAllocManaged, memory, size, CU_MEM_ATTACH_GLOBAL);
    return OUTSIDE_CAPTURE(CALL(device, cuMemAlloc, memory, size));
}

static eft_status memory_describe(eft_device *device, const void *address, eft_memory_info *info)
{
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    unsigned type = 0, is_managed = 0;
    void *answers[] = {&type, &is_managed, &info->start, &info->size};

    TRY(CALL(device, cuPointerGetAttributes, COUNT_OF(attributes), attributes, answers, address));
    if (!type)
        return set_error(EFT_NOT_FOUND, "%p is not in memory that the GPU knows", address);
    info->kind = is_managed ? EFT_MEMORY_MANAGED : type == CU_MEMORYTYPE_HOST ? EFT_MEMORY_PINNED : EFT_MEMORY_DEVICE;
    return EFT_OK;
}

static eft_status free_memory(eft_device *device, void *memory)
{
    eft_memory_info info = {0};

    if (memory_describe(device, memory, &info) == EFT_OK && info.kind == EFT_MEMORY_PINNED)
        return CALL(device, cuMemFreeHost, memory);
    return CALL(device, cuMemFree, memory);
}

static eft_status copy(eft_device *device, eft_stream *stream, void *to, const void *from, size_t size)
{
    return CALL(device, cuMemcpyAsync, to, from, size, stream);
}

static eft_status fill(eft_device *device, eft_stream *stream, void *memory, uint8_t byte, size_t size)
{
    return CALL(device, cuMemsetD8Async, memory, byte, size, stream);
}

/* PTX */

/* Through the linker, because cuModuleLoadData assembles one text at a time and gives back nothing to cache. */
static eft_status assemble(eft_device *device, const char *text, const char *key, CUmodule *module)
{
    char log[LOG_SIZE] = "";
    int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1)}, *cubin = NULL;
    CUlinkState link = NULL;
    size_t size = 0;

    TRY(CALL(device, cuLinkCreate, COUNT_OF(options), options, values, &link));
    eft_status status =
        CALL(device, cuLinkAddData, link, CU_JIT_INPUT_PTX, text, strlen(text) + 1, "ptx", 0, NULL, NULL);
    if (status == EFT_OK)
        status = CALL(device, cuLinkComplete, link, &cubin, &size);
    if (status == EFT_OK)
        status = CALL(device, cuModuleLoadData, module, cubin);
    if (status == EFT_OK)
        cache_write(key, cubin, size);
    else if (*log)
        set_error(status, "%s\n%s", eft_error_message(), log);
    /* The cubin is the linker's, and goes with it. */
    driver.cuLinkDestroy(link);
    return status;
}

static eft_status load_module(eft_device *device, const char *text, CUmodule *module)
{
    char *key;
    Bytes cubin = {0};

    if (asprintf(&key, "cubin\n%s\n%s\n%s\n\n%s", driver.identity, device->info.name, device->info.target, text) < 0)
        return out_of_memory();
    bool is_loaded = cache_read(key, &cubin) && CALL(device, cuModuleLoadData, module, cubin.data) == EFT_OK;
    eft_status status = is_loaded ? EFT_OK : assemble(device, text, key, module);
    free(cubin.data);
    free(key);
    return status;
}

static eft_status ptx_create(eft_device *device, const char *text, eft_ptx **result)
{
    CudaPtx *ptx = calloc(1, sizeof *ptx);
    CUcontext callers;

    if (!ptx)
        return out_of_memory();
    ptx->ptx.device = device;
    /* The linker's state belongs to the context, which therefore stays current throughout. */
    eft_status status = check(device, enter_context(device, &callers), "cuCtxSetCurrent");
    if (status == EFT_OK)
        status = OUTSIDE_CAPTURE(load_module(device, text, &ptx->module));
    leave_context(device, callers);
    if (status == EFT_OK)
        *result = &ptx->ptx;
    else
        free(ptx);
    return status;
}

eft_status cuda_lasting_ptx(eft_device *device, const char *text, eft_ptx **ptx)
{
    CudaDevice *gpu = (CudaDevice *)device;
    size_t length = strlen(text);
    uint64_t hash = hash_bytes(text, length, 0);

    runtime_lock();
    LastingPtx *lasting = gpu->lasting;
    while (lasting && (lasting->hash != hash || strcmp(lasting->text, text) != 0))
        lasting = lasting->next;
    if (!lasting && (lasting = calloc(1, sizeof *lasting + length + 1))) {
        lasting->hash = hash;
        memcpy(lasting->text, text, length);
        lasting->next = gpu->lasting;
        gpu->lasting = lasting;
    }
    runtime_unlock();
    if (!lasting)
        return out_of_memory();

    claim(&lasting->loading);
    eft_status status = lasting->ptx ? EFT_OK : ptx_create(device, text, &lasting->ptx);
    *ptx = lasting->ptx;
    unclaim(&lasting->loading);
    return status;
}

static void ptx_destroy(eft_ptx *base)
{
    CudaPtx *ptx = (CudaPtx *)base;

    OUTSIDE_CAPTURE(CALL(base->device, cuModuleUnload, ptx->module));
    for (CudaEntry *entry = ptx->entries, *next; entry; entry = next) {
        next = entry->next;
        free(entry);
    }
    free(ptx);
}

static eft_status ptx_variable(eft_ptx *ptx, const char *name, void **address, size_t *size)
{
    eft_status status =
        OUTSIDE_CAPTURE(CALL(ptx->device, cuModuleGetGlobal, address, size, ((CudaPtx *)ptx)->module, name));
    return status == EFT_NOT_FOUND ? set_error(status, "the PTX has no variable named '%s'", name) : status;
}

static eft_status read_attributes(CudaEntry *entry)
{
    eft_device *device = entry->entry.device;
    eft_entry_info *info = &entry->info;
    int shared = 0, local = 0, dynamic = 0;
    const struct {
        int attribute, *value;
    } wanted[] = {{CU_FUNC_ATTRIBUTE_NUM_REGS, &info->registers},
                  {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &info->max_threads},
                  {CU_FUNC_ATTRIBUTE_PTX_VERSION, &info->capability},
                  {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, &shared},
                  {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, &local},
                  {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, &dynamic}};

    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        TRY(CALL(device, cuFuncGetAttribute, wanted[i].value, wanted[i].attribute, entry->function));
    info->static_shared_memory = shared;
    info->local_memory = local;
    entry->dynamic_limit = dynamic;
    return EFT_OK;
}

static eft_status find_entry(CudaPtx *ptx, const char *name, eft_entry **result)
{
    CudaEntry found = {{ptx->ptx.device}, .next = ptx->entries}, *entry = ptx->entries;

    TRY(CALL(ptx->ptx.device, cuModuleGetFunction, &found.function, ptx->module, name));
    while (entry && entry->function != found.function)
        entry = entry->next;
    if (!entry) {
        TRY(read_attributes(&found));
        if (!(entry = malloc(sizeof *entry)))
            return out_of_memory();
        *entry = found;
        ptx->entries = entry;
    }
    *result = &entry->entry;
    return EFT_OK;
}

static eft_status ptx_entry(eft_ptx *base, const char *name, eft_entry **entry)
{
    CudaPtx *ptx = (CudaPtx *)base;

    claim(&ptx->listing);
    eft_status status = OUTSIDE_CAPTURE(find_entry(ptx, name, entry));
    unclaim(&ptx->listing);
    return status == EFT_NOT_FOUND ? set_error(status, "the PTX has no kernel named '%s'", name) : status;
}

static eft_status entry_describe(eft_entry *entry, eft_entry_info *info)
{
    *info = ((CudaEntry *)entry)->info;
    return EFT_OK;
}

/* A kernel must ask for shared memory beyond 48 KB. The limit only rises, since other threads may be launching it. */
static __attribute__((cold)) eft_status allow_shared_memory(CudaEntry *entry, size_t size)
{
    eft_device *device = entry->entry.device;
    eft_status status = EFT_OK;

    if (size > device->info.shared_memory - entry->info.static_shared_memory)
        return set_error(EFT_OUT_OF_RESOURCES,
                         "the kernel needs %zu bytes of dynamic shared memory and %zu of static, and %s has %zu", size,
                         entry->info.static_shared_memory, device->info.name, device->info.shared_memory);
    claim(&entry->raising);
    if (size > entry->dynamic_limit) {
        status = OUTSIDE_CAPTURE(CALL(device, cuFuncSetAttribute, entry->function,
                                      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)size));
        if (status == EFT_OK)
            entry->dynamic_limit = (int)size;
    }
    unclaim(&entry->raising);
    return status;
}

static eft_status entry_launch(eft_entry *base, const eft_entry_config *config, void *const *parameters)
{
    CudaEntry *entry = (CudaEntry *)base;
    const uint32_t *grid = config->grid, *block = config->block;
    size_t shared = config->dynamic_shared_memory;

    if (shared > entry->dynamic_limit)
        TRY(allow_shared_memory(entry, shared));
    if (config->cooperative)
        return CALL(base->device, cuLaunchCooperativeKernel, entry->function, grid[0], grid[1], grid[2], block[0],
                    block[1], block[2], shared, config->stream, parameters);
    return CALL(base->device, cuLaunchKernel, entry->function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                shared, config->stream, parameters, NULL);
}

/* No interleaving, and zeros outside the tensor, are both the constant 0; the swizzles count up from none. */
static eft_status map_tensor(eft_device *device, const TensorShape *shape, TensorMap *map)
{
    static const int types[] = {[1] = CU_TENSOR_MAP_DATA_TYPE_UINT8,
                                [2] = CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                [4] = CU_TENSOR_MAP_DATA_TYPE_UINT32,
                                [8] = CU_TENSOR_MAP_DATA_TYPE_UINT64};
    static const uint32_t every_element[] = {1, 1, 1, 1, 1};

    return CALL(device, cuTensorMapEncodeTiled, map, types[shape->elem_size], shape->rank,
                (void *)(uintptr_t)shape->base, shape->extents, shape->strides, shape->box, every_element, 0,
                trailing_zeros(shape->swizzle / 16), CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 0);
}

/* Opening */

static const DeviceOps cuda_ops = {.synchronize = synchronize,
                                   .stream_create = stream_create,
                                   .stream_destroy = stream_destroy,
                                   .stream_synchronize = stream_synchronize,
                                   .stream_query = stream_query,
                                   .stream_is_capturing = stream_is_capturing,
                                   .stream_wait = stream_wait,
                                   .stream_call = stream_call,
                                   .event_create = event_create,
                                   .event_destroy = event_destroy,
                                   .event_record = event_record,
                                   .event_synchronize = event_synchronize,
                                   .event_query = event_query,
                                   .event_seconds = event_seconds,
                                   .allocate = allocate,
                                   .free = free_memory,
                                   .copy = copy,
                                   .fill = fill,
                                   .memory_describe = memory_describe,
                                   .ptx_create = ptx_create,
                                   .ptx_destroy = ptx_destroy,
                                   .ptx_variable = ptx_variable,
                                   .ptx_entry = ptx_entry,
                                   .entry_describe = entry_describe,
                                   .entry_launch = entry_launch,
                                   .map_tensor = map_tensor};

/* For the calls that need no context. */
#define ASK(name, ...) TRY(check(&gpu->device, driver.name(__VA_ARGS__), #name))

static eft_status set_up(CudaDevice *gpu, int index)
{
    eft_device_info *info = &gpu->device.info;
    CUdevice handle;
    int count, major, minor, shared;

    ASK(cuDeviceGetCount, &count);
    if (index >= count)
        return set_error(EFT_DEVICE_ERROR, "there is no cuda:%d; this process sees %d GPU%s", index, count,
                         count == 1 ? "" : "s");
    *info = (eft_device_info){EFT_DEVICE_CUDA, index, gpu->name, gpu->target};
    ASK(cuDeviceGet, &handle, index);
    ASK(cuDeviceGetName, gpu->name, sizeof gpu->name, handle);
    ASK(cuDeviceTotalMem, &info->memory, handle);
    ASK(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle);
    ASK(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle);
    ASK(cuDeviceGetAttribute, &shared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, handle);
    ASK(cuDeviceGetAttribute, &info->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle);
    ASK(cuDevicePrimaryCtxRetain, &gpu->context, handle);
    info->capability = 10 * major + minor;
    info->shared_memory = shared;
    snprintf(gpu->target, sizeof gpu->target, "sm_%d", info->capability);
    gpu->device.ops = &cuda_ops;
    return EFT_OK;
}

eft_status open_cuda(int index, eft_device **device)
{
    TRY(open_driver());
    CudaDevice *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return out_of_memory();
    eft_status status = OUTSIDE_CAPTURE(set_up(gpu, index));
    if (status == EFT_OK)
        *device = &gpu->device;
    else
        free(gpu);
    return status;
}
