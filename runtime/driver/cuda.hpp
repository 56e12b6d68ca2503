// The driver API with every ABI under its exported name: cuStreamDestroy is the old entry point
// and cuStreamDestroy_v2 the new one. Include this, never <cuda.h>.
#pragma once

#define __CUDA_API_VERSION_INTERNAL
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>

static_assert(CUDA_VERSION >= 13000, "cuguard is built with the headers of CUDA 13 or later");

// From cudaEGL.h, cudaGL.h, cudaVDPAU.h and cudaD3D*.h, which need the system's graphics headers.
extern "C" {
CUresult cuEventCreateFromEGLSync(CUevent*, void*, unsigned);
// Its CUeglFrame begins with three arrays, or three addresses.
CUresult cuGraphicsResourceGetMappedEglFrame(void*, CUgraphicsResource, unsigned, unsigned);
CUresult cuD3D9ResourceGetMappedArray(CUarray*, void*, unsigned, unsigned);
CUresult cuD3D10ResourceGetMappedArray(CUarray*, void*, unsigned);
CUresult cuGLCtxCreate(CUcontext*, unsigned, CUdevice);
CUresult cuVDPAUCtxCreate(CUcontext*, unsigned, CUdevice, unsigned, void*);
CUresult cuD3D9CtxCreate(CUcontext*, CUdevice*, unsigned, void*);
CUresult cuD3D9CtxCreateOnDevice(CUcontext*, unsigned, void*, CUdevice);
decltype(cuGLCtxCreate) cuGLCtxCreate_v2;
decltype(cuVDPAUCtxCreate) cuVDPAUCtxCreate_v2;
decltype(cuD3D9CtxCreate) cuD3D9CtxCreate_v2, cuD3D10CtxCreate, cuD3D10CtxCreate_v2,
    cuD3D11CtxCreate, cuD3D11CtxCreate_v2;
decltype(cuD3D9CtxCreateOnDevice) cuD3D10CtxCreateOnDevice, cuD3D11CtxCreateOnDevice;
}

// Entry points newer than the oldest headers that the project builds with.
#if CUDA_VERSION < 13050
struct CUDA_FABRIC_COPY_BATCH_OP_st;
struct CUstreamCigCaptureParams_st;
#if CUDA_VERSION < 13030
constexpr auto CUDA_ERROR_GRAPH_RECAPTURE_FAILURE = static_cast<CUresult>(918);
enum CUgraphRecaptureStatus : int;
using CUgraphRecaptureCallback = CUresult (*)(void*, CUgraphNode, const CUgraphNodeParams*,
                                              const CUgraphNodeParams*, CUgraphRecaptureStatus);
#endif
extern "C" {
CUresult cuGraphGetId(CUgraph, unsigned*);
CUresult cuGraphExecGetId(CUgraphExec, unsigned*);
CUresult cuGraphNodeGetLocalId(CUgraphNode, unsigned*);
CUresult cuGraphNodeGetToolsId(CUgraphNode, unsigned long long*);
CUresult cuGraphNodeGetContainingGraph(CUgraphNode, CUgraph*);
CUresult cuGraphNodeGetParams(CUgraphNode, CUgraphNodeParams*);
decltype(cuGraphNodeSetParams) cuGraphNodeSetParams_v2;
decltype(cuGraphAddNode_v2) cuGraphAddNode_v3;
CUresult cuStreamGetDevResource(CUstream, CUdevResource*, CUdevResourceType);
CUresult cuStreamBeginRecaptureToGraph(CUstream, CUstreamCaptureMode, CUgraph,
                                       CUgraphRecaptureCallback, void*);
CUresult cuStreamBeginCaptureToCig(CUstream, CUstreamCigCaptureParams_st*);
CUresult cuStreamEndCaptureToCig(CUstream);
CUresult cuLaunchHostFunc_v2(CUstream, CUhostFn, void*, unsigned);
CUresult cuMemcpyWithAttributesAsync(CUdeviceptr, CUdeviceptr, size_t, CUmemcpyAttributes*,
                                     CUstream);
CUresult cuMemcpy3DWithAttributesAsync(CUDA_MEMCPY3D_BATCH_OP*, unsigned long long, CUstream);
CUresult cuFabricCpyBatchAsync(size_t, CUDA_FABRIC_COPY_BATCH_OP_st*, unsigned long long, CUstream);
}
#endif
