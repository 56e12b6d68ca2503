"""Callbacks that wait for their own caller, call the driver, or are merely slow."""
# ruff: noqa: F403, F405

import os
import sys
import time
from functools import partial

from common import *


def queue_and_call(name, gil, milliseconds, function, data):
    """Makes the named call on a stream in which the callback is still to run."""
    stream = start()
    caller = cuda_holding_gil if gil == "held" else cuda
    sys.setswitchinterval(1000)  # so that no other thread is offered the GIL in between
    caller.cuLaunchHostFunc(stream, native.linger, pointer(int(milliseconds)))
    caller.cuLaunchHostFunc(stream, function, data)
    getattr(caller, name)(stream)


def synchronize(kind, gil):
    native.die_once_reported()
    queue_and_call("cuStreamSynchronize", gil, 200, *callback(kind, partial(say, "ran")))


def slow_after_releasing_gil():
    stream = start()
    extension = library("extension")
    cuda.cuLaunchHostFunc(stream, extension.call_python_then_sleep, pointer(id(list)))
    while not extension.is_sleeping():
        time.sleep(0.01)
    cuda_holding_gil.cuStreamSynchronize(stream)
    say("ran")


def slow_jit_code():
    stream = start()
    cuda.cuLaunchHostFunc(stream, compiled_at_run_time(native.sleep_and_tell), pointer(2_000_000))
    cuda_holding_gil.cuStreamSynchronize(stream)


def native_deadlock():
    native.die_once_reported()
    stream = start()
    hold(stream)
    cuda.cuStreamSynchronize(stream)


def destroy(kind, gil, milliseconds):
    ran = []
    queue_and_call("cuStreamDestroy_v2", gil, milliseconds, *callback(kind, lambda: ran.append(1)))
    say("destroyed")
    while not ran:
        time.sleep(0.01)
    say("ran")


def destructor_calls(name):
    stream = start()
    victim = cuda.create("cuEventCreate", 0)
    call = partial(cuda.raw.cuEventQuery, victim) if name == "driver" else os.getpid
    function, data = callback("extension", lambda: (call(), say("ran")))
    hold(stream)
    for _ in range(3):
        enqueue("destructor", stream, function, data)
    schedule("before", drain(stream))


if __name__ == "__main__":
    main(globals())
