#include "runtime/cuda_driver.h"

#include "base/util.h"
#include "runtime/thread.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

Driver driver;

static char failure[512];
static unsigned opened_in; /* a process's generation */

static eft_status status_of(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_NOT_READY: return EFT_NOT_READY;
    case CUDA_ERROR_NOT_FOUND: return EFT_NOT_FOUND;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE: return EFT_BAD_ARGUMENT;
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_INVALID_PTX: return EFT_COMPILE_ERROR;
    case CUDA_ERROR_OUT_OF_MEMORY: return EFT_OUT_OF_MEMORY;
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE: return EFT_OUT_OF_RESOURCES;
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED: return EFT_KERNEL_FAULT;
    default: return EFT_DEVICE_ERROR;
    }
}

static const char *advice_for(CUresult result)
{
    if (status_of(result) == EFT_KERNEL_FAULT)
        return "; an earlier kernel failed, and this process can no longer use the GPU. Run the kernel on the CPU to "
               "find the line";
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return "; update the NVIDIA driver";
    if (opened_in && opened_in != process_generation())
        return "; CUDA does not work after fork, so start child processes with 'spawn'";
    return "";
}

eft_status driver_error(CUresult result, const char *call)
{
    const char *name = NULL, *text = NULL;

    driver.cuGetErrorName(result, &name);
    driver.cuGetErrorString(result, &text);
    return set_error(status_of(result), "%s: %s (%s, %d)%s", call, text ? text : "failed", name ? name : "CUDA error",
                     result, advice_for(result));
}

/* cuDriverGetVersion names only the CUDA release, which many builds of the driver share. */
static void identify(void)
{
    Dl_info library;
    char path[PATH_MAX] = "";
    struct stat about = {0};
    int version = 0;

    driver.cuDriverGetVersion(&version);
    if (dladdr((void *)driver.cuInit, &library) && realpath(library.dli_fname, path))
        stat(path, &about);
    snprintf(driver.identity, sizeof driver.identity, "%d %.200s %lld", version, path, (long long)about.st_size);
}

static eft_status load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return set_error(EFT_DEVICE_ERROR, "no NVIDIA driver was found (%s); install one, or use the cpu or sim device",
                         dlerror());
    static const struct {
        const char *symbol;
        void *address;
    } calls[] = {
#define X(name, version, ...) {#name version, &driver.name},
        DRIVER_CALLS(X)
#undef X
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        void *function = dlsym(library, calls[i].symbol);
        if (!function)
            return set_error(EFT_DEVICE_ERROR, "the NVIDIA driver has no %s; update it", calls[i].symbol);
        memcpy(calls[i].address, &function, sizeof function);
    }

    CUresult result = driver.cuInit(0);
    if (result != CUDA_SUCCESS) {
        driver_error(result, "cuInit");
        return set_error(EFT_DEVICE_ERROR, "the NVIDIA driver cannot start: %s; use the cpu or sim device",
                         eft_error_message());
    }
    identify();
    opened_in = process_generation();
    return EFT_OK;
}

static void load_once(void)
{
    if (load_driver() != EFT_OK)
        snprintf(failure, sizeof failure, "%s", eft_error_message());
}

eft_status open_driver(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_once);
    return *failure ? set_error(EFT_DEVICE_ERROR, "%s", failure) : EFT_OK;
}

int eft_cuda_device_count(void)
{
    int count;
    return open_driver() == EFT_OK && driver.cuDeviceGetCount(&count) == CUDA_SUCCESS ? count : 0;
}
