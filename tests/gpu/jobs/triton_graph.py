"""A Triton kernel in a graph. PyTorch's dispatcher never sees its arguments."""

import torch
import triton
import triton.language as tl
from marker import correct_part_is_over
from torch_graphs import capture

COUNT = 1024


@triton.jit
def multiply(values, weights, products, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(products + offsets, tl.load(values + offsets) * tl.load(weights + offsets))


def forward():
    products = torch.empty_like(values)
    multiply[(COUNT // 256,)](values, weights, products, BLOCK=256)
    return products


values, weights = torch.zeros(COUNT, device="cuda"), torch.full((COUNT,), 3.0, device="cuda")
graph, products, warm_up = capture(forward, torch.cuda.Stream())
del warm_up
for value in range(1, 5):
    values.fill_(value)
    graph.replay()
    assert products.tolist() == [3 * value] * COUNT
print("product", products[0].item())
correct_part_is_over()

weights = torch.ones(COUNT, device="cuda")  # mistake: a replaced weight
bystander = torch.zeros(COUNT, device="cuda")  # takes the old weight's block
graph.replay()
torch.cuda.synchronize()
