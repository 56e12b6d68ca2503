"""Opens the named loaders, then takes each in turn for the next call on one stream."""

import ctypes
import itertools
import sys

way, *names = sys.argv[1:]
loaders = [ctypes.CDLL(name) for name in names]
assert len({loader._handle for loader in loaders}) == len(names)
turns = itertools.cycle(loaders)


def call(symbol, *arguments):
    loader = next(turns)
    if way == "dlsym":
        return getattr(loader, symbol)(*arguments)
    address = ctypes.c_void_p()
    name = symbol.removesuffix("_v2").encode()
    loader.cuGetProcAddress_v2(name, ctypes.byref(address), 12000, ctypes.c_uint64(0), None)
    return ctypes.CFUNCTYPE(ctypes.c_int)(address.value)(*arguments)


context, stream = ctypes.c_void_p(), ctypes.c_void_p()
print(
    call("cuInit", 0),
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0),
    call("cuCtxSetCurrent", context),
    call("cuStreamCreate", ctypes.byref(stream), 0),
    call("cuStreamQuery", stream),
    call("cuStreamDestroy_v2", stream),
    call("cuStreamQuery", stream),
)
