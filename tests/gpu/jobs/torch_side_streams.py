"""Three side streams read one tensor, whose block is then reused."""

import torch
from marker import correct_part_is_over

COUNT = 1 << 16


def fan_out(value, guarded):
    main = torch.cuda.current_stream()
    shared = torch.full((COUNT,), value, device="cuda")
    address = shared.data_ptr()
    products = []
    for factor, side in enumerate(sides):
        side.wait_stream(main)
        with torch.cuda.stream(side):
            products.append(shared * factor)
    for side in sides if guarded else sides[:-1]:
        main.wait_stream(side)
    del shared  # mistake: without the last wait_stream
    successor = torch.full((COUNT,), -1, device="cuda")
    assert successor.data_ptr() == address
    torch.cuda.synchronize()
    return [product.sum().item() for product in products]


sides = [torch.cuda.Stream() for _ in range(3)]
for value in range(1, 6):
    sums = fan_out(value, guarded=True)
    assert sums == [0, value * COUNT, 2 * value * COUNT], sums
print("sums", sums)
correct_part_is_over()

fan_out(1, guarded=False)
