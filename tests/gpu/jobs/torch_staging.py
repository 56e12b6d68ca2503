"""Two pinned staging buffers, refilled in turn while the other's copy is queued."""

import torch
from marker import correct_part_is_over

COUNT, STEPS = 4096, 8


def upload(guarded):
    rows = torch.empty(STEPS, COUNT, device="cuda")
    uploader.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(uploader):
        for step, row in enumerate(rows):
            buffer, copied = slots[step % 2]
            if guarded:
                copied.synchronize()
            buffer.fill_(step)
            row.copy_(buffer, non_blocking=True)  # mistake: refilled without synchronize
            copied.record()
    uploader.synchronize()
    return rows.mean(1).tolist()


uploader = torch.cuda.Stream()
slots = [(torch.empty(COUNT, pin_memory=True), torch.cuda.Event()) for _ in range(2)]
for _ in range(2):
    means = upload(guarded=True)
    assert means == list(range(STEPS)), means
print("means", means)
correct_part_is_over()

upload(guarded=False)
