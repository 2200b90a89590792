"""Find the first layer at which two models of one structure give different values."""

import copy

import torch
from torchvision.models import resnet18

import catalog

original = resnet18().eval()
ported = copy.deepcopy(original)
ported.layer3[1].bn2.eps = 1e-1  # As a port from another framework might have it.

x = torch.rand(1, 3, 64, 64)
a, b = (catalog.trace(model, x, keep=True) for model in (original, ported))

for ours, theirs in zip(a.ops, b.ops, strict=True):
    pairs = zip(map(a.value, ours.outputs), map(b.value, theirs.outputs), strict=True)
    gaps = [(p - q).abs().max() for p, q in pairs if not torch.allclose(p, q, atol=1e-5)]
    if gaps:
        print(f"The models part at {ours.module} ({ours.name}), by up to {max(gaps):.3g}.")
        break
else:
    print("The models agree throughout.")
