"""Runs the steps named on the command line, then touches managed memory."""

import ctypes
import sys
from ctypes import byref, c_size_t, c_void_p

ATTACH_GLOBAL, ATTACH_HOST, ATTACH_SINGLE = 1, 2, 4
cuda = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    status = getattr(cuda, name)(*arguments)
    assert status == 0, f"{name} returned {status}"


def make(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def launch(stream):
    count = ctypes.c_int(1)
    arguments = (c_void_p * 2)(ctypes.addressof(managed), ctypes.addressof(count))
    call("cuLaunchKernel", add_one, 1, 1, 1, 1, 1, 1, 0, stream, arguments, None)


def touch():
    print(ctypes.c_int.from_address(managed.value).value, flush=True)


def attach(flag):
    return lambda stream: call("cuStreamAttachMemAsync", stream, managed, c_size_t(0), flag)


call("cuInit", 0)
call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))
add_one = make("cuModuleGetFunction", make("cuModuleLoadData", b"image"), b"add_one")
managed = make("cuMemAllocManaged", c_size_t(4), ATTACH_GLOBAL)
flag = make("cuMemAllocHost_v2", c_size_t(4))
event = make("cuEventCreate", 0)
host_function = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: touch())
streams = {
    "a": make("cuStreamCreate", 1),
    "b": make("cuStreamCreate", 1),
    "blocking": make("cuStreamCreate", 0),
    "legacy": None,
}
STEPS = {
    "launch": launch,
    "sync": lambda stream: call("cuStreamSynchronize", stream),
    "query": lambda stream: call("cuStreamQuery", stream),
    "destroy": lambda stream: call("cuStreamDestroy_v2", stream),
    "record": lambda stream: call("cuEventRecord", event, stream),
    "wait": lambda stream: call("cuStreamWaitEvent", stream, event, 0),
    "capture": lambda stream: call("cuStreamBeginCapture_v2", stream, 0),
    "callback": lambda stream: call("cuLaunchHostFunc", stream, host_function, None),
    "hold": lambda stream: call("cuStreamWaitValue32_v2", stream, flag, 1, 0),
    "attach": attach(ATTACH_SINGLE),
    "attach_host": attach(ATTACH_HOST),
    "let_go": lambda _: ctypes.memset(flag, 1, 1),
    "sync_event": lambda _: call("cuEventSynchronize", event),
    "sync_context": lambda _: call("cuCtxSynchronize"),
    "copy": lambda _: call("cuMemcpyDtoH_v2", byref(ctypes.c_int()), managed, c_size_t(4)),
}
for word in sys.argv[1:]:
    step, _, stream_name = word.partition(":")
    STEPS[step](streams.get(stream_name))
touch()
