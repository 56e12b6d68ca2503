"""The smallest way to a finding from Python. ctypes releases the GIL around each call."""

import ctypes

cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0


def create():
    stream = ctypes.c_void_p()
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuStreamCreate(ctypes.byref(stream), 0) == 0
    return stream


def destroy(stream):
    cuda.cuStreamDestroy_v2(stream)


def dead():
    stream = create()
    destroy(stream)
    return stream


def mistake():
    destroy(dead())
