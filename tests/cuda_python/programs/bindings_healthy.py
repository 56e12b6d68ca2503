"""Two streams, an event, a capture and a user object with a Python destructor."""

import ctypes
import threading

from common import check, start_bindings
from cuda.bindings import driver

launch = start_bindings()
producer, consumer = (check(driver.cuStreamCreate(1)) for _ in range(2))
memory = check(driver.cuMemAlloc(4))

check(driver.cuStreamBeginCapture(producer, driver.CUstreamCaptureMode(0)))
check(launch(producer))
check(driver.cuMemsetD32Async(memory, 42, 1, producer))
graph = check(driver.cuStreamEndCapture(producer))

released = threading.Event()
destructor = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: released.set())
address = ctypes.cast(destructor, ctypes.c_void_p).value
user_object = check(driver.cuUserObjectCreate(1, driver.CUhostFn(address), 1, 1))
check(driver.cuGraphRetainUserObject(graph, user_object, 1, 1))
executable = check(driver.cuGraphInstantiate(graph, 0))
check(driver.cuGraphDestroy(graph))
check(driver.cuGraphLaunch(executable, producer))

written = check(driver.cuEventCreate(0))
check(driver.cuEventRecord(written, producer))
check(driver.cuStreamWaitEvent(consumer, written, 0))
value = ctypes.c_int()
check(driver.cuMemcpyDtoHAsync(ctypes.addressof(value), memory, 4, consumer))
for stream in (consumer, producer):
    check(driver.cuStreamSynchronize(stream))
    check(driver.cuStreamDestroy(stream))
early = released.is_set()
check(driver.cuGraphExecDestroy(executable))
check(driver.cuEventDestroy(written))
check(driver.cuMemFree(memory))
print("value", value.value, "released early", early, "in the end", released.wait(10))
