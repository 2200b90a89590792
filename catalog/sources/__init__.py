"""Turns a source such as `torchvision:resnet18` into a traced graph.

`address`, `specs`, `request` and `hub` never load torch; `build` and what it imports do.
"""
