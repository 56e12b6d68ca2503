"""Looks up an index that is `outside` or `inside` an embedding, and learns of it much later."""

import sys

import torch

table = torch.nn.Embedding(10, 8).cuda()
ids = torch.tensor([1, 10 if sys.argv[1] == "outside" else 9], device="cuda")
(table(ids % 10).relu() * 2).sum().item()


def look_up():
    return table(ids)


hidden = look_up()
for _ in range(10):
    hidden = hidden.relu() * 2
hidden.sum().item()
print("done")
