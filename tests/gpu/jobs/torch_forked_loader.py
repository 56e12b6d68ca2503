"""A forked loader `collects` or `keeps` a pinned tensor that its parent has dropped in a cycle."""

import gc
import sys

import torch


class Batch:
    def __init__(self):
        self.cycle = self
        self.pinned = torch.ones(9).pin_memory()
        self.on_device = self.pinned.cuda(non_blocking=True)


class Numbers(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        if sys.argv[1] == "collects":
            gc.collect()
        torch.cuda.is_available()
        return index


gc.disable()
Batch()
loader = torch.utils.data.DataLoader(
    Numbers(), num_workers=1, pin_memory=True, multiprocessing_context="fork"
)
print(sum(int(number) for number in loader))
