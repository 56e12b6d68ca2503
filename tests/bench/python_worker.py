"""Answers `time ROW BATCH ...` as worker.cpp does, through `bindings`, `torch` or `memory`.

`once ROW` runs a row a single time.
"""

import functools
import os
import random
import statistics
import sys
import time
from pathlib import Path

from bypass import Bypass

SAMPLE_NS = 8_000_000


def bindings_rows():
    sys.path.append(str(Path(__file__).parents[1] / "cuda_python/programs"))
    from common import check, start_bindings
    from cuda.bindings import driver

    launch = start_bindings()
    stream, event = check(driver.cuStreamCreate(1)), check(driver.cuEventCreate(2))
    # Python's own destructors would time the GIL; the C library's free(NULL) does nothing.
    free = driver.CUhostFn(address_of_free())

    def capture():
        check(driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode(1)))
        for _ in range(10):
            launch(stream)
        return driver.cuGraphDestroy(driver.cuStreamEndCapture(stream)[1])

    def user_object_cycle():
        return driver.cuUserObjectRelease(driver.cuUserObjectCreate(0, free, 1, 1)[1], 1)

    rows = {
        "launch": lambda: launch(stream),
        "stream-query": lambda: driver.cuStreamQuery(stream),
        "stream-cycle": lambda: driver.cuStreamDestroy(driver.cuStreamCreate(1)[1]),
        "event-record": lambda: driver.cuEventRecord(event, stream),
        "event-query": lambda: driver.cuEventQuery(event),
        "event-cycle": lambda: driver.cuEventDestroy(driver.cuEventCreate(2)[1]),
        "graph-cycle": lambda: driver.cuGraphDestroy(driver.cuGraphCreate(0)[1]),
        "user-object-cycle": user_object_cycle,
        "capture": capture,
    }
    for row in rows.values():
        check(row())
        check(driver.cuCtxSynchronize())
    return rows, driver.cuCtxSynchronize, Bypass("cuda/bindings")


def address_of_free():
    import ctypes

    return ctypes.cast(ctypes.CDLL(None).free, ctypes.c_void_p).value


def torch_rows():
    import torch

    values = torch.zeros(8, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(10):
            values.add_(1)
    rows = {"small-operation": lambda: values.add_(1), "graph-replay": graph.replay}
    return rows, torch.cuda.synchronize, Bypass("libcudart")


def memory_rows():
    import torch

    torch.cuda.set_stream(torch.cuda.Stream())
    tensors = [torch.zeros(8, device="cuda") for _ in range(10)]
    values = tensors[0]
    values.add_(values + 1)  # loads the kernels
    kept = []

    def capture(kernels, operation=torch.Tensor.add_):
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        for index in range(kernels):
            operation(tensors[index % len(tensors)], 1)
        graph.capture_end()  # also instantiates
        return graph

    live_graph = functools.cache(capture)
    live_graph(10), live_graph(10_000)  # made while cuguard is in
    rows = {
        "in-place-operation": lambda: values.add_(1),
        "allocating-operation": lambda: values + 1,
        "replay-10": lambda: live_graph(10).replay(),
        "replay-10000": lambda: live_graph(10_000).replay(),
        "capture-10000": lambda: capture(10_000, torch.add),
        "keep-500-of-10": lambda: kept.extend(capture(10) for _ in range(500)),
        "keep-500-of-100": lambda: kept.extend(capture(100) for _ in range(500)),
    }
    return rows, torch.cuda.synchronize, Bypass("libcudart").add_pytorch_allocator()


def time_once(row):
    start = time.perf_counter_ns()
    row()
    return time.perf_counter_ns() - start


def time_row(row, batch, synchronize, bypass):
    def turn():
        for _ in range(2):  # the first finds the caches as a swap or another tool left them
            synchronize()
            start = time.perf_counter_ns()
            for _ in range(batch):
                row()
        return (time.perf_counter_ns() - start) / batch

    def direct_turn():
        with bypass.open():
            return turn()

    costs, added = [], []
    deadline = time.perf_counter_ns() + SAMPLE_NS
    while not costs or time.perf_counter_ns() < deadline:
        if not bypass:
            costs.append(turn())
            continue
        times = {route: route() for route in random.sample([turn, direct_turn], 2)}
        costs.append(times[turn])
        added.append(times[turn] - times[direct_turn])
    return [statistics.median(values) for values in (costs, added) if values]


def deeper(depth, function, *arguments):
    return deeper(depth - 1, function, *arguments) if depth else function(*arguments)


def main():
    random.seed(0)
    programs = {"bindings": bindings_rows, "torch": torch_rows, "memory": memory_rows}
    rows, *tools = programs[sys.argv[1]]()
    print("=", flush=True)
    for line in sys.stdin:
        verb, name, *numbers = line.split()
        if verb == "once":
            print("=", time_once(rows[name]), flush=True)
            continue
        batch, _, depth, _ = numbers
        print("=", *deeper(int(depth), time_row, rows[name], int(batch), *tools), flush=True)
    os._exit(0)  # tearing down would only take time


main()
