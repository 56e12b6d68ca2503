"""Callbacks that wait for their own caller, call the driver, or are merely slow."""
# ruff: noqa: F403, F405

import os
import time
from functools import partial

from common import *


def queue_behind_delay(stream, function, data):
    cuda.cuLaunchHostFunc(stream, native.sleep_microseconds, pointer(200_000))
    cuda.cuLaunchHostFunc(stream, function, data)


def synchronize(kind, gil):
    stream = start()
    queue_behind_delay(stream, *callback(kind, partial(say, "ran")))
    (cuda_holding_gil if gil == "held" else cuda).cuStreamSynchronize(stream)


def slow_after_releasing_gil():
    stream = start()
    ran = []
    function = library("extension").call_python_then_sleep
    cuda.cuLaunchHostFunc(stream, function, pointer(id(leak(lambda: ran.append(True)))))
    while not ran:
        time.sleep(0.01)
    time.sleep(0.1)
    cuda_holding_gil.cuStreamSynchronize(stream)
    say("ran")


def native_deadlock():
    stream = start()
    hold(stream)
    cuda.cuStreamSynchronize(stream)


def destroy(kind, gil):
    stream = start()
    ran = []
    queue_behind_delay(stream, *callback(kind, lambda: ran.append(True)))
    (cuda_holding_gil if gil == "held" else cuda).cuStreamDestroy_v2(stream)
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
