"""Two graphed modules, forward and backward, with eager work between them."""

import copy

import torch
from marker import correct_part_is_over
from torch import nn
from torch_graphs import watch_replays


def train(first, second, batch):
    loss = second(first(batch).tanh()).square().mean()
    loss.backward()
    with torch.no_grad():
        for weight in [*first.parameters(), *second.parameters()]:
            weight -= 0.1 * weight.grad
            weight.grad = None
    return loss.item()


torch.manual_seed(0)
first = nn.Sequential(nn.Linear(32, 64), nn.GELU()).cuda()
second = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 8)).cuda()
batches = torch.randn(4, 16, 32, device="cuda")
eager = copy.deepcopy((first, second))
expected = [train(*eager, batch) for batch in batches]

replays = watch_replays()
samples = (batches[0].clone(),), (torch.randn(16, 64, device="cuda", requires_grad=True),)
first, second = torch.cuda.make_graphed_callables((first, second), samples)
del eager
losses = [train(first, second, batch) for batch in batches]
torch.testing.assert_close(losses, expected, rtol=1e-3, atol=1e-5)
assert len(replays) == 4 * len(batches), replays
print("losses", losses)
correct_part_is_over()

second[1].weight.data = torch.zeros(8, 64, device="cuda")  # mistake: a replaced weight
train(first, second, batches[0])
