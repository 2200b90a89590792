"""The model of the recorded releases. Its source lines are in their graphs, so keep it as it is."""

import torch
from torch import nn


class Ranker(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.stem = nn.Linear(4, width)
        self.block = nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True))
        self.head = nn.Linear(width, 1)
        self.spare = nn.Linear(width, 1)

    def forward(self, x):
        x = self.stem(x)
        return self.head(x + self.block(x))


def build(width=3):
    return Ranker(width).eval(), (torch.ones(2, 4),), {}
