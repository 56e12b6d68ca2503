"""Runs on Windows' CPython. Its first argument names the case."""

import ctypes
import os
import sys
import threading
from ctypes import byref, c_void_p

cuda = ctypes.CDLL("nvcuda.dll", winmode=0)
extension = ctypes.CDLL(os.environ["EXTENSION"])


def create(name, *arguments):
    handle = c_void_p()
    assert getattr(cuda, name)(byref(handle), *arguments) == 0, name
    return handle


def leak(value):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def callback(kind):
    def body(*_, write=os.write):
        write(1, b"ran\n")

    if kind == "ctypes":
        return leak(ctypes.CFUNCTYPE(None, c_void_p)(body)), None
    return extension.call_python, c_void_p(id(leak(body)))


def destructor(kind, when):
    function, data = callback(kind)
    graph = create("cuGraphCreate", 0)
    cuda.cuGraphRetainUserObject(graph, create("cuUserObjectCreate", data, function, 1, 1), 1, 1)
    extension.plan_last_call(cuda.cuGraphDestroy, graph)
    if when == "before":
        extension.make_last_call()
    else:
        ctypes.pythonapi.Py_AtExit(extension.make_last_call)


def thread_local(when):
    if when == "before":
        thread = threading.Thread(target=extension.hold_thread_local)
        thread.start()
        kernel = ctypes.windll.kernel32
        synchronize = 0x100000
        ended = kernel.OpenThread(synchronize, False, thread.native_id)
        kernel.WaitForSingleObject(ended, 10_000)
    else:
        extension.hold_thread_local()


def destroy_twice():
    stream = create("cuStreamCreate", 0)
    cuda.cuStreamDestroy_v2(stream)
    cuda.cuStreamDestroy_v2(stream)


def destroy_twice_in_a_test():
    os.environ["PYTEST_CURRENT_TEST"] = "test_é.py::test_a (call)"
    destroy_twice()


def wait_for_release(event):
    event.wait()


def release_once_reported(event):
    extension.wait_for_report()
    event.set()


def stall():
    event = threading.Event()
    threading.Thread(target=release_once_reported, args=[event]).start()
    function = leak(ctypes.CFUNCTYPE(None, c_void_p)(lambda _: wait_for_release(event)))
    stream = create("cuStreamCreate", 0)
    cuda.cuLaunchHostFunc(stream, function, None)
    cuda.cuStreamSynchronize(stream)


cuda.cuInit(0)
cuda.cuCtxSetCurrent(create("cuDevicePrimaryCtxRetain", 0))
globals()[sys.argv[1]](*sys.argv[2:])
