"""A kernel compiled at run time, launched directly and from both branches of a graph."""

import ctypes

from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Program,
    ProgramOptions,
    launch,
)
from cuda.core.graph import GraphBuilder

SOURCE = 'extern "C" __global__ void count(int* total) { atomicAdd(total, 1); }'

device = Device()
device.set_current()
program = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}"))
count = program.compile("cubin").get_kernel("count")
stream = device.create_stream()
memory = LegacyPinnedMemoryResource().allocate(4, stream=stream)
total = ctypes.c_int.from_address(int(memory.handle))
total.value = 0
shape = LaunchConfig(grid=1, block=7)
launch(stream, shape, count, memory)

branches = device.create_graph_builder().begin_building().split(2)
for branch in branches:
    launch(branch, shape, count, memory)
graph = GraphBuilder.join(*branches).end_building().complete()
graph.launch(stream)
stream.sync()
print("total", total.value)
