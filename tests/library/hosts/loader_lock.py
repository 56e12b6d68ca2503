"""Makes its first driver calls with the GIL, while a thread that needs it holds the loader's lock.

That thread lists libraries as threadpoolctl does.
"""

import ctypes
import sys
import threading

cuda = ctypes.PyDLL("libcuda.so.1")
names = "cuInit cuDevicePrimaryCtxRetain cuCtxSetCurrent cuEventCreate cuEventDestroy_v2"
names += " cuLaunchHostFunc cuCtxSynchronize"
init, retain, set_current, create, destroy, launch, synchronize = map(
    cuda.__getitem__, names.split()
)
native_function = ctypes.CDLL(None).free
context, event = ctypes.c_void_p(), ctypes.c_void_p()
locked, finished = threading.Event(), threading.Event()


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
def visit(*_):
    locked.set()
    finished.wait()
    return 1


threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=(visit, None)).start()
locked.wait()
statuses = [init(0), retain(ctypes.byref(context), 0), set_current(context)]
statuses += [create(ctypes.byref(event), 0), launch(None, native_function, None), synchronize()]
statuses += [destroy(event) for _ in range(int(sys.argv[1]))]
finished.set()
print(sum(statuses))
