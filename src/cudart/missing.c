/* The calls of CUDA 13.0 that Eft lacks. Each says so and fails when it is called, so that a program that only mentions
 * one still links. */
#include "cudart/cudart.h"

cudaError_t unsupported(const char *feature)
{
    static void *explained;

    LOCK();
    if (!tfind(feature, &explained, (int (*)(const void *, const void *))strcmp)) {
        tsearch(feature, &explained, (int (*)(const void *, const void *))strcmp);
        explain("%s is not supported on the CPU", feature);
    }
    return record(cudaErrorNotSupported);
}

/* It cannot fail, and it only fills in a structure. */
API struct cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, unsigned format)
{
    return (struct cudaChannelFormatDesc){x, y, z, w, format};
}

/* X is a call, without its prefix. S and D also have a twin for the per-thread default stream. */
#define X(name) \
    API cudaError_t cuda##name(void) \
    { \
        return unsupported("cuda" #name); \
    }
#define S(name) X(name) ALIAS(cuda##name##_ptsz, cuda##name);
#define D(name) X(name) ALIAS(cuda##name##_ptds, cuda##name);

// clang-format off
/* Sharing with graphics and with other processes */
X(DestroyExternalMemory) X(DestroyExternalSemaphore) X(DeviceFlushGPUDirectRDMAWrites) X(DeviceGetNvSciSyncAttributes)
X(ExternalMemoryGetMappedBuffer) X(ExternalMemoryGetMappedMipmappedArray) X(GraphicsGLRegisterBuffer)
X(GraphicsGLRegisterImage) X(GraphicsMapResources) X(GraphicsResourceGetMappedMipmappedArray)
X(GraphicsResourceGetMappedPointer) X(GraphicsResourceSetMapFlags) X(GraphicsSubResourceGetMappedArray)
X(GraphicsUnmapResources) X(GraphicsUnregisterResource) X(ImportExternalMemory) X(ImportExternalSemaphore)
X(IpcCloseMemHandle) X(IpcGetEventHandle) X(IpcGetMemHandle) X(IpcOpenEventHandle) X(IpcOpenMemHandle)
X(MemPoolExportPointer) X(MemPoolExportToShareableHandle) X(MemPoolImportFromShareableHandle) X(MemPoolImportPointer)
S(SignalExternalSemaphoresAsync) S(WaitExternalSemaphoresAsync)

/* Graphs and stream capture */
X(DeviceGetGraphMemAttribute) X(DeviceGraphMemTrim) X(DeviceSetGraphMemAttribute) X(GraphAddChildGraphNode)
X(GraphAddDependencies) X(GraphAddEmptyNode) X(GraphAddEventRecordNode) X(GraphAddEventWaitNode)
X(GraphAddExternalSemaphoresSignalNode) X(GraphAddExternalSemaphoresWaitNode) X(GraphAddHostNode) X(GraphAddKernelNode)
X(GraphAddMemAllocNode) X(GraphAddMemFreeNode) X(GraphAddMemcpyNode) X(GraphAddMemcpyNode1D)
X(GraphAddMemcpyNodeFromSymbol) X(GraphAddMemcpyNodeToSymbol) X(GraphAddMemsetNode) X(GraphAddNode)
X(GraphChildGraphNodeGetGraph) X(GraphClone) X(GraphConditionalHandleCreate) X(GraphCreate) X(GraphDebugDotPrint)
X(GraphDestroy) X(GraphDestroyNode) X(GraphEventRecordNodeGetEvent) X(GraphEventRecordNodeSetEvent)
X(GraphEventWaitNodeGetEvent) X(GraphEventWaitNodeSetEvent) X(GraphExecChildGraphNodeSetParams) X(GraphExecDestroy)
X(GraphExecEventRecordNodeSetEvent) X(GraphExecEventWaitNodeSetEvent) X(GraphExecExternalSemaphoresSignalNodeSetParams)
X(GraphExecExternalSemaphoresWaitNodeSetParams) X(GraphExecGetFlags) X(GraphExecHostNodeSetParams)
X(GraphExecKernelNodeSetParams) X(GraphExecMemcpyNodeSetParams) X(GraphExecMemcpyNodeSetParams1D)
X(GraphExecMemcpyNodeSetParamsFromSymbol) X(GraphExecMemcpyNodeSetParamsToSymbol) X(GraphExecMemsetNodeSetParams)
X(GraphExecNodeSetParams) X(GraphExecUpdate) X(GraphExternalSemaphoresSignalNodeGetParams)
X(GraphExternalSemaphoresSignalNodeSetParams) X(GraphExternalSemaphoresWaitNodeGetParams)
X(GraphExternalSemaphoresWaitNodeSetParams) X(GraphGetEdges) X(GraphGetNodes) X(GraphGetRootNodes)
X(GraphHostNodeGetParams) X(GraphHostNodeSetParams) X(GraphInstantiate) X(GraphInstantiateWithFlags)
S(GraphInstantiateWithParams) X(GraphKernelNodeCopyAttributes) X(GraphKernelNodeGetAttribute)
X(GraphKernelNodeGetParams) X(GraphKernelNodeSetAttribute) X(GraphKernelNodeSetParams) S(GraphLaunch)
X(GraphMemAllocNodeGetParams) X(GraphMemFreeNodeGetParams) X(GraphMemcpyNodeGetParams) X(GraphMemcpyNodeSetParams)
X(GraphMemcpyNodeSetParams1D) X(GraphMemcpyNodeSetParamsFromSymbol) X(GraphMemcpyNodeSetParamsToSymbol)
X(GraphMemsetNodeGetParams) X(GraphMemsetNodeSetParams) X(GraphNodeFindInClone) X(GraphNodeGetDependencies)
X(GraphNodeGetDependentNodes) X(GraphNodeGetEnabled) X(GraphNodeGetType) X(GraphNodeSetEnabled) X(GraphNodeSetParams)
X(GraphReleaseUserObject) X(GraphRemoveDependencies) X(GraphRetainUserObject) S(GraphUpload) S(StreamBeginCapture)
S(StreamBeginCaptureToGraph) S(StreamEndCapture) S(StreamGetCaptureInfo) S(StreamUpdateCaptureDependencies)
X(ThreadExchangeStreamCaptureMode) X(UserObjectCreate) X(UserObjectRelease) X(UserObjectRetain)

/* Textures, surfaces and their arrays */
X(ArrayGetInfo) X(ArrayGetMemoryRequirements) X(ArrayGetPlane) X(ArrayGetSparseProperties) X(CreateSurfaceObject)
X(CreateTextureObject) X(DestroySurfaceObject) X(DestroyTextureObject) X(DeviceGetTexture1DLinearMaxWidth) X(FreeArray)
X(FreeMipmappedArray) X(GetChannelDesc) X(GetMipmappedArrayLevel) X(GetSurfaceObjectResourceDesc)
X(GetTextureObjectResourceDesc) X(GetTextureObjectResourceViewDesc) X(GetTextureObjectTextureDesc) X(Malloc3DArray)
X(MallocArray) X(MallocMipmappedArray) D(Memcpy2DArrayToArray) D(Memcpy2DFromArray) S(Memcpy2DFromArrayAsync)
D(Memcpy2DToArray) S(Memcpy2DToArrayAsync) D(MemcpyArrayToArray) D(MemcpyFromArray) S(MemcpyFromArrayAsync)
D(MemcpyToArray) S(MemcpyToArrayAsync) X(MipmappedArrayGetMemoryRequirements) X(MipmappedArrayGetSparseProperties)

/* The rest */
X(DeviceGetByPCIBusId) X(DeviceGetHostAtomicCapabilities) X(DeviceGetP2PAtomicCapabilities) X(DeviceGetP2PAttribute)
X(DeviceGetPCIBusId) X(DeviceRegisterAsyncNotification) X(DeviceUnregisterAsyncNotification) X(FuncGetParamInfo)
S(GetDriverEntryPoint) S(GetDriverEntryPointByVersion) X(GetExportTable) X(GetFuncBySymbol)
X(KernelSetAttributeForDevice) X(LibraryEnumerateKernels) X(LibraryGetGlobal) X(LibraryGetKernel)
X(LibraryGetKernelCount) X(LibraryGetManaged) X(LibraryGetUnifiedFunction) X(LibraryLoadData) X(LibraryLoadFromFile)
X(LibraryUnload) X(LogsCurrent) X(LogsDumpToFile) X(LogsDumpToMemory) X(LogsRegisterCallback) X(LogsUnregisterCallback)
S(MemDiscardAndPrefetchBatchAsync) S(MemDiscardBatchAsync) X(MemGetDefaultMemPool) X(MemGetMemPool) X(MemPoolGetAccess)
X(MemPoolSetAccess) S(MemPrefetchBatchAsync) X(MemRangeGetAttribute) X(MemRangeGetAttributes) X(MemSetMemPool)
S(Memcpy3DBatchAsync) D(Memcpy3DPeer) S(Memcpy3DPeerAsync) S(MemcpyBatchAsync) X(OccupancyMaxActiveClusters)
X(OccupancyMaxPotentialClusterSize) X(SetValidDevices) S(StreamCopyAttributes) S(StreamGetAttribute)
    // clang-format on
