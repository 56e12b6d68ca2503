// The creators in cudaEGL.h, cudaGL.h, cudaVDPAU.h and cudaD3D*.h, without the system's graphics
// headers. The fake driver ignores the graphics objects.
#pragma once

#include <cuda.h>

extern "C" {
CUresult cuEventCreateFromEGLSync(CUevent*, void*, unsigned);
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
