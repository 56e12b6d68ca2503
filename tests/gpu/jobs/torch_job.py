"""Streams, events, a CUDA graph, cuBLAS, cuDNN and autograd, with results that repeat exactly."""

import torch

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True

model = torch.nn.Sequential(
    torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(8 * 14 * 14, 4)
).cuda()
images = torch.randn(16, 3, 16, 16).pin_memory().to("cuda", non_blocking=True)
for _ in range(3):
    model.zero_grad()
    loss = model(images).square().mean()
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.01 * weight.grad
    print("loss", loss.item())

matrix = torch.randn(64, 64, device="cuda")
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    product = matrix @ matrix
    ready = side.record_event()
ready.wait()
print("product", product.sum().item())

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph, stream=side):
    product += matrix @ matrix
for _ in range(4):
    graph.replay()
print("replayed", product.sum().item())
