"""Everything that ran, walked backwards, with the data that went in and came out.

The catalog stores shapes and no data:
catalog submit examples/3_everything_in_order.py:build --name walk
catalog ops walk --reverse
"""

import torch
from torch import nn
from torch.nn import functional

import catalog


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(1, 2, 3, padding=1)
        self.fc = nn.Linear(32, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        h = functional.relu(self.conv(x), inplace=True)
        h = functional.max_pool2d(h + x, 2)
        return self.fc(h.view(-1, 32))


def build() -> tuple[nn.Module, tuple[torch.Tensor], dict[str, object]]:
    torch.manual_seed(0)
    return Net(), (torch.randn(1, 1, 8, 8),), {}


if __name__ == "__main__":
    graph = catalog.trace(*build(), keep=True)
    for op in reversed(graph.ops):
        given, made = graph.value(op.inputs[0]), graph.value(op.outputs[0])
        # The ReLU overwrote its input, yet the negative values are still there to see.
        print(f"{op.name}: {list(given.shape)} -> {list(made.shape)}, min {given.min():.2f} in")
