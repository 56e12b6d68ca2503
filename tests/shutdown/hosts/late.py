"""Callbacks that arrive before, during or after finalization."""
# ruff: noqa: F403, F405

import atexit
import ctypes
import os
import threading
import time
from functools import partial

from common import *

ran = partial(os.write, 1, b"ran\n")


def inline(kind, when):
    start()
    schedule(when, [(cuda.raw.cuGraphDestroy, graph_owning(*callback(kind, ran)))])


def on_driver_thread(kind, when, role):
    stream = start()
    hold(stream)
    if role == "stream_callback":
        function = library(kind).call_python_from_stream
        cuda.cuStreamAddCallback(stream, function, pointer(id(leak(ran))), 0)
    else:
        enqueue(role, stream, *callback(kind, ran))
    schedule(when, drain(stream))


def without_python(name, when):
    stream = start()
    hold(stream)
    enqueue("destructor", stream, library(name).write_line, pointer("ran"))
    schedule(when, drain(stream))


def handler_registered_first():
    calls = []
    atexit.register(lambda: schedule("before", calls))
    stream = start()
    hold(stream)
    enqueue("host_function", stream, *callback("extension", ran))
    calls += drain(stream)


def jit_code(role, when):
    stream = start()
    hold(stream)
    enqueue(role, stream, compiled_at_run_time(native.write_line), pointer("ran"))
    schedule(when, drain(stream))


def jit_code_queued_after_finalization():
    stream = start()
    function = compiled_at_run_time(native.write_line)
    schedule("after", [(cuda.raw.cuLaunchHostFunc, stream, function, "ran"), *drain(stream)])


def already_running(kind, meddling=None):
    stream = start()
    if meddling is not None:
        started = threading.Event()
        slow = callback(kind, lambda: (started.set(), native.linger(pointer(50)), ran()))
        enqueue("host_function", stream, *slow)
        started.wait()
        getattr(atexit, meddling)()
        enqueue("host_function", stream, *callback(kind, ran))
        cuda.cuStreamSynchronize(stream)
    enqueue(
        "host_function", stream, *callback(kind, lambda: (native.linger_into_shutdown(), ran()))
    )
    native.wait_for_latch(STARTED)
    schedule("after", drain(stream))
    native.open_latch(EXITING)


def holding_a_guard(role):
    stream = start()
    ctypes.pythonapi.PyInterpreterGuard_FromCurrent.restype = ctypes.c_void_p
    guard = pointer(ctypes.pythonapi.PyInterpreterGuard_FromCurrent())
    close = partial(ctypes.pythonapi.PyInterpreterGuard_Close, guard)
    cuda.cuLaunchHostFunc(stream, native.linger_into_shutdown, None)
    enqueue(role, stream, *callback("extension", lambda: (ran(), close())))
    native.open_latch(EXITING)


def thread_started_at_exit():
    stream = start()

    def work():
        native.linger_into_shutdown()
        enqueue("host_function", stream, *callback("ctypes", ran))
        cuda.cuStreamSynchronize(stream)

    atexit.register(lambda: (threading.Thread(target=work).start(), native.open_latch(EXITING)))


def claiming_version(version):
    ctypes.pythonapi.Py_GetVersion.restype = ctypes.c_void_p
    ctypes.memmove(ctypes.pythonapi.Py_GetVersion(), version.encode(), len(version))
    without_python("extension", "after")


def start_waiting_callback():
    stream = start()
    started = threading.Event()
    function, data = callback("ctypes", lambda: (started.set(), native.wait_for_latch(GO_ON)))
    enqueue("host_function", stream, function, data)
    started.wait()
    return stream


def native_waiting_for_exit():
    stream = start()
    hold(stream)
    time.sleep(0.05)
    schedule("after", drain(stream))


def forked_child():
    stream = start_waiting_callback()
    if os.fork() == 0:
        return
    say(f"child exited {os.wait()[1]}")
    schedule("before", drain(stream))


def first_life():
    start()
    os.environ["OBJECT"] = str(user_object(*callback("extension", ran)).value)


def second_life():
    stream = start()
    cuda.cuUserObjectRelease(user_object(*callback("extension", partial(say, "new"))), 1)
    cuda.cuUserObjectRelease(pointer(int(os.environ["OBJECT"])), 1)
    cuda.cuStreamDestroy_v2(stream)
    already_running("extension")


if __name__ == "__main__":
    main(globals())
