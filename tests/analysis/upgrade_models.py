"""Models that format version 2 describes more fully than version 1 did.

`graphs-v1.json` holds their graphs as commit 06b4809 traced them. Never regenerate it.
"""

import torch
from torch import distributions, nn
from torch.ao import quantization


class Model(nn.Module):
    def __init__(self, run, **attributes):
        super().__init__()
        self.a, self.b, self._run = nn.Linear(4, 4), nn.Linear(4, 4), run
        vars(self).update(attributes)

    def forward(self, x):
        return self._run(self, x)


class Batch:
    """Callable, as a graph library's `Data` is."""

    def __init__(self, x):
        self.x = x

    def __call__(self):
        return self.x


def counting(m, x):
    m.steps += 1
    return m.a(x) * m.b(x).sum().item()


def shifted_normal(m, x):
    base = distributions.Normal(x, 1.0, validate_args=False)
    shift = distributions.AffineTransform(m.a(x), m.b(x))
    return distributions.TransformedDistribution(base, [shift], validate_args=False)


def calibrated():
    model = nn.Sequential(quantization.QuantStub(), nn.Linear(4, 4), quantization.DeQuantStub())
    model.qconfig = quantization.default_qconfig
    quantization.prepare(model.eval(), inplace=True)(torch.randn(3, 4))
    return quantization.convert(model)


MODELS = {
    "list of tensors": lambda: Model(lambda m, x: torch.cat([m.a(x), m.b(x)], 1)),
    "keyword tensors": lambda: Model(lambda m, x: torch.sub(other=m.a(x), input=m.b(x))),
    "credential": lambda: Model(lambda m, x: m.b(m.a(x)), api_key="made-up"),
    "counter": lambda: Model(counting, steps=0),
    "loss": lambda: Model(lambda m, x: {"loss": m.a(x).sum(), "probe": m.b(x)}),
    "distribution": lambda: Model(shifted_normal),
    "input object": lambda: Model(lambda m, batch: m.b(m.a(batch.x))),
    "lstm": lambda: nn.LSTM(4, 4),
    "dynamic int8": lambda: quantization.quantize_dynamic(Model(lambda m, x: m.b(m.a(x)))),
    "static int8": calibrated,
}


def example(name):
    x = torch.randn(3, 4)
    return MODELS[name](), (Batch(x) if name == "input object" else x,)
