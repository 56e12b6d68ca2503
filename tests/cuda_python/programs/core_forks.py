"""Splits a capture in two, then either `joins` the branches or `abandons` them to the collector."""

import gc
import sys

from common import start_core
from cuda.core.graph import GraphBuilder


def build(device, launch):
    trunk = device.create_graph_builder().begin_building()
    launch(trunk)
    branches = trunk.split(2)
    for branch in branches:
        launch(branch)
    if sys.argv[1] == "joins":
        GraphBuilder.join(*branches).end_building()


device, launch = start_core()
build(device, launch)
gc.collect()

stream = device.create_stream()
launch(stream)
stream.sync()
print("still working")
