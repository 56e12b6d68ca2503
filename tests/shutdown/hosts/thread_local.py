"""A thread-local in an extension holds the primary context."""
# ruff: noqa: F403, F405

import ctypes
import sys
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
    worker = threading.Thread(target=hold_context, kwargs=steps, daemon=True)
    worker.start()
    # From 3.13 a join waits for the thread's C++ destructors, so only a daemon's can be this late.
    if sys.version_info < (3, 13):
        worker.join()
    native.wait_for_latch(STARTED)
    schedule("after", [(native.open_latch, GO_ON), (native.wait_for_latch, ENDED)])
    native.open_latch(EXITING)


if __name__ == "__main__":
    main(globals())
