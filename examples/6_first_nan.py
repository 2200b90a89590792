"""Find the first op that turns good numbers into NaN or infinity."""

import torch
from torchvision.models import resnet18

import catalog

model = resnet18().eval()
model.layer2[0].bn1.running_var[3] = -1  # As a damaged checkpoint might have it.

graph = catalog.trace(model, torch.rand(1, 3, 64, 64), keep=True)

for op in graph.ops:
    # A kept value is as the op left it, even if a later op wrote over it in place.
    if not all(graph.value(name).isfinite().all() for name in op.outputs):
        print(f"The first NaN comes from {op.name} in {op.module}, at {op.source}.")
        break
else:
    print("Every value is finite.")
