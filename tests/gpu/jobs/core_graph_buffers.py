"""Graphs over buffers from a pool. Each buffer is freed after its graph's last launch."""

import ctypes

from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Program,
    ProgramOptions,
    launch,
)

SOURCE = 'extern "C" __global__ void count(int* total) { atomicAdd(total, 1); }'

device = Device()
device.set_current()
program = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}"))
count = program.compile("cubin").get_kernel("count")
stream = device.create_stream()
on_host = LegacyPinnedMemoryResource().allocate(4, stream=stream)
total = ctypes.c_int.from_address(int(on_host.handle))

retired = []
for threads in range(1, 5):
    on_device = device.allocate(4, stream=stream)
    on_device.fill(0, stream=stream)
    builder = device.create_graph_builder().begin_building()
    launch(builder, LaunchConfig(grid=1, block=threads), count, on_device)
    graph = builder.end_building().complete()
    for _ in range(3):
        graph.launch(stream)
    on_device.copy_to(on_host, stream=stream)
    on_device.close(stream)
    retired.append(graph)
    stream.sync()
    assert total.value == 3 * threads, total.value
print("total", total.value)
