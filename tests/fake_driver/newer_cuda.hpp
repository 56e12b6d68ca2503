// What CUDA 13.1 to 13.5 added, for a build with older headers.
#pragma once

#include <cuda.h>

#if CUDA_VERSION < 13010
constexpr auto CUDA_ERROR_STREAM_DETACHED = static_cast<CUresult>(917);
#endif

// The layout of CUcheckpointCustomStorageInfo, and where a call's arguments ask for one.
struct CustomStorage {
  static constexpr size_t offset_in_checkpoint = 0;
  static constexpr size_t offset_in_restore = 16;
  struct Device {
    CUdeviceptr memory;
    size_t size;
    CUstream stream;
  };

  void* operation;
  Device* devices;
  unsigned count;
};

#if CUDA_VERSION < 13030
enum CUgraphRecaptureStatus { CU_GRAPH_RECAPTURE_ELIGIBLE_FOR_UPDATE };
using CUgraphRecaptureCallback = CUresult(CUDA_CB*)(void*, CUgraphNode, const CUgraphNodeParams*,
                                                    const CUgraphNodeParams*,
                                                    CUgraphRecaptureStatus);
constexpr auto CUDA_ERROR_GRAPH_RECAPTURE_FAILURE = static_cast<CUresult>(918);
#endif

extern "C" {
#if CUDA_VERSION < 13050
struct CUDA_FABRIC_COPY_BATCH_OP_st;
struct CUstreamCigCaptureParams_st;
CUresult cuFabricCpyBatchAsync(size_t, CUDA_FABRIC_COPY_BATCH_OP_st*, unsigned long long, CUstream);
decltype(cuGraphAddNode_v2) cuGraphAddNode_v3;
CUresult cuGraphExecGetId(CUgraphExec, unsigned*);
CUresult cuGraphGetId(CUgraph, unsigned*);
CUresult cuGraphNodeGetContainingGraph(CUgraphNode, CUgraph*);
CUresult cuGraphNodeGetLocalId(CUgraphNode, unsigned*);
CUresult cuGraphNodeGetParams(CUgraphNode, CUgraphNodeParams*);
CUresult cuGraphNodeGetToolsId(CUgraphNode, unsigned long long*);
decltype(cuGraphNodeSetParams) cuGraphNodeSetParams_v2;
CUresult cuLaunchHostFunc_v2(CUstream, CUhostFn, void*, unsigned);
CUresult cuMemcpy3DWithAttributesAsync(CUDA_MEMCPY3D_BATCH_OP*, unsigned long long, CUstream);
CUresult cuMemcpyWithAttributesAsync(CUdeviceptr, CUdeviceptr, size_t, CUmemcpyAttributes*,
                                     CUstream);
CUresult cuStreamBeginRecaptureToGraph(CUstream, CUstreamCaptureMode, CUgraph,
                                       CUgraphRecaptureCallback, void*);
CUresult cuStreamBeginCaptureToCig(CUstream, CUstreamCigCaptureParams_st*);
CUresult cuStreamEndCaptureToCig(CUstream);
CUresult cuStreamGetDevResource(CUstream, CUdevResource*, CUdevResourceType);
#endif

// No real driver has this. It stands for an ABI that is yet to come.
decltype(cuGraphAddEmptyNode) cuGraphAddEmptyNode_v99;
}
