"""Destroys a stream, then destroys it again as many times as the argument says."""

import ctypes
import sys

cuda = ctypes.CDLL("libcuda.so.1")


def destroy_again(stream):
    cuda.cuStreamDestroy_v2(stream)


context, stream = ctypes.c_void_p(), ctypes.c_void_p()
assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuStreamCreate(ctypes.byref(stream), 0) == 0
assert cuda.cuStreamDestroy_v2(stream) == 0
for _ in range(int(sys.argv[1])):
    destroy_again(stream)
print("survived")
