"""The training run that one process and two both make."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.conv, self.head = nn.Conv2d(2, 4, 3), nn.Linear(36, 3)
        self.norm = nn.BatchNorm2d(4) if norm else nn.Identity()

    def forward(self, images):
        return self.head(self.norm(self.conv(images)).tanh().flatten(1))


def batches():
    generator = torch.Generator().manual_seed(7)
    images = torch.randn(10, 8, 2, 5, 5, generator=generator)
    return list(zip(images, torch.randint(3, (10, 8), generator=generator), strict=True))


def train(model, batches, rate):
    optimizer = torch.optim.SGD(model.parameters(), lr=rate, momentum=0.9)
    for images, labels in batches:
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
