"""A whole training step in one graph, under the allocator that the argument names."""

import copy
import sys

import torch
from marker import correct_part_is_over
from torch import nn
from torch_graphs import capture

WARM_UPS = 2


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, bias=False), nn.BatchNorm2d(16), nn.ReLU())
        self.mixer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
        self.head = nn.Linear(16, 4)

    def forward(self, images):
        features = self.stem(images)
        tokens = self.mixer(features.flatten(2).transpose(1, 2))
        return self.head(tokens.mean(1)), [features.detach(), tokens.detach()]


def trainer(model):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, capturable=True)

    def step(images):
        optimizer.zero_grad()
        scores, activations = model(images)
        loss = (scores - 1).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach(), activations, [weight.grad for weight in model.parameters()]

    return step


def allocator():
    backend = torch.cuda.get_allocator_backend()
    if backend == "native" and all(part["is_expandable"] for part in torch.cuda.memory_snapshot()):
        return "expandable"
    return backend


torch.manual_seed(0)
model = Net().cuda()
assert allocator() == sys.argv[1], allocator()
batches = torch.randn(5, 8, 3, 10, 10, device="cuda")
eager_step, step = trainer(copy.deepcopy(model)), trainer(model)
expected = [eager_step(batch)[0].item() for batch in [*[batches[0]] * WARM_UPS, *batches]]

images = batches[0].clone()
ballast = torch.zeros(16 << 20, device="cuda")
graph, (loss, *_), warm_up = capture(lambda: step(images), torch.cuda.Stream(), WARM_UPS)
del warm_up, ballast
losses = []
for batch in batches:
    torch.cuda.empty_cache()
    images.copy_(batch)
    graph.replay()
    losses.append(loss.item())
torch.testing.assert_close(losses, expected[WARM_UPS:], rtol=0.02, atol=0.002)
print("losses", losses)
correct_part_is_over()

images = batches[0].clone()  # mistake: a rebound input
graph.replay()
torch.cuda.synchronize()
