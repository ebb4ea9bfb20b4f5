/* A libcuda with two GPUs that run nothing. It is compiled against the real cuda.h, so it has the symbols and numbers
 * of a real driver, and it insists on the documented rules: a current context, the opt-in for shared memory, and no
 * unsafe call during a capture. */
#include "mock_driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-inconsistent-declaration-parameter-name) */

enum { DEFAULT_SHARED = 48 << 10, MOST_SHARED = 227 << 10 };

struct CUctx_st {
    int index;
};
struct CUfunc_st {
    CUcontext context;
    int dynamic_limit;
};
struct CUmod_st {
    struct CUfunc_st function;
    char text[];
};
struct CUlinkState_st {
    char *log, *cubin;
    size_t log_size;
};

MockDriver mock;
static struct CUctx_st contexts[2];
static _Thread_local CUcontext current;
static _Thread_local CUstreamCaptureMode capture_mode;
static void *pinned;

#define NEEDS_CONTEXT \
    if (!current) \
    return CUDA_ERROR_INVALID_CONTEXT
#define UNSAFE \
    NEEDS_CONTEXT; \
    if (mock.is_capturing && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) \
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
#define CALL(name, parameters, ...) \
    CUresult name parameters \
    { \
        __VA_ARGS__; \
        return CUDA_SUCCESS; \
    }

#undef cuEventElapsedTime

/* clang-format off */
CALL(cuInit, (unsigned flags), )
CALL(cuDriverGetVersion, (int *version), *version = getenv("MOCK_NEW_DRIVER") ? 13010 : 13000)
CALL(cuGetErrorName, (CUresult error, const char **name), *name = "MOCK_ERROR")
CALL(cuGetErrorString, (CUresult error, const char **text), *text = "the mock refuses")
CALL(cuDeviceGetCount, (int *count), *count = 2)
CALL(cuDeviceGet, (CUdevice *device, int index), *device = index)
CALL(cuDeviceGetName, (char *name, int size, CUdevice device), snprintf(name, size, "Mock GPU"))
CALL(cuDeviceTotalMem, (size_t *size, CUdevice device), *size = (size_t)80 << 30)
CALL(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device), *context = &contexts[device])
CALL(cuCtxGetCurrent, (CUcontext *context), *context = current)
CALL(cuCtxSetCurrent, (CUcontext context), current = context)
CALL(cuCtxSynchronize, (void), UNSAFE; if (mock.next_failure) return mock.next_failure)
CALL(cuStreamCreate, (CUstream *stream, unsigned flags), NEEDS_CONTEXT; *stream = malloc(1))
CALL(cuStreamDestroy, (CUstream stream), free(stream))
CALL(cuStreamSynchronize, (CUstream stream), NEEDS_CONTEXT)
CALL(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status), NEEDS_CONTEXT; *status = mock.is_capturing)
CALL(cuStreamQuery, (CUstream stream), NEEDS_CONTEXT; if (stream) return CUDA_ERROR_NOT_READY)
CALL(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), NEEDS_CONTEXT)
CALL(cuLaunchHostFunc, (CUstream stream, CUhostFn function, void *argument), NEEDS_CONTEXT; function(argument))
CALL(cuEventCreate, (CUevent *event, unsigned flags), NEEDS_CONTEXT; *event = malloc(1))
CALL(cuEventDestroy, (CUevent event), free(event))
CALL(cuEventRecord, (CUevent event, CUstream stream), NEEDS_CONTEXT)
CALL(cuEventSynchronize, (CUevent event), )
CALL(cuEventQuery, (CUevent event), )
CALL(cuEventElapsedTime, (float *milliseconds, CUevent start, CUevent end), *milliseconds = 500)
CALL(cuMemAlloc, (CUdeviceptr *memory, size_t size), UNSAFE; if (size >> 40) return CUDA_ERROR_OUT_OF_MEMORY;
     *memory = (CUdeviceptr)aligned_alloc(256, size))
CALL(cuMemAllocManaged, (CUdeviceptr *memory, size_t size, unsigned flags), return cuMemAlloc(memory, size))
CALL(cuMemHostAlloc, (void **memory, size_t size, unsigned flags), UNSAFE; *memory = pinned = malloc(size))
CALL(cuMemFree, (CUdeviceptr memory), UNSAFE; free((void *)memory))
CALL(cuMemFreeHost, (void *memory), UNSAFE; mock.pinned_frees++; pinned = NULL; free(memory))
CALL(cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream), NEEDS_CONTEXT;
     memcpy((void *)to, (void *)from, size))
CALL(cuMemsetD8Async, (CUdeviceptr to, unsigned char byte, size_t size, CUstream stream), NEEDS_CONTEXT;
     memset((void *)to, byte, size))
CALL(cuLinkComplete, (CUlinkState link, void **cubin, size_t *size), *cubin = link->cubin;
     *size = strlen(link->cubin) + 1)
CALL(cuLinkDestroy, (CUlinkState link), NEEDS_CONTEXT; free(link->cubin); free(link))
CALL(cuModuleUnload, (CUmodule module), UNSAFE; mock.unloads++; free(module))
CALL(cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name), UNSAFE;
     if (!strstr(module->text, name)) return CUDA_ERROR_NOT_FOUND; *function = &module->function)
CALL(cuModuleGetGlobal, (CUdeviceptr *address, size_t *size, CUmodule module, const char *name),
     return CUDA_ERROR_NOT_FOUND)
CALL(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode), CUstreamCaptureMode old = capture_mode;
     capture_mode = *mode; *mode = old)
/* clang-format on */

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = device ? 8 : 9; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = device ? 6 : 0; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 132; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = MOST_SHARED; break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **answers, CUdeviceptr address)
{
    for (unsigned i = 0; i < count; i++)
        switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            *(unsigned *)answers[i] = (void *)address == pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
            break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)answers[i] = 0; break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)answers[i] = address; break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)answers[i] = 256; break;
        default: return CUDA_ERROR_INVALID_VALUE;
        }
    return CUDA_SUCCESS;
}

CUresult cuLinkCreate(unsigned count, CUjit_option *options, void **values, CUlinkState *link)
{
    NEEDS_CONTEXT;
    *link = calloc(1, sizeof **link);
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
            (*link)->log = values[i];
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            (*link)->log_size = (size_t)values[i];
    }
    return CUDA_SUCCESS;
}

CUresult cuLinkAddData(CUlinkState link, CUjitInputType type, void *data, size_t size, const char *name, unsigned count,
                       CUjit_option *options, void **values)
{
    if (type != CU_JIT_INPUT_PTX || size != strlen(data) + 1)
        return CUDA_ERROR_INVALID_VALUE;
    if (!strstr(data, ".entry")) {
        snprintf(link->log, link->log_size, "line 1: the assembler's complaint");
        return CUDA_ERROR_INVALID_PTX;
    }
    mock.assemblies++;
    return asprintf(&link->cubin, "cubin %s", (char *)data) < 0 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    UNSAFE;
    if (strncmp(image, "cubin ", 6) != 0)
        return CUDA_ERROR_INVALID_IMAGE;
    mock.loads++;
    *module = malloc(sizeof **module + strlen(image) + 1);
    (*module)->function = (struct CUfunc_st){current, DEFAULT_SHARED};
    strcpy((*module)->text, image);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = 100; break;
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 512; break;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: *value = 80; break;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = 0; break;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *value = 24; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *value = function->dynamic_limit; break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > MOST_SHARED)
        return CUDA_ERROR_INVALID_VALUE;
    function->dynamic_limit = value;
    return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *base,
                                const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box,
                                const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **parameters, void **extra)
{
    if (current != function->context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (shared > (unsigned)function->dynamic_limit || extra || !gx || !gy || !gz)
        return CUDA_ERROR_INVALID_VALUE;
    mock.launches++;
    mock.launch_context = current;
    mock.launch_stream = stream;
    mock.shared = shared;
    mock.was_cooperative = false;
    memcpy(mock.grid, (unsigned[]){gx, gy, gz}, sizeof mock.grid);
    memcpy(mock.block, (unsigned[]){bx, by, bz}, sizeof mock.block);
    memset(mock.parameters, 0, sizeof mock.parameters);
    for (int i = 0; mock.parameter_sizes[i]; i++)
        memcpy(&mock.parameters[i], parameters[i], mock.parameter_sizes[i]);
    return CUDA_SUCCESS;
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                   unsigned bz, unsigned shared, CUstream stream, void **parameters)
{
    CUresult result = cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, parameters, NULL);

    mock.was_cooperative = true;
    return result;
}

/* NOLINTEND(misc-unused-parameters,readability-inconsistent-declaration-parameter-name) */
