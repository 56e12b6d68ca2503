"""One rank of a job started by torchrun. Every rank makes the same mistake."""

import torch
import torch.distributed as dist

# NCCL refuses two ranks on one GPU.
dist.init_process_group("gloo")
total = torch.full((1,), dist.get_rank() + 1.0, device="cuda")
dist.all_reduce(total)

graphs = [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()]
with torch.cuda.graph(graphs[0]):
    total.neg_()
with torch.cuda.graph(graphs[1]):
    del graphs[0]
    total.mul_(2)
graphs[0].replay()
print(f"total {total.item()}\n", end="")
dist.destroy_process_group()
