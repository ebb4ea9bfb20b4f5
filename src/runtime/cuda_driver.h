/* The part of NVIDIA's driver API that Eft uses, opened at run time so that one build serves every machine. The names
 * and numbers are cuda.h's; where it maps a name to a later version, the table has that symbol. */
#pragma once

#include "base/status.h"

typedef int CUresult;
typedef int CUdevice;
typedef struct CUctx *CUcontext;
typedef struct CUmod *CUmodule;
typedef struct CUfunc *CUfunction;
typedef struct CUlink *CUlinkState;

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
    CUDA_ERROR_INVALID_PTX = 218,
    CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    CUDA_ERROR_INVALID_HANDLE = 400,
    CUDA_ERROR_NOT_FOUND = 500,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_ILLEGAL_ADDRESS = 700,
    CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES = 701,
    CUDA_ERROR_LAUNCH_TIMEOUT = 702,
    CUDA_ERROR_ASSERT = 710,
    CUDA_ERROR_HARDWARE_STACK_ERROR = 714,
    CUDA_ERROR_ILLEGAL_INSTRUCTION = 715,
    CUDA_ERROR_MISALIGNED_ADDRESS = 716,
    CUDA_ERROR_INVALID_ADDRESS_SPACE = 717,
    CUDA_ERROR_INVALID_PC = 718,
    CUDA_ERROR_LAUNCH_FAILED = 719,
    CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE = 720,

    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,

    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3,
    CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
    CU_FUNC_ATTRIBUTE_PTX_VERSION = 5,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,

    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,

    CU_JIT_ERROR_LOG_BUFFER = 5,
    CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6,
    CU_JIT_INPUT_PTX = 1,

    CU_TENSOR_MAP_DATA_TYPE_UINT8 = 0,
    CU_TENSOR_MAP_DATA_TYPE_UINT16 = 1,
    CU_TENSOR_MAP_DATA_TYPE_UINT32 = 2,
    CU_TENSOR_MAP_DATA_TYPE_UINT64 = 4,
    CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2,

    CU_MEMORYTYPE_HOST = 1,
    CU_MEM_ATTACH_GLOBAL = 1,
    CU_MEMHOSTALLOC_PORTABLE = 1,
    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2
};

/* Name, version, parameters. A CUdeviceptr is passed as the pointer that it is, and an enum as an int. */
/* clang-format off */
#define DRIVER_CALLS(X) \
    X(cuInit,                    "",    unsigned) \
    X(cuDriverGetVersion,        "",    int *) \
    X(cuGetErrorName,            "",    CUresult, const char **) \
    X(cuGetErrorString,          "",    CUresult, const char **) \
    X(cuDeviceGetCount,          "",    int *) \
    X(cuDeviceGet,               "",    CUdevice *, int) \
    X(cuDeviceGetName,           "",    char *, int, CUdevice) \
    X(cuDeviceGetAttribute,      "",    int *, int, CUdevice) \
    X(cuDeviceTotalMem,          "_v2", size_t *, CUdevice) \
    X(cuDevicePrimaryCtxRetain,  "",    CUcontext *, CUdevice) \
    X(cuCtxGetCurrent,           "",    CUcontext *) \
    X(cuCtxSetCurrent,           "",    CUcontext) \
    X(cuCtxSynchronize,          "",    void) \
    X(cuStreamCreate,            "",    eft_stream **, unsigned) \
    X(cuStreamDestroy,           "_v2", eft_stream *) \
    X(cuStreamSynchronize,       "",    eft_stream *) \
    X(cuStreamQuery,             "",    eft_stream *) \
    X(cuStreamIsCapturing,       "",    eft_stream *, int *) \
    X(cuStreamWaitEvent,         "",    eft_stream *, eft_event *, unsigned) \
    X(cuLaunchHostFunc,          "",    eft_stream *, void (*)(void *), void *) \
    X(cuEventCreate,             "",    eft_event **, unsigned) \
    X(cuEventDestroy,            "_v2", eft_event *) \
    X(cuEventRecord,             "",    eft_event *, eft_stream *) \
    X(cuEventSynchronize,        "",    eft_event *) \
    X(cuEventQuery,              "",    eft_event *) \
    X(cuEventElapsedTime,        "",    float *, eft_event *, eft_event *) /* drivers before 12.8 have no _v2 */ \
    X(cuMemAlloc,                "_v2", void **, size_t) \
    X(cuMemHostAlloc,            "",    void **, size_t, unsigned) \
    X(cuMemAllocManaged,         "",    void **, size_t, unsigned) \
    X(cuMemFree,                 "_v2", void *) \
    X(cuMemFreeHost,             "",    void *) \
    X(cuMemcpyAsync,             "",    void *, const void *, size_t, eft_stream *) \
    X(cuMemsetD8Async,           "",    void *, unsigned char, size_t, eft_stream *) \
    X(cuPointerGetAttributes,    "",    unsigned, int *, void **, const void *) \
    X(cuLinkCreate,              "_v2", unsigned, int *, void **, CUlinkState *) \
    X(cuLinkAddData,             "_v2", CUlinkState, int, const void *, size_t, const char *, unsigned, int *, void **) \
    X(cuLinkComplete,            "",    CUlinkState, void **, size_t *) \
    X(cuLinkDestroy,             "",    CUlinkState) \
    X(cuModuleLoadData,          "",    CUmodule *, const void *) \
    X(cuModuleUnload,            "",    CUmodule) \
    X(cuModuleGetFunction,       "",    CUfunction *, CUmodule, const char *) \
    X(cuModuleGetGlobal,         "_v2", void **, size_t *, CUmodule, const char *) \
    X(cuFuncGetAttribute,        "",    int *, int, CUfunction) \
    X(cuFuncSetAttribute,        "",    CUfunction, int, int) \
    X(cuLaunchKernel,            "",    LAUNCH_PARAMETERS, void **) \
    X(cuLaunchCooperativeKernel, "",    LAUNCH_PARAMETERS) \
    X(cuTensorMapEncodeTiled,    "",    void *, int, unsigned, void *, const uint64_t *, const uint64_t *, \
      const uint32_t *, const uint32_t *, int, int, int, int) \
    X(cuThreadExchangeStreamCaptureMode, "", int *)
/* clang-format on */

/* The function, the grid, the block, the dynamic shared memory, the stream and the kernel's parameters. */
#define LAUNCH_PARAMETERS \
    CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, eft_stream *, void *const *

typedef struct Driver {
#define X(name, version, ...) CUresult (*name)(__VA_ARGS__);
    DRIVER_CALLS(X)
#undef X
    char identity[256]; /* changes when the driver does */
} Driver;

/* Usable once open_driver has succeeded. */
extern Driver driver;

eft_status open_driver(void);
/* Sets the message, and returns the status that the driver's error stands for. */
eft_status driver_error(CUresult result, const char *call) __attribute__((cold));
