"""A user's test suite in which one test sets up a crash and an innocent one suffers it."""

import ctypes

import cupy
import pytest


@pytest.fixture(scope="module")
def managed():
    assert cupy.cuda.Device().attributes["ConcurrentManagedAccess"] == 0, "needs a limited device"
    memory = cupy.cuda.malloc_managed(4)
    on_host = ctypes.c_int.from_address(memory.ptr)
    on_host.value = 41
    return cupy.ndarray(1, cupy.int32, memory), on_host


def test_drops_its_stream(managed):
    on_device, _ = managed
    increment = cupy.RawKernel(
        'extern "C" __global__ void increment(int* v) { ++*v; }', "increment"
    )
    stream = cupy.cuda.Stream(non_blocking=True)
    increment((1,), (1,), (on_device,), stream=stream)
    del stream


def test_reads_the_result(managed):
    _, on_host = managed
    assert on_host.value == 42
