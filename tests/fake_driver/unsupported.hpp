// The rest of cuda.h, at its latest ABI. These only answer NOT_SUPPORTED. They are exported because
// cuda.core refuses a driver that lacks a function of its version, even one that it will not call.
#pragma once

// clang-format off
#define FAKE_NO(X, symbol, since, arity) X(symbol, unsupported, since, arity, before_init)

#define FAKE_UNSUPPORTED(X) \
  \
  \
  FAKE_NO(X, cuArrayGetMemoryRequirements, 11060, 3) FAKE_NO(X, cuArrayGetPlane, 11020, 3) \
  FAKE_NO(X, cuArrayGetSparseProperties, 11010, 2) \
  FAKE_NO(X, cuCheckpointProcessGetRestoreThreadId, 12080, 2) \
  FAKE_NO(X, cuCheckpointProcessGetState, 12080, 2) FAKE_NO(X, cuCheckpointProcessLock, 12080, 2) \
  FAKE_NO(X, cuCheckpointProcessUnlock, 12080, 2) FAKE_NO(X, cuCoredumpGetAttribute, 12010, 3) \
  FAKE_NO(X, cuCoredumpGetAttributeGlobal, 12010, 3) FAKE_NO(X, cuCoredumpSetAttribute, 12010, 3) \
  FAKE_NO(X, cuCoredumpSetAttributeGlobal, 12010, 3) FAKE_NO(X, cuCtxDisablePeerAccess, 4000, 1) \
  FAKE_NO(X, cuCtxEnablePeerAccess, 4000, 2) FAKE_NO(X, cuCtxGetCacheConfig, 3020, 1) \
  FAKE_NO(X, cuCtxGetExecAffinity, 11040, 2) FAKE_NO(X, cuCtxGetSharedMemConfig, 4020, 1) \
  FAKE_NO(X, cuCtxResetPersistingL2Cache, 11000, 0) FAKE_NO(X, cuCtxSetCacheConfig, 3020, 1) \
  FAKE_NO(X, cuCtxSetSharedMemConfig, 4020, 1) FAKE_NO(X, cuDestroyExternalMemory, 10000, 1) \
  FAKE_NO(X, cuDestroyExternalSemaphore, 10000, 1) FAKE_NO(X, cuDeviceGetByPCIBusId, 4010, 2) \
  FAKE_NO(X, cuDeviceGetExecAffinitySupport, 11040, 3) \
  FAKE_NO(X, cuDeviceGetGraphMemAttribute, 11040, 3) \
  FAKE_NO(X, cuDeviceGetHostAtomicCapabilities, 13000, 4) FAKE_NO(X, cuDeviceGetLuid, 10000, 3) \
  FAKE_NO(X, cuDeviceGetNvSciSyncAttributes, 10020, 3) \
  FAKE_NO(X, cuDeviceGetP2PAtomicCapabilities, 13000, 5) \
  FAKE_NO(X, cuDeviceGetP2PAttribute, 8000, 4) FAKE_NO(X, cuDeviceGetProperties, 2000, 2) \
  FAKE_NO(X, cuDeviceGetTexture1DLinearMaxWidth, 11010, 4) \
  FAKE_NO(X, cuDeviceGraphMemTrim, 11040, 1) \
  FAKE_NO(X, cuDeviceRegisterAsyncNotification, 12040, 4) \
  FAKE_NO(X, cuDeviceSetGraphMemAttribute, 11040, 3) \
  FAKE_NO(X, cuDeviceUnregisterAsyncNotification, 12040, 2) \
  FAKE_NO(X, cuExternalMemoryGetMappedBuffer, 10000, 3) \
  FAKE_NO(X, cuExternalMemoryGetMappedMipmappedArray, 10000, 3) \
  FAKE_NO(X, cuFlushGPUDirectRDMAWrites, 11030, 2) FAKE_NO(X, cuFuncIsLoaded, 12040, 2) \
  FAKE_NO(X, cuFuncSetBlockShape, 2000, 4) FAKE_NO(X, cuFuncSetCacheConfig, 3000, 2) \
  FAKE_NO(X, cuFuncSetSharedMemConfig, 4020, 2) FAKE_NO(X, cuFuncSetSharedSize, 2000, 2) \
  FAKE_NO(X, cuGetExportTable, 3000, 2) \
  FAKE_NO(X, cuGraphAddExternalSemaphoresSignalNode, 11020, 5) \
  FAKE_NO(X, cuGraphAddExternalSemaphoresWaitNode, 11020, 5) \
  FAKE_NO(X, cuGraphDebugDotPrint, 11030, 3) \
  FAKE_NO(X, cuGraphExecExternalSemaphoresSignalNodeSetParams, 11020, 3) \
  FAKE_NO(X, cuGraphExecExternalSemaphoresWaitNodeSetParams, 11020, 3) \
  FAKE_NO(X, cuGraphExternalSemaphoresSignalNodeGetParams, 11020, 2) \
  FAKE_NO(X, cuGraphExternalSemaphoresSignalNodeSetParams, 11020, 2) \
  FAKE_NO(X, cuGraphExternalSemaphoresWaitNodeGetParams, 11020, 2) \
  FAKE_NO(X, cuGraphExternalSemaphoresWaitNodeSetParams, 11020, 2) \
  FAKE_NO(X, cuGraphKernelNodeCopyAttributes, 11000, 2) \
  FAKE_NO(X, cuGraphKernelNodeGetAttribute, 11000, 3) \
  FAKE_NO(X, cuGraphKernelNodeSetAttribute, 11000, 3) FAKE_NO(X, cuGraphicsMapResources, 3000, 3) \
  FAKE_NO(X, cuGraphicsResourceGetMappedMipmappedArray, 5000, 2) \
  FAKE_NO(X, cuGraphicsResourceGetMappedPointer_v2, 3020, 3) \
  FAKE_NO(X, cuGraphicsResourceSetMapFlags_v2, 6050, 2) \
  FAKE_NO(X, cuGraphicsSubResourceGetMappedArray, 3000, 4) \
  FAKE_NO(X, cuGraphicsUnmapResources, 3000, 3) FAKE_NO(X, cuGraphicsUnregisterResource, 3000, 1) \
  FAKE_NO(X, cuImportExternalMemory, 10000, 2) FAKE_NO(X, cuImportExternalSemaphore, 10000, 2) \
  FAKE_NO(X, cuIpcCloseMemHandle, 4010, 1) FAKE_NO(X, cuIpcGetMemHandle, 4010, 2) \
  FAKE_NO(X, cuIpcOpenMemHandle_v2, 11000, 3) FAKE_NO(X, cuKernelSetCacheConfig, 12000, 3) \
  FAKE_NO(X, cuLaunch, 2000, 1) FAKE_NO(X, cuLaunchCooperativeKernelMultiDevice, 9000, 3) \
  FAKE_NO(X, cuLaunchGrid, 2000, 3) FAKE_NO(X, cuLaunchGridAsync, 2000, 4) \
  FAKE_NO(X, cuLibraryGetGlobal, 12000, 4) FAKE_NO(X, cuLibraryGetManaged, 12000, 4) \
  FAKE_NO(X, cuLibraryGetUnifiedFunction, 12000, 3) FAKE_NO(X, cuLinkAddData_v2, 6050, 8) \
  FAKE_NO(X, cuLinkAddFile_v2, 6050, 6) FAKE_NO(X, cuLinkComplete, 5050, 3) \
  FAKE_NO(X, cuLinkCreate_v2, 6050, 4) FAKE_NO(X, cuLinkDestroy, 5050, 1) \
  FAKE_NO(X, cuLogsCurrent, 12090, 2) FAKE_NO(X, cuLogsDumpToFile, 12090, 3) \
  FAKE_NO(X, cuLogsDumpToMemory, 12090, 4) FAKE_NO(X, cuMemBatchDecompressAsync, 12060, 5) \
  FAKE_NO(X, cuMemDiscardAndPrefetchBatchAsync, 13000, 8) \
  FAKE_NO(X, cuMemDiscardBatchAsync, 13000, 5) FAKE_NO(X, cuMemExportToShareableHandle, 10020, 4) \
  FAKE_NO(X, cuMemGetHandleForAddressRange, 11070, 5) \
  FAKE_NO(X, cuMemImportFromShareableHandle, 10020, 3) FAKE_NO(X, cuMemMapArrayAsync, 11010, 3) \
  FAKE_NO(X, cuMemPoolExportPointer, 11020, 2) \
  FAKE_NO(X, cuMemPoolExportToShareableHandle, 11020, 4) \
  FAKE_NO(X, cuMemPoolImportFromShareableHandle, 11020, 4) \
  FAKE_NO(X, cuMemPoolImportPointer, 11020, 3) FAKE_NO(X, cuMemPrefetchBatchAsync, 13000, 8) \
  FAKE_NO(X, cuMemRangeGetAttribute, 8000, 5) FAKE_NO(X, cuMemRangeGetAttributes, 8000, 6) \
  FAKE_NO(X, cuMemcpy3DBatchAsync_v2, 13000, 4) FAKE_NO(X, cuMemcpy3DPeer, 4000, 1) \
  FAKE_NO(X, cuMemcpy3DPeerAsync, 4000, 2) FAKE_NO(X, cuMemcpyBatchAsync_v2, 13000, 8) \
  FAKE_NO(X, cuMipmappedArrayGetMemoryRequirements, 11060, 3) \
  FAKE_NO(X, cuMipmappedArrayGetSparseProperties, 11010, 2) \
  FAKE_NO(X, cuModuleGetGlobal_v2, 3020, 4) FAKE_NO(X, cuModuleGetSurfRef, 3000, 3) \
  FAKE_NO(X, cuModuleGetTexRef, 2000, 3) FAKE_NO(X, cuMulticastAddDevice, 12010, 2) \
  FAKE_NO(X, cuMulticastBindAddr, 12010, 5) FAKE_NO(X, cuMulticastBindMem, 12010, 6) \
  FAKE_NO(X, cuMulticastCreate, 12010, 2) FAKE_NO(X, cuMulticastGetGranularity, 12010, 3) \
  FAKE_NO(X, cuMulticastUnbind, 12010, 4) \
  FAKE_NO(X, cuOccupancyAvailableDynamicSMemPerBlock, 10020, 4) \
  FAKE_NO(X, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 7000, 5) \
  FAKE_NO(X, cuOccupancyMaxActiveClusters, 11070, 3) \
  FAKE_NO(X, cuOccupancyMaxPotentialBlockSize, 6050, 6) \
  FAKE_NO(X, cuOccupancyMaxPotentialBlockSizeWithFlags, 7000, 7) \
  FAKE_NO(X, cuOccupancyMaxPotentialClusterSize, 11070, 3) FAKE_NO(X, cuParamSetSize, 2000, 2) \
  FAKE_NO(X, cuParamSetTexRef, 2000, 3) FAKE_NO(X, cuParamSetf, 2000, 3) \
  FAKE_NO(X, cuParamSeti, 2000, 3) FAKE_NO(X, cuParamSetv, 2000, 4) \
  FAKE_NO(X, cuPointerSetAttribute, 6000, 3) FAKE_NO(X, cuSignalExternalSemaphoresAsync, 10000, 4) \
  FAKE_NO(X, cuSurfObjectCreate, 5000, 2) FAKE_NO(X, cuSurfObjectDestroy, 5000, 1) \
  FAKE_NO(X, cuSurfObjectGetResourceDesc, 5000, 2) FAKE_NO(X, cuSurfRefGetArray, 3000, 2) \
  FAKE_NO(X, cuSurfRefSetArray, 3000, 3) FAKE_NO(X, cuTensorMapEncodeIm2col, 12000, 15) \
  FAKE_NO(X, cuTensorMapEncodeIm2colWide, 12080, 16) FAKE_NO(X, cuTensorMapEncodeTiled, 12000, 12) \
  FAKE_NO(X, cuTensorMapReplaceAddress, 12000, 2) FAKE_NO(X, cuTexObjectCreate, 5000, 4) \
  FAKE_NO(X, cuTexObjectDestroy, 5000, 1) FAKE_NO(X, cuTexObjectGetResourceDesc, 5000, 2) \
  FAKE_NO(X, cuTexObjectGetResourceViewDesc, 5000, 2) \
  FAKE_NO(X, cuTexObjectGetTextureDesc, 5000, 2) FAKE_NO(X, cuTexRefCreate, 2000, 1) \
  FAKE_NO(X, cuTexRefDestroy, 2000, 1) FAKE_NO(X, cuTexRefGetAddress_v2, 3020, 2) \
  FAKE_NO(X, cuTexRefGetAddressMode, 2000, 3) FAKE_NO(X, cuTexRefGetArray, 2000, 2) \
  FAKE_NO(X, cuTexRefGetBorderColor, 8000, 2) FAKE_NO(X, cuTexRefGetFilterMode, 2000, 2) \
  FAKE_NO(X, cuTexRefGetFlags, 2000, 2) FAKE_NO(X, cuTexRefGetFormat, 2000, 3) \
  FAKE_NO(X, cuTexRefGetMaxAnisotropy, 5000, 2) FAKE_NO(X, cuTexRefGetMipmapFilterMode, 5000, 2) \
  FAKE_NO(X, cuTexRefGetMipmapLevelBias, 5000, 2) FAKE_NO(X, cuTexRefGetMipmapLevelClamp, 5000, 3) \
  FAKE_NO(X, cuTexRefGetMipmappedArray, 5000, 2) FAKE_NO(X, cuTexRefSetAddress_v2, 3020, 4) \
  FAKE_NO(X, cuTexRefSetAddress2D_v3, 4010, 4) FAKE_NO(X, cuTexRefSetAddressMode, 2000, 3) \
  FAKE_NO(X, cuTexRefSetArray, 2000, 3) FAKE_NO(X, cuTexRefSetBorderColor, 8000, 2) \
  FAKE_NO(X, cuTexRefSetFilterMode, 2000, 2) FAKE_NO(X, cuTexRefSetFlags, 2000, 2) \
  FAKE_NO(X, cuTexRefSetFormat, 2000, 3) FAKE_NO(X, cuTexRefSetMaxAnisotropy, 5000, 2) \
  FAKE_NO(X, cuTexRefSetMipmapFilterMode, 5000, 2) FAKE_NO(X, cuTexRefSetMipmapLevelBias, 5000, 2) \
  FAKE_NO(X, cuTexRefSetMipmapLevelClamp, 5000, 3) FAKE_NO(X, cuTexRefSetMipmappedArray, 5000, 3) \
  FAKE_NO(X, cuWaitExternalSemaphoresAsync, 10000, 4) \
  /* From newer_cuda.hpp */ \
  FAKE_NO(X, cuFabricCpyBatchAsync, 13050, 4) FAKE_NO(X, cuGraphExecGetId, 13010, 2) \
  FAKE_NO(X, cuGraphGetId, 13010, 2) FAKE_NO(X, cuGraphNodeGetLocalId, 13010, 2) \
  FAKE_NO(X, cuGraphNodeGetToolsId, 13010, 2) FAKE_NO(X, cuMemcpy3DWithAttributesAsync, 13020, 3) \
  FAKE_NO(X, cuMemcpyWithAttributesAsync, 13020, 5) FAKE_NO(X, cuStreamGetDevResource, 13010, 3) \
  FAKE_NO(X, cuStreamBeginCaptureToCig, 13010, 2) FAKE_NO(X, cuStreamEndCaptureToCig, 13010, 1)
// clang-format on
