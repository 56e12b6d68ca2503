"""Callbacks that arrive before, during or after finalization."""
# ruff: noqa: F403, F405

import atexit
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


def already_running(kind, milliseconds, meddling=None):
    stream = start()
    started = threading.Event()

    def body():
        started.set()
        native.linger(pointer(int(milliseconds)))
        say("ran")

    enqueue("host_function", stream, *callback(kind, body))
    started.wait()
    if meddling is not None:
        getattr(atexit, meddling)()
        enqueue("host_function", stream, *callback(kind, ran))
        cuda.cuStreamSynchronize(stream)
        started.clear()
        enqueue("host_function", stream, *callback(kind, body))
        started.wait()
    schedule("after", drain(stream))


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
    already_running("extension", 50)


if __name__ == "__main__":
    main(globals())
