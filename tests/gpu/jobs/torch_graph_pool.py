"""A graph for each of 36 batch sizes, all in one pool, as a serving engine keeps them."""

import random
from functools import partial

import torch
from marker import correct_part_is_over
from torch import nn
from torch_graphs import capture, halve_in_workspace, reserve_workspace

SIZES = range(36, 0, -1)


def forward(size):
    hidden = model(requests[:size])
    return halve_in_workspace(hidden).softmax(-1), hidden


torch.manual_seed(0)
torch.set_grad_enabled(False)
model = nn.Sequential(nn.Linear(64, 128), nn.SiLU(), nn.LayerNorm(128), nn.Linear(128, 64))
model.cuda()
requests = torch.randn(max(SIZES), 64, device="cuda")
reserve_workspace()

stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
graphs, answers, warm_ups = {}, {}, {}
for size in SIZES:
    graphs[size], answers[size], warm_ups[size] = capture(partial(forward, size), stream, pool=pool)
    answers[size] = answers[size][0]
warm_ups.clear()

for size in random.Random(0).sample(SIZES, len(SIZES)) * 2:
    requests.normal_()
    graphs[size].replay()
    torch.testing.assert_close(answers[size], forward(size)[0], rtol=1e-3, atol=1e-5)
print("graphs", len(graphs))
correct_part_is_over()

reserve_workspace(times=2)  # mistake: a regrown workspace
graphs[7].replay()
torch.cuda.synchronize()
