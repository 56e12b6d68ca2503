"""A compiled kernel with copies and an event on its own stream."""

import numpy as np
from numba import cuda

# NumPy 2.5 dropped this name, and numba-cuda 0.30 needs it to compile anything.
vars(np).setdefault("row_stack", np.vstack)


@cuda.jit
def square(values):
    index = cuda.grid(1)
    values[index] *= values[index]


stream = cuda.stream()
values = cuda.to_device(np.arange(1 << 16, dtype=np.int64), stream=stream)
square[512, 128, stream](values)
done = cuda.event()
done.record(stream)
done.synchronize()
result = values.copy_to_host(stream=stream)
stream.synchronize()
print("squares", result.sum())
