"""A thread-local in an extension holds the primary context."""
# ruff: noqa: F403, F405

import ctypes
import threading

from common import *


def hold_context(name="extension", style="ensure", first=None, last=None):
    start()
    ctypes.pythonapi.PyInterpreterState_Main.restype = ctypes.c_void_p
    interpreter = ctypes.pythonapi.PyInterpreterState_Main() if style == "pybind11" else None
    release = cuda.raw.cuDevicePrimaryCtxRelease_v2
    library(name).hold_context(release, pointer(interpreter), first, last)


def on_worker(pace):
    steps = {
        "first": call_record(native.linger_into_shutdown)
        if pace == "slow"
        else call_record(native.open_latch, STARTED),
        "last": call_record(native.open_latch, ENDED),
    }
    worker = threading.Thread(target=hold_context, kwargs=steps)
    worker.start()
    worker.join()  # returns before the thread's C++ destructors run
    native.wait_for_latch(STARTED)
    schedule("after", [(native.open_latch, GO_ON), (native.wait_for_latch, ENDED)])
    native.open_latch(EXITING)


if __name__ == "__main__":
    main(globals())
