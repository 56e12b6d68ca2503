"""Exits while destructors and host functions keep arriving. The argument seeds the timing."""
# ruff: noqa: F403, F405

import random
import sys
import threading
import time

from common import *

chance = random.Random(int(sys.argv[1]))
stream = start()
bodies = [list, lambda: time.sleep(0.001), lambda: sum(range(20_000))]
callbacks = [callback(kind, body) for kind in ("extension", "ctypes") for body in bodies]


def release_for_ever():
    while True:
        cuda.cuUserObjectRelease(user_object(*callbacks[3]), 1)


if chance.random() < 0.3:
    threading.Thread(target=release_for_ever, daemon=True).start()
    sys.setswitchinterval(1e-5)
hold(stream)
for _ in range(40):
    cuda.cuLaunchHostFunc(stream, native.sleep_microseconds, pointer(chance.randrange(400)))
    enqueue(chance.choice(["destructor", "host_function"]), stream, *chance.choice(callbacks))
schedule("after", drain(stream))
native.open_latch(GO_ON)
time.sleep(chance.random() * 0.01)
