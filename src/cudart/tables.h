/* CUDA's errors, device properties and device attributes, a row each. */
#pragma once

#include <stddef.h>

/* Name, value, and what cudaGetErrorString says. */
#define ERRORS(X) \
    X(cudaSuccess, 0, "no error") \
    X(cudaErrorInvalidValue, 1, "invalid argument") \
    X(cudaErrorMemoryAllocation, 2, "out of memory") \
    X(cudaErrorInitializationError, 3, "initialization error") \
    X(cudaErrorInvalidConfiguration, 9, "invalid configuration argument") \
    X(cudaErrorInvalidPitchValue, 12, "invalid pitch argument") \
    X(cudaErrorInvalidSymbol, 13, "invalid device symbol") \
    X(cudaErrorInvalidDevicePointer, 17, "invalid device pointer") \
    X(cudaErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy") \
    X(cudaErrorMissingConfiguration, 52, "__global__ function call is not configured") \
    X(cudaErrorInvalidDeviceFunction, 98, "invalid device function") \
    X(cudaErrorNoDevice, 100, "no CUDA-capable device is detected") \
    X(cudaErrorInvalidDevice, 101, "invalid device ordinal") \
    X(cudaErrorInvalidKernelImage, 200, "device kernel image is invalid") \
    X(cudaErrorNoKernelImageForDevice, 209, "no kernel image is available for execution on the device") \
    X(cudaErrorUnsupportedLimit, 215, "limit is not supported on this architecture") \
    X(cudaErrorInvalidPtx, 218, "a PTX JIT compilation failed") \
    X(cudaErrorJitCompilerNotFound, 221, "PTX JIT compiler library not found") \
    X(cudaErrorInvalidResourceHandle, 400, "invalid resource handle") \
    X(cudaErrorSymbolNotFound, 500, "named symbol not found") \
    X(cudaErrorNotReady, 600, "device not ready") \
    X(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered") \
    X(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch") \
    X(cudaErrorLaunchTimeout, 702, "the launch timed out and was terminated") \
    X(cudaErrorPeerAccessNotEnabled, 705, "peer access has not been enabled") \
    X(cudaErrorAssert, 710, "device-side assert triggered") \
    X(cudaErrorHostMemoryAlreadyRegistered, 712, "part or all of the requested memory range is already mapped") \
    X(cudaErrorHostMemoryNotRegistered, 713, "pointer does not correspond to a registered memory region") \
    X(cudaErrorMisalignedAddress, 716, "misaligned address") \
    X(cudaErrorLaunchFailure, 719, "unspecified launch failure") \
    X(cudaErrorCooperativeLaunchTooLarge, 720, "too many blocks in cooperative launch") \
    X(cudaErrorNotPermitted, 800, "operation not permitted") \
    X(cudaErrorNotSupported, 801, "operation not supported") \
    X(cudaErrorUnknown, 999, "unknown error")

/* The fields of cudaDeviceProp in order: type, name, array bounds. OLD marks those that CUDA 12 has and 13 dropped.
 * Runs of fields that are always zero here, such as the limits of textures, are one `unused` array. */
#define PROPERTIES(X, OLD) \
    X(char, name, [256]) \
    X(int, unused_identifiers, [7]) \
    X(size_t, totalGlobalMem, ) \
    X(size_t, sharedMemPerBlock, ) \
    X(int, regsPerBlock, ) \
    X(int, warpSize, ) \
    X(size_t, memPitch, ) \
    X(int, maxThreadsPerBlock, ) \
    X(int, maxThreadsDim, [3]) \
    X(int, maxGridSize, [3]) \
    OLD(int, clockRate, ) \
    X(size_t, totalConstMem, ) \
    X(int, major, ) \
    X(int, minor, ) \
    X(size_t, textureAlignment, ) \
    X(size_t, texturePitchAlignment, ) \
    OLD(int, deviceOverlap, ) \
    X(int, multiProcessorCount, ) \
    OLD(int, kernelExecTimeoutEnabled, ) \
    X(int, integrated, ) \
    X(int, canMapHostMemory, ) \
    OLD(int, unused_modes, [2]) \
    X(int, unused_textures, [39]) \
    X(size_t, surfaceAlignment, ) \
    X(int, concurrentKernels, ) \
    X(int, unused_bus, [5]) \
    X(int, asyncEngineCount, ) \
    X(int, unifiedAddressing, ) \
    OLD(int, memoryClockRate, ) \
    X(int, memoryBusWidth, ) \
    X(int, l2CacheSize, ) \
    X(int, persistingL2CacheMaxSize, ) \
    X(int, maxThreadsPerMultiProcessor, ) \
    X(int, streamPrioritiesSupported, ) \
    X(int, globalL1CacheSupported, ) \
    X(int, localL1CacheSupported, ) \
    X(size_t, sharedMemPerMultiprocessor, ) \
    X(int, regsPerMultiprocessor, ) \
    X(int, managedMemory, ) \
    X(int, unused_board, [2]) \
    X(int, hostNativeAtomicSupported, ) \
    OLD(int, singleToDoublePrecisionPerfRatio, ) \
    X(int, pageableMemoryAccess, ) \
    X(int, concurrentManagedAccess, ) \
    X(int, computePreemptionSupported, ) \
    X(int, canUseHostPointerForRegisteredMem, ) \
    X(int, cooperativeLaunch, ) \
    OLD(int, cooperativeMultiDeviceLaunch, ) \
    X(size_t, sharedMemPerBlockOptin, ) \
    X(int, unused_paging, [2]) \
    X(int, maxBlocksPerMultiProcessor, ) \
    X(int, accessPolicyMaxWindowSize, ) \
    X(size_t, reservedSharedMemPerBlock, ) \
    X(int, hostRegisterSupported, ) \
    X(int, unused_interop, [3]) \
    X(int, memoryPoolsSupported, ) \
    X(int, unused, [71])

#define DECLARE_FIELD(type, name, bounds) type name bounds;
#define SKIP_FIELD(type, name, bounds)

typedef struct Properties12 {
    PROPERTIES(DECLARE_FIELD, DECLARE_FIELD)
} Properties12;

typedef struct Properties13 {
    PROPERTIES(DECLARE_FIELD, SKIP_FIELD)
} Properties13;

/* Name after cudaDevAttr, value, and the property that answers it. Every other attribute is zero. */
#define ATTRIBUTES(X) \
    X(MaxThreadsPerBlock, 1, maxThreadsPerBlock) \
    X(MaxBlockDimX, 2, maxThreadsDim[0]) \
    X(MaxBlockDimY, 3, maxThreadsDim[1]) \
    X(MaxBlockDimZ, 4, maxThreadsDim[2]) \
    X(MaxGridDimX, 5, maxGridSize[0]) \
    X(MaxGridDimY, 6, maxGridSize[1]) \
    X(MaxGridDimZ, 7, maxGridSize[2]) \
    X(MaxSharedMemoryPerBlock, 8, sharedMemPerBlock) \
    X(TotalConstantMemory, 9, totalConstMem) \
    X(WarpSize, 10, warpSize) \
    X(MaxPitch, 11, memPitch) \
    X(MaxRegistersPerBlock, 12, regsPerBlock) \
    X(ClockRate, 13, clockRate) \
    X(TextureAlignment, 14, textureAlignment) \
    X(GpuOverlap, 15, deviceOverlap) \
    X(MultiProcessorCount, 16, multiProcessorCount) \
    X(CanMapHostMemory, 19, canMapHostMemory) \
    X(SurfaceAlignment, 30, surfaceAlignment) \
    X(ConcurrentKernels, 31, concurrentKernels) \
    X(MemoryClockRate, 36, memoryClockRate) \
    X(GlobalMemoryBusWidth, 37, memoryBusWidth) \
    X(L2CacheSize, 38, l2CacheSize) \
    X(MaxThreadsPerMultiProcessor, 39, maxThreadsPerMultiProcessor) \
    X(AsyncEngineCount, 40, asyncEngineCount) \
    X(UnifiedAddressing, 41, unifiedAddressing) \
    X(TexturePitchAlignment, 51, texturePitchAlignment) \
    X(ComputeCapabilityMajor, 75, major) \
    X(ComputeCapabilityMinor, 76, minor) \
    X(StreamPrioritiesSupported, 78, streamPrioritiesSupported) \
    X(GlobalL1CacheSupported, 79, globalL1CacheSupported) \
    X(LocalL1CacheSupported, 80, localL1CacheSupported) \
    X(MaxSharedMemoryPerMultiprocessor, 81, sharedMemPerMultiprocessor) \
    X(MaxRegistersPerMultiprocessor, 82, regsPerMultiprocessor) \
    X(ManagedMemory, 83, managedMemory) \
    X(HostNativeAtomicSupported, 86, hostNativeAtomicSupported) \
    X(SingleToDoublePrecisionPerfRatio, 87, singleToDoublePrecisionPerfRatio) \
    X(ConcurrentManagedAccess, 89, concurrentManagedAccess) \
    X(ComputePreemptionSupported, 90, computePreemptionSupported) \
    X(CanUseHostPointerForRegisteredMem, 91, canUseHostPointerForRegisteredMem) \
    X(CooperativeLaunch, 95, cooperativeLaunch) \
    X(MaxSharedMemoryPerBlockOptin, 97, sharedMemPerBlockOptin) \
    X(HostRegisterSupported, 99, hostRegisterSupported) \
    X(MaxBlocksPerMultiprocessor, 106, maxBlocksPerMultiProcessor) \
    X(MaxPersistingL2CacheSize, 108, persistingL2CacheMaxSize) \
    X(MaxAccessPolicyWindowSize, 109, accessPolicyMaxWindowSize) \
    X(MemoryPoolsSupported, 115, memoryPoolsSupported)
