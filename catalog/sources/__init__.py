"""Turns a source such as `torchvision:resnet18` into a traced graph.

`kinds` is the table of source kinds. It loads no torch, and neither do `spec` and `request`, so the
server and the client read them. `build` and the loaders in its table do load torch.
"""
