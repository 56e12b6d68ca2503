"""mode="reduce-overhead": training, then a second branch of the tree of graphs."""

import copy

import torch
from marker import correct_part_is_over
from torch import nn
from torch_graphs import opaque_halve, reserve_workspace, watch_replays

halve = opaque_halve()


def prepare(batch):
    return halve(batch.sin())


def score(features):
    return features.square().sum()


def run(prepare, model, score, batches):
    results = []
    for batch in batches:
        torch.compiler.cudagraph_mark_step_begin()
        loss = model(prepare(batch)).square().mean()
        loss.backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.1 * weight.grad
        model.zero_grad()
        results.append(loss.item())
        del loss
    # A new graph after a replayed one makes PyTorch restore a checkpoint of its pool.
    for batch in batches:
        torch.compiler.cudagraph_mark_step_begin()
        results.append(score(prepare(batch)).item())
    return results


torch.manual_seed(0)
reserve_workspace()
model = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 8)).cuda()
batches = [torch.randn(16, 32, device="cuda") for _ in range(5)]
expected = run(prepare, copy.deepcopy(model), score, batches)

replays = watch_replays()
compiled = [torch.compile(part, mode="reduce-overhead") for part in (prepare, model, score)]
results = run(*compiled, batches)
torch.testing.assert_close(results, expected, rtol=1e-3, atol=1e-5)
assert len(set(replays)) >= 4, replays  # prepare, forward, backward and score
print("results", results)
correct_part_is_over()

reserve_workspace(times=2)  # mistake: a custom operator's workspace is regrown
run(*compiled, batches[:1])
