"""cuda.core keeps the primary context in a thread-local from Device.set_current() on."""

import sys
import threading
import time

from cuda.bindings import driver
from cuda.core import Device, __version__


def is_active():
    return bool(driver.cuDevicePrimaryCtxGetState(0)[2])


def use_device():
    Device().set_current()
    print(__version__, is_active())


if sys.argv[1] == "main":
    use_device()
else:
    worker = threading.Thread(target=use_device)
    worker.start()
    worker.join()
    deadline = time.monotonic() + 5
    while is_active() and time.monotonic() < deadline:
        time.sleep(0.01)
    print(is_active())
