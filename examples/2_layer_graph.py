"""A graph of the layers that you choose, by name.

catalog submit torchvision:resnet18
catalog edges resnet18 --type Conv2d --type BatchNorm2d --type Linear
catalog draw resnet18 --depth 1
"""

import networkx as nx
import torch
from torch import nn
from torchvision.models import resnet18

import catalog

graph = catalog.trace(resnet18().eval(), torch.randn(1, 3, 224, 224))
chosen = [nn.Conv2d, nn.BatchNorm2d, nn.Linear]

layers = graph.to_networkx(types=chosen)
print("connected:", nx.is_weakly_connected(layers))
print("layer2.1.bn1 is fed by:", list(layers.predecessors("layer2.1.bn1")))
print("edges between all layers:", len(graph.edges()))
print(graph.export("text", types=chosen))

for node in graph.grad_ops[:5]:
    print(node.name, "belongs to", graph.ops[node.op].module or "the model")
