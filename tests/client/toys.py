"""Small models, which a worker can also build from this file."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.act = nn.ReLU()

    def forward(self, x):
        return x + self.act(self.fc(x))


class Net(nn.Module):
    def __init__(self, classes=2, blocks=2):
        super().__init__()
        self.stem = nn.Linear(3, 4)
        self.blocks = nn.Sequential(*(Block() for _ in range(blocks)))
        self.head = nn.Linear(4, classes)

    def forward(self, x):
        return self.head(self.blocks(self.stem(x)))


class Leaky(Net):
    def __init__(self):
        super().__init__()
        self.spare = nn.Linear(2, 2)

    def forward(self, x):
        hidden = self.stem(x)
        return self.head(self.blocks(hidden * hidden.abs().max().item()))


def traced(model):
    import catalog

    return catalog.trace(model.eval(), torch.ones(1, 3))
