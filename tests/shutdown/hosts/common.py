"""The driver and the test libraries through ctypes, so that a host runs on any interpreter."""

import ctypes
import mmap
import os
import platform
import sys
from ctypes import byref, c_void_p

HOST_FUNCTION = ctypes.CFUNCTYPE(None, c_void_p)
NO_DESTRUCTOR_SYNC = 1
MOVE_REFERENCE = 1
NON_BLOCKING = 1
# The latches of native_callbacks.
GO_ON, STARTED, EXITING, ENDED = map(c_void_p, range(4))


def library(name):
    return ctypes.CDLL(os.path.join(os.environ["SHUTDOWN_LIBRARIES"], f"{name}.so"))


class Driver:
    def __init__(self, loader):
        self.raw = loader("libcuda.so.1")

    def __getattr__(self, name):
        def call(*arguments):
            status = getattr(self.raw, name)(*arguments)
            assert status == 0, f"{name} gave {status}"

        return call

    def create(self, name, *arguments):
        handle = c_void_p()
        getattr(self, name)(byref(handle), *arguments)
        return handle


cuda = Driver(ctypes.CDLL)
cuda_holding_gil = Driver(ctypes.PyDLL)
native = library("native_callbacks")


def start():
    """Makes the primary context current, and gives a stream."""
    cuda.cuInit(0)
    cuda.cuCtxSetCurrent(cuda.create("cuDevicePrimaryCtxRetain", 0))
    stream = cuda.create("cuStreamCreate", NON_BLOCKING)
    open(os.environ["STARTED_FILE"], "w").close()
    return stream


def leak(value):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def pointer(value):
    if isinstance(value, str):
        value = leak(ctypes.create_string_buffer(value.encode()))
    return ctypes.cast(value, c_void_p)


def say(line, write=os.write):
    write(1, f"{line}\n".encode())


def call_record(function, *arguments):
    return leak((c_void_p * 4)(*map(pointer, (function, *arguments))))


def at_exit(function, *arguments):
    native.call_at_exit(call_record(function, *arguments))


def compiled_at_run_time(function):
    """Code outside every module, as a JIT makes it, which jumps to `function`."""
    target = pointer(function).value.to_bytes(8, "little")
    jump = {"x86_64": "ff2502000000cccc", "aarch64": "5000005800021fd6"}[platform.machine()]
    page = leak(
        mmap.mmap(
            -1, mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_WRITE | mmap.PROT_EXEC | mmap.PROT_READ
        )
    )
    page.write(bytes.fromhex(jump) + target)
    return pointer(ctypes.addressof(ctypes.c_char.from_buffer(page)))


def callback(kind, body):
    """A function and its data, which call `body` by the named route."""
    if kind in ("extension", "python_helper"):
        return library(kind).call_python, pointer(id(leak(body)))
    if kind == "ctypes":
        return leak(HOST_FUNCTION(lambda _: body())), None
    if kind == "cffi":
        import cffi

        def returning_nothing(_):
            body()

        ffi = leak(cffi.FFI())
        closure = leak(ffi.callback("void(void*)", returning_nothing))
        return pointer(int(ffi.cast("uintptr_t", closure))), None
    assert kind == "forwarded", kind
    return native.forward, call_record(*callback("extension", body))


def user_object(function, data):
    return cuda.create("cuUserObjectCreate", data, function, 1, NO_DESTRUCTOR_SYNC)


def graph_owning(function, data):
    graph = cuda.create("cuGraphCreate", 0)
    cuda.create("cuGraphAddEmptyNode", graph, None, ctypes.c_size_t(0))
    cuda.cuGraphRetainUserObject(graph, user_object(function, data), 1, MOVE_REFERENCE)
    return graph


def launch_and_destroy(graph, stream):
    executable = cuda.create("cuGraphInstantiateWithFlags", graph, ctypes.c_ulonglong(0))
    cuda.cuGraphLaunch(executable, stream)
    cuda.cuGraphDestroy(graph)
    cuda.cuGraphExecDestroy(executable)


def enqueue(role, stream, function, data):
    """Has the driver's own thread make the call, once the stream gets that far."""
    if role == "destructor":
        launch_and_destroy(graph_owning(function, data), stream)
    elif role == "host_node":
        graph = cuda.create("cuGraphCreate", 0)
        parameters = call_record(function, data)
        cuda.create("cuGraphAddHostNode", graph, None, ctypes.c_size_t(0), parameters)
        launch_and_destroy(graph, stream)
    else:
        assert role == "host_function", role
        cuda.cuLaunchHostFunc(stream, function, data)


def hold(stream):
    cuda.cuLaunchHostFunc(stream, native.wait_for_latch, GO_ON)


def drain(stream):
    """The calls that let a held stream finish and then prove that the driver's thread is alive."""
    return [
        (native.open_latch, GO_ON),
        (cuda.raw.cuStreamSynchronize, stream),
        # Nothing waits for a destructor.
        (native.sleep_microseconds, pointer(int(os.environ.get("SETTLE_MICROSECONDS", "30000")))),
        (cuda.raw.cuLaunchHostFunc, stream, native.write_line, pointer("driver alive")),
        (cuda.raw.cuStreamSynchronize, stream),
    ]


class Finalizer:
    def __init__(self, calls):
        self.calls = calls

    def __del__(self):
        for function, *arguments in self.calls:
            function(*arguments)


def schedule(when, calls):
    if when == "after":
        for call in calls:
            at_exit(*call)
    elif when == "during":
        sys.finalizer = Finalizer(calls)
    elif when == "atexit":
        import atexit

        atexit.register([Finalizer(calls)].clear)
    else:
        assert when == "before", when
        Finalizer(calls)


def main(cases):
    cases[sys.argv[1]](*sys.argv[2:])
