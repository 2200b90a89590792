"""How do these modules depend on each other, forward and backward?

catalog submit torchvision:resnet18 --input 64x3x7x7
catalog feeders resnet18 layer2
catalog ops resnet18 --module layer1.0
catalog feeders resnet18 layer2 --grad
"""

import torch
from torchvision.models import resnet18

import catalog

graph = catalog.trace(resnet18().eval(), torch.randn(64, 3, 7, 7))
print("layer2 is fed by:", graph.feeders("layer2"))
print("upstream of layer2:", graph.upstream("layer2"))
print("layer2 gets gradients from:", graph.feeders("layer2", grad=True))

block = [op for op in graph.ops if f"{op.module}.".startswith("layer1.0.")]
print("layer1.0 runs:", ", ".join(op.name for op in block))
for op in block:
    print(f"  {op.outputs} = {op.name}({', '.join(op.inputs)})  aten: {op.aten}")
