"""Drops an old graph `during` or `before` the capture of a new one, as a collector might."""

import sys

import cupy

when = sys.argv[1]
stream = cupy.cuda.Stream(non_blocking=True)
stream.use()
total = cupy.zeros(4, dtype=cupy.int32)
add = cupy.ElementwiseKernel("int32 amount", "int32 total", "total += amount")
add(0, total)  # compiles, which a capture would not allow

stream.begin_capture()
add(100, total)
cache = {"stale": stream.end_capture()}

if when == "before":
    cache.clear()
stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
add(2, total)
cache.clear()
add(4, total)
fresh = stream.end_capture()
fresh.launch(stream)
print(total.get().sum())
