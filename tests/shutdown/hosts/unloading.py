"""Libraries that are closed while the driver holds their functions."""
# ruff: noqa: F403, F405

import ctypes

from common import *


def close(plugin):
    assert ctypes.CDLL(None).dlclose(pointer(plugin._handle)) == 0


def is_mapped(plugin):
    with open("/proc/self/maps") as maps:
        return plugin._name in maps.read()


def pending(name, role, references):
    stream = start()
    for _ in range(int(references)):
        plugin = library(name)
    hold(stream)
    enqueue(role, stream, plugin.write_line, pointer("ran"))
    close(plugin)
    say(f"mapped: {is_mapped(plugin)}")
    schedule("before", drain(stream))


def reloaded():
    stream = start()
    hold(stream)
    old = library("plugin")
    enqueue("host_function", stream, old.write_line, pointer("old"))
    close(old)
    enqueue("host_function", stream, library("plugin").write_line, pointer("new"))
    schedule("before", drain(stream))


def running():
    stream = start()
    plugin = library("plugin")
    step = call_record(native.start_then_linger, 60_000)
    enqueue("host_function", stream, plugin.step_then_write, step)
    native.wait_for_latch(STARTED)
    close(plugin)
    schedule("before", drain(stream))


def cleans_up_after_itself(name, how):
    stream = start()
    plugin = library(name)
    if how == "release":
        held = user_object(plugin.write_line, pointer("ran"))
        call = call_record(cuda.raw.cuUserObjectRelease, held, 1)
    else:
        cuda.cuLaunchHostFunc(stream, native.sleep_microseconds, pointer(100_000))
        enqueue("host_function", stream, plugin.write_line, pointer("ran"))
        call = call_record(cuda.raw.cuStreamSynchronize, stream)
    plugin.call_when_closed(native.forward, call)
    close(plugin)
    say(f"mapped: {is_mapped(plugin)}")


def many_functions():
    stream = start()
    ran = []
    functions = [HOST_FUNCTION(lambda _, n=n: ran.append(n)) for n in range(2500)]
    for function in functions:
        cuda.cuLaunchHostFunc(stream, function, None)
    cuda.cuStreamSynchronize(stream)
    say(ran == list(range(len(functions))))


if __name__ == "__main__":
    main(globals())
