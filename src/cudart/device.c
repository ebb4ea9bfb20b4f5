/* The one device that programs see: the sim, described as a GPU whose multiprocessors are the CPU's threads. */
#include "cudart/cudart.h"

#include <stdio.h>

enum {
    VERSION = 13000,
    OLDEST_CAPABILITY = 80,
    CLOCK_KILOHERTZ = 1000000, /* the sim's clock() counts nanoseconds */
    LAST_ATTRIBUTE = 147
};

typedef struct Settings {
    unsigned flags, cache_config, bank_config;
    size_t limits[cudaLimitPersistingL2CacheSize + 1];
} Settings;

/* Programs can set these and read them back. The sim needs none of them. */
#define DEFAULT_SETTINGS \
    { \
        .bank_config = 1, .limits = { \
            [cudaLimitStackSize] = 1024, \
            [cudaLimitPrintfFifoSize] = 1 << 20, \
            [cudaLimitMallocHeapSize] = 8 << 20, \
            [cudaLimitDevRuntimePendingLaunchCount] = 2048, \
            [cudaLimitMaxL2FetchGranularity] = 64 \
        } \
    }

static Settings settings = DEFAULT_SETTINGS;

cudaError_t check_device(int device)
{
    REQUIRE(device == 0, cudaErrorInvalidDevice);
    return cudaSuccess;
}

/* A GPU is never older than the code that it runs. */
int device_capability(void)
{
    return MAX(OLDEST_CAPABILITY, program_capability());
}

static cudaError_t describe(int device, Properties12 *properties)
{
    LOCK();
    CHECK(open_device());
    CHECK(check_device(device));
    const eft_device_info *info = eft_device_describe(sim);
    *properties = (Properties12){
        .totalGlobalMem = info->memory,
        .major = device_capability() / 10,
        .minor = device_capability() % 10,
        .multiProcessorCount = info->multiprocessors,
        .clockRate = CLOCK_KILOHERTZ,

        .warpSize = 32,
        .maxThreadsPerBlock = MAX_THREADS,
        .maxThreadsDim = MAX_BLOCK,
        .maxGridSize = MAX_GRID,
        .sharedMemPerBlock = DEFAULT_SHARED_MEMORY,
        .sharedMemPerBlockOptin = info->shared_memory,
        .regsPerBlock = 64 << 10,
        .totalConstMem = 64 << 10,
        .memPitch = MAX_PITCH,
        .textureAlignment = 512,
        .texturePitchAlignment = 32,
        .surfaceAlignment = 512,

        .maxBlocksPerMultiProcessor = 1,
        .maxThreadsPerMultiProcessor = MAX_THREADS,
        .sharedMemPerMultiprocessor = info->shared_memory,
        .regsPerMultiprocessor = 64 << 10,

        /* Nominal, since programs divide by them. */
        .memoryClockRate = CLOCK_KILOHERTZ,
        .memoryBusWidth = 128,
        .l2CacheSize = 1 << 20,
        .singleToDoublePrecisionPerfRatio = 2,
        .asyncEngineCount = 2,

        .deviceOverlap = true,
        .concurrentKernels = true,
        .computePreemptionSupported = true,
        .cooperativeLaunch = true,
        .streamPrioritiesSupported = true,
        .globalL1CacheSupported = true,
        .localL1CacheSupported = true,
        .unifiedAddressing = true,
        .canMapHostMemory = true,
        .hostRegisterSupported = true,
        .canUseHostPointerForRegisteredMem = true,
        .hostNativeAtomicSupported = true,
        .managedMemory = true,
        .concurrentManagedAccess = true,
        .memoryPoolsSupported = true,
    };
    snprintf(properties->name, sizeof properties->name, "%s", info->name);
    return cudaSuccess;
}

/* CUDA 12's name for the call. */
API cudaError_t cudaGetDeviceProperties_v2(Properties12 *properties, int device)
{
    REQUIRE(properties, cudaErrorInvalidValue);
    return describe(device, properties);
}

API cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    Properties12 all;

    REQUIRE(properties, cudaErrorInvalidValue);
    CHECK(describe(device, &all));
#define X(type, name, bounds) memcpy((char *)properties + offsetof(Properties13, name), &all.name, sizeof all.name);
    PROPERTIES(X, SKIP_FIELD)
#undef X
    return cudaSuccess;
}

API cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    Properties12 all;

    REQUIRE(value && attribute > 0 && (int)attribute <= LAST_ATTRIBUTE, cudaErrorInvalidValue);
    CHECK(describe(device, &all));
#define X(name, number, field) [number] = (int)all.field,
    const int values[LAST_ATTRIBUTE + 1] = {ATTRIBUTES(X)};
#undef X
    *value = values[attribute];
    return cudaSuccess;
}

#define GETTER(name, type, value) \
    API cudaError_t name(__typeof__(type) *result) \
    { \
        LOCK(); \
        REQUIRE(result, cudaErrorInvalidValue); \
        *result = (value); \
        return cudaSuccess; \
    }

GETTER(cudaGetDeviceCount, int, 1)
GETTER(cudaGetDevice, int, 0)
GETTER(cudaDriverGetVersion, int, VERSION)
GETTER(cudaRuntimeGetVersion, int, VERSION)
GETTER(cudaGetDeviceFlags, unsigned, settings.flags | cudaDeviceMapHost)
GETTER(cudaDeviceGetCacheConfig, unsigned, settings.cache_config)
GETTER(cudaDeviceGetSharedMemConfig, unsigned, settings.bank_config)

#define SETTER(name, field, largest) \
    API cudaError_t name(unsigned value) \
    { \
        ENTER(); \
        REQUIRE(value <= (largest), cudaErrorInvalidValue); \
        settings.field = value; \
        return cudaSuccess; \
    }

SETTER(cudaSetDeviceFlags, flags, cudaDeviceMask)
SETTER(cudaDeviceSetCacheConfig, cache_config, cudaFuncCachePreferEqual)
SETTER(cudaDeviceSetSharedMemConfig, bank_config, cudaSharedMemBankSizeEightByte)

API cudaError_t cudaDeviceGetLimit(size_t *value, enum cudaLimit limit)
{
    ENTER();
    REQUIRE(value && limit < COUNT_OF(settings.limits), cudaErrorInvalidValue);
    *value = settings.limits[limit];
    return cudaSuccess;
}

API cudaError_t cudaDeviceSetLimit(enum cudaLimit limit, size_t value)
{
    ENTER();
    REQUIRE(limit < COUNT_OF(settings.limits), cudaErrorInvalidValue);
    settings.limits[limit] = value;
    return cudaSuccess;
}

API cudaError_t cudaSetDevice(int device)
{
    return check_device(device);
}

API cudaError_t cudaInitDevice(int device, unsigned device_flags, unsigned use_flags)
{
    CHECK(check_device(device));
    return use_flags ? cudaSetDeviceFlags(device_flags) : cudaSuccess;
}

API cudaError_t cudaChooseDevice(int *device, const struct cudaDeviceProp *wanted)
{
    REQUIRE(wanted, cudaErrorInvalidValue);
    return cudaGetDevice(device);
}

API cudaError_t cudaDeviceSynchronize(void)
{
    ENTER();
    return wait_for_device();
}

ALIAS(cudaThreadSynchronize, cudaDeviceSynchronize);

API cudaError_t cudaDeviceReset(void)
{
    LOCK();
    CHECK(open_device());
    wait_for_device();
    collect_freed();
    free_blocks();
    destroy_streams();
    forget_fault();
    settings = (Settings)DEFAULT_SETTINGS;
    return reset_modules();
}

ALIAS(cudaThreadExit, cudaDeviceReset);

/* A device is not its own peer. */

API cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
    REQUIRE(can, cudaErrorInvalidValue);
    CHECK(check_device(device));
    CHECK(check_device(peer));
    *can = false;
    return cudaSuccess;
}

API cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags)
{
    (void)peer, (void)flags;
    return record(cudaErrorInvalidDevice);
}

API cudaError_t cudaDeviceDisablePeerAccess(int peer)
{
    CHECK(check_device(peer));
    return record(cudaErrorPeerAccessNotEnabled);
}

/* As on a GPU with no profiler attached and nothing held in its cache, these have nothing to do. */
API cudaError_t cudaProfilerStart(void)
{
    ENTER();
    return cudaSuccess;
}

ALIAS(cudaProfilerStop, cudaProfilerStart);
ALIAS(cudaCtxResetPersistingL2Cache, cudaProfilerStart);
