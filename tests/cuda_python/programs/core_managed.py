"""Allocates managed memory, launches, destroys the stream and touches the memory."""

import ctypes
import faulthandler
import sys

from common import check, start_core
from cuda.bindings import driver

faulthandler.enable()
device, launch = start_core()
assert not device.properties.concurrent_managed_access, "needs a limited device"
value = ctypes.c_int.from_address(int(check(driver.cuMemAllocManaged(4, 1))))
value.value = 42

stream = device.create_stream()
launch(stream)
if "synchronizes" in sys.argv:
    stream.sync()
stream.close()
if "reads-null" in sys.argv:
    value = ctypes.c_int.from_address(8)
print(value.value)
