"""A thread-local in an extension holds the primary context."""

import ctypes
import threading
import time

from common import cuda, library, main, native, pointer, schedule, start


def hold_context(name="extension", style="ensure", delay_ms=0):
    start()
    ctypes.pythonapi.PyInterpreterState_Main.restype = ctypes.c_void_p
    interpreter = ctypes.pythonapi.PyInterpreterState_Main() if style == "pybind11" else None
    release = cuda.raw.cuDevicePrimaryCtxRelease_v2
    library(name).hold_context(release, pointer(delay_ms), pointer(interpreter))


def on_worker(delay_ms):
    worker = threading.Thread(target=hold_context, kwargs={"delay_ms": int(delay_ms)})
    worker.start()
    worker.join()
    time.sleep(0.1)
    schedule("after", [(native.sleep_microseconds, pointer(int(delay_ms) * 1000))])


if __name__ == "__main__":
    main(globals())
