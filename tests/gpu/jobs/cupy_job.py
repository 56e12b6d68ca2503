"""Streams, events, a Python callback, a graph, cuBLAS and cuFFT."""

import cupy

values = cupy.arange(64 * 64, dtype=cupy.float64).reshape(64, 64)
ready = cupy.cuda.get_current_stream().record()
with cupy.cuda.Stream(non_blocking=True) as stream:
    stream.wait_event(ready)
    print("product", (values @ values).sum())
    print("spectrum", cupy.fft.fft(values)[1, 0])
    called = []
    stream.launch_host_func(called.append, "called")
    values += 1
    stream.begin_capture()
    values += 1
    graph = stream.end_capture()
    for _ in range(3):
        graph.launch()
    stream.synchronize()
    print("replayed", values.sum(), called)
