"""Collectives in a graph, on NCCL's own stream. NCCL allows one rank on a GPU."""

import torch
import torch.distributed as dist
from marker import correct_part_is_over
from torch_graphs import capture


def exchange():
    bucket = gradient * 2
    # With one rank, an average is a kernel and a gather is a copy; a sum would be nothing.
    dist.all_reduce(bucket, dist.ReduceOp.AVG, async_op=True).wait()
    gathered = torch.empty_like(bucket)
    dist.all_gather_into_tensor(gathered, bucket)
    return gathered


gpu = torch.device("cuda", 0)
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=gpu)
gradient = torch.zeros(1024, device=gpu)
# The process group's watchdog thread calls CUDA at any time.
graph, gathered, warm_up = capture(exchange, torch.cuda.Stream(), capture_error_mode="thread_local")
del warm_up
for value in range(1, 5):
    gradient.fill_(value)
    graph.replay()
    assert gathered.tolist() == [2 * value] * 1024
print("gathered", gathered[0].item())
correct_part_is_over()

gradient = torch.ones(1024, device=gpu)  # mistake: a rebound input
graph.replay()
torch.cuda.synchronize()
graph.reset()
dist.destroy_process_group()
