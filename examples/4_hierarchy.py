"""Every op knows its module, also one with no parameter to name it, and exports keep the tree.

catalog submit examples/4_hierarchy.py:build --name parts
catalog tree parts
catalog export parts --format mermaid
"""

import torch
from torch import nn
from torch.nn import functional

import catalog


class Part(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, 4, 3)
        self.conv2 = nn.Conv2d(4, 4, 3)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.max_pool2d(self.conv2(self.conv1(x)), 2)


class Wrapper(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.part1 = Part(3)
        self.part2 = Part(4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.part2(self.part1(x))


def build() -> tuple[nn.Module, tuple[torch.Tensor], dict[str, object]]:
    return Wrapper(), (torch.randn(1, 3, 32, 32),), {}


if __name__ == "__main__":
    graph = catalog.trace(*build())
    for op in graph.ops:
        print(op.name, "in", op.module)
    print(graph.export("mermaid"))
