"""Uploads on a side stream, from a `list` of pinned batches or a `loader` with forked workers."""

import sys

import torch
from marker import correct_part_is_over
from torch.utils.data import DataLoader


def add_up(batches, guarded):
    main = torch.cuda.current_stream()
    total = torch.zeros(256, device="cuda")
    for pinned in batches:
        assert pinned.is_pinned()
        with torch.cuda.stream(uploader):
            batch = pinned.to("cuda", non_blocking=True)
        main.wait_stream(uploader)
        total += batch.sum(0)
        if guarded:
            batch.record_stream(main)
        del batch  # mistake: without record_stream
    return total.cpu()


torch.manual_seed(0)
uploader = torch.cuda.Stream()
rows = torch.randint(10, (128, 256)).float()
if sys.argv[1] == "loader":
    batches = DataLoader(rows, 8, num_workers=2, pin_memory=True, multiprocessing_context="fork")
else:
    batches = [batch.pin_memory() for batch in rows.split(8)]
for _ in range(2):
    total = add_up(batches, guarded=True)
    assert torch.equal(total, rows.sum(0))
print("total", total.sum().item())
correct_part_is_over()

add_up(batches, guarded=False)
