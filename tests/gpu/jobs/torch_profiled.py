"""Counts its own kernels with torch.profiler, which uses CUPTI."""

import torch
from torch.profiler import ProfilerActivity, profile

values = torch.zeros(8, device="cuda")
torch.cuda.synchronize()
with profile(activities=[ProfilerActivity.CUDA]) as profiler:
    for _ in range(10):
        values.add_(1)
    torch.cuda.synchronize()
kernels = [event for event in profiler.events() if "elementwise_kernel" in event.name]
print("kernels", len(kernels), "sum", values.sum().item())
