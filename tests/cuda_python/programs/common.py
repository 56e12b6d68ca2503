"""What the programs share. Their kernel does nothing, so results come from sets and copies."""

from cuda.bindings import driver

IDLE_PTX = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry idle() { ret; }
\0"""


def check(result):
    """Unpacks what a cuda.bindings call returns."""
    status, *values = result
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(status.name)
    return values[0] if values else None


def start_bindings():
    """Makes the primary context current and returns a function that launches on a stream."""
    check(driver.cuInit(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(0))))
    module = check(driver.cuModuleLoadData(IDLE_PTX))
    idle = check(driver.cuModuleGetFunction(module, b"idle"))
    return lambda stream: driver.cuLaunchKernel(idle, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0)


def start_core():
    """Returns the device and a function that launches on a stream or a graph builder."""
    from cuda.core import Device, LaunchConfig, ObjectCode, launch

    device = Device()
    device.set_current()
    idle = ObjectCode.from_ptx(IDLE_PTX).get_kernel("idle")
    return device, lambda stream: launch(stream, LaunchConfig(grid=1, block=1), idle)
