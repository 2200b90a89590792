"""Each layer and each functional op, with its input and output tensors by name, as JSON.

catalog submit examples/5_connections_as_a_file.py:build --name residual
catalog export residual --format layers
"""

import torch
from torch import nn

import catalog


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out = self.fc(x)
        out += x
        return out


def build() -> tuple[nn.Module, tuple[torch.Tensor], dict[str, object]]:
    return Residual(), (torch.randn(1, 4),), {}


if __name__ == "__main__":
    print(catalog.trace(*build()).export("layers"))
