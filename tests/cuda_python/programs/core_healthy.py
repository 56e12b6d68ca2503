"""Stream-ordered memory, events, and a graph with a child and a Python callback."""

import ctypes

from common import start_core
from cuda.core import LegacyPinnedMemoryResource

device, launch = start_core()
producer, consumer = device.create_stream(), device.create_stream()
on_device = device.allocate(4, stream=producer)
on_host = LegacyPinnedMemoryResource().allocate(4, stream=producer)
on_device.fill(7, stream=producer)
consumer.wait(producer.record())
on_device.copy_to(on_host, stream=consumer)

child = device.create_graph_builder().begin_building()
launch(child)
child.end_building()
calls = []
parent = device.create_graph_builder().begin_building()
parent.embed(child)
parent.callback(lambda: calls.append("called"))
graph = parent.end_building().complete()
for _ in range(3):
    graph.launch(consumer)
consumer.sync()
print("bytes", list(ctypes.string_at(int(on_host.handle), 4)), "callbacks", len(calls))
