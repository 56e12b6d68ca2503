"""Drops an old graph `during` or `before` the capture of a new one, as a collector might."""

import sys

import torch

when = sys.argv[1]
total = torch.zeros(4, device="cuda")
cache = {"stale": torch.cuda.CUDAGraph()}
with torch.cuda.graph(cache["stale"]):
    total.add_(100)

if when == "before":
    cache.clear()
fresh = torch.cuda.CUDAGraph()
with torch.cuda.graph(fresh):
    total.add_(2)
    cache.clear()
    total.mul_(3)
fresh.replay()
print(int(total.sum()))
