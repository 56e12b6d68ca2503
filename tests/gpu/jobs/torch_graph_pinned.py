"""A graph that begins with a copy from pinned memory."""

import torch
from marker import correct_part_is_over
from torch_graphs import capture

COUNT = 1024

source = torch.zeros(COUNT, pin_memory=True)
graph, doubled, warm_up = capture(
    lambda: source.to("cuda", non_blocking=True) * 2, torch.cuda.Stream()
)
del warm_up
for value in range(1, 5):
    source.fill_(value)
    graph.replay()
    assert doubled.tolist() == [2 * value] * COUNT
print("doubled", doubled[0].item())
correct_part_is_over()

# PyTorch's cache of pinned memory tells nobody of a free until it is emptied, which every later
# `with torch.cuda.graph` would do too.
source = torch.ones(COUNT, pin_memory=True)
torch.cuda.synchronize()
torch._C._host_emptyCache()  # mistake: a freed pinned source
try:
    graph.replay()
except RuntimeError:
    print("refused")
assert (doubled + 1).tolist() == [9] * COUNT
