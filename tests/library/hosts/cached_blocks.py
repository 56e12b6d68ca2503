"""A caching allocator that tells of its blocks as PyTorch's does, through the library argv[1].

A graph names a block, which is then freed. argv[2] says how that block was come by.
"""

import ctypes
import sys

from cuda.bindings import driver

PTX = b".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry read(.param .u64 p){ret;}\0"
SIZE = 512
allocator = ctypes.CDLL(sys.argv[1])
trees = {}
exec(compile("def call(f, *a): return f(*a)", "cudagraph_trees.py", "exec"), trees)


def check(result):
    assert result[0] == driver.CUresult.CUDA_SUCCESS, result
    return result[-1]


def tell(block, change):
    allocator.tell(ctypes.c_void_p(block), ctypes.c_int64(change))


def allocate():
    block = int(check(driver.cuMemAlloc(2 << 20)))
    tell(block, SIZE)
    return block


check(driver.cuInit(0))
check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(0))))
kernel = check(driver.cuModuleGetFunction(check(driver.cuModuleLoadData(PTX)), b"read"))
stream = check(driver.cuStreamCreate(1))

how = sys.argv[2]
block = trees["call"](allocate) if how == "warmed-up-by-trees" else allocate()
check(driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode(2)))
if how == "allocated-in-capture":
    block = allocate()
check(driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, ((block,), (ctypes.c_void_p,)), 0))
graph = check(driver.cuGraphInstantiate(check(driver.cuStreamEndCapture(stream)), 0))

tell(block, -SIZE)  # the free
if how in ("reused", "compared-by-trees"):
    tell(block, SIZE)
if how.endswith("by-trees"):
    check(trees["call"](driver.cuGraphLaunch, graph, stream))
else:
    check(driver.cuGraphLaunch(graph, stream))
print(allocator.bytes_told())
