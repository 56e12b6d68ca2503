"""A graph of a kernel whose module is unloaded when Python collects it."""

import cupy
from cupy.cuda.function import Module
from marker import correct_part_is_over

PTX = b"""
.version 7.0
.target sm_70
.address_size 64
.visible .entry count(.param .u64 total) {
  .reg .b64 address;
  ld.param.u64 address, [total];
  red.add.u32 [address], 1;
  ret;
}
"""


def load():
    module = Module()
    module.load(PTX)
    return module


with cupy.cuda.Stream(non_blocking=True) as stream:
    total = cupy.zeros(1, cupy.uint32)
    module, unused = load(), load()
    stream.begin_capture()
    module.get_function("count")((1,), (5,), (total,))
    graph = stream.end_capture()
    del unused
    for _ in range(3):
        graph.launch()
    assert total.tolist() == [15]
    print("total", total[0])
    correct_part_is_over()

    del module  # mistake: a collected module
    try:
        graph.launch()
    except cupy.cuda.runtime.CUDARuntimeError:
        print("refused")
    assert total.tolist() == [15]
