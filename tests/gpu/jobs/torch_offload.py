"""Trains under `ddp` or `fsdp`, or an `rnn`, while a side stream saves each step's errors."""

import copy
import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from marker import correct_part_is_over
from torch import nn


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(32, 16, num_layers=2, bidirectional=True)
        self.gru = nn.GRU(32, 32)

    def forward(self, sequence):
        output = self.gru(self.lstm(sequence)[0])[0]
        assert "CudnnRnn" in output.grad_fn.name() or not output.is_cuda
        return output


def perceptron():
    return nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 64), nn.Linear(64, 32))


def replicate(model):
    gpu = torch.device("cuda", 0)
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=gpu)
    return nn.parallel.DistributedDataParallel(model, device_ids=[0], bucket_cap_mb=0.01)


def shard(model):
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.fsdp import fully_shard

    store, timeout = dist.FileStore("store", 2), timedelta(seconds=40)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timeout)
    mesh = DeviceMesh.from_group(dist.group.WORLD, "cuda")
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
        part.set_force_sum_reduction_for_comms(True)
    assert model[2].weight.to_local().shape == (32, 64)
    return model


def train(model, batch):
    difference = model(batch) - batch
    difference.square().mean().backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.5 * weight.grad
        model.zero_grad()
        return difference.abs()


def train_and_save(guard):
    saved = []
    for batch in batches:
        errors = train(model, batch)
        saver.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(saver):
            saved.append(errors.to("cpu", non_blocking=True))
        guard(errors)
        del errors  # mistake: without the guard
    torch.cuda.synchronize()
    return saved


make, wrap, guard = {
    "ddp": (perceptron, replicate, lambda errors: errors.record_stream(saver)),
    "fsdp": (perceptron, shard, lambda _: torch.cuda.current_stream().wait_stream(saver)),
    "rnn": (Recurrent, lambda model: model, lambda _: saver.synchronize()),
}[sys.argv[1]]

# FSDP shards nothing on one rank, and NCCL refuses two on one GPU, so its two ranks use Gloo.
child = os.fork() if wrap is shard else None
rank = int(child == 0)

torch.manual_seed(0)
on_cpu, batches = make(), torch.randn(6, 10, 4, 32)
model = wrap(copy.deepcopy(on_cpu).cuda())
expected = [train(on_cpu, batch) for batch in batches]
batches, saver = batches.cuda(), torch.cuda.Stream()
saved = train_and_save(guard)
torch.testing.assert_close(saved, expected, rtol=0, atol=0.005)
print(f"error {saved[-1].mean().item()}\n", end="")
if wrap is shard:
    dist.barrier()
correct_part_is_over()

train_and_save(guard=lambda _: None)
if dist.is_initialized():
    dist.destroy_process_group()
if child:
    assert os.waitpid(child, 0)[1] == 0
