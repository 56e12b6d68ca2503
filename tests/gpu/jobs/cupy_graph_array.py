"""A graph of CuPy's kernels, while its pool returns other arrays to the driver."""

import cupy
from marker import correct_part_is_over

COUNT = 256


def step(out):
    cupy.multiply(values, 2, out=out)
    cupy.add(out, values, out=out)


pool = cupy.get_default_memory_pool()
with cupy.cuda.Stream(non_blocking=True) as stream:
    values, tripled, warm_up = (cupy.zeros(COUNT, cupy.float32) for _ in range(3))
    step(warm_up)
    stream.begin_capture()
    step(tripled)
    graph = stream.end_capture()
    stream.synchronize()
    del warm_up
    for value in range(1, 5):
        pool.free_all_blocks()
        values.fill(value)
        graph.launch()
        assert tripled.tolist() == [3 * value] * COUNT
    print("tripled", tripled[0])
    correct_part_is_over()

    # The driver sees no free until the pool gives the block back.
    values = cupy.ones(COUNT, cupy.float32)
    pool.free_all_blocks()  # mistake: a freed array
    graph.launch()
    stream.synchronize()
