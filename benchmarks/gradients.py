"""Checks a graph's list of parameters without a gradient against a real backward pass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from catalog import Graph
from catalog.tracer.containers import labelled_tensors


def disagreements(graph: Graph, model: nn.Module, run: Callable[[], Any]) -> list[str]:
    """Return the parameters on which the two differ. `run` calls the model as the trace did."""
    backward = graph.document.backward
    with torch.enable_grad():
        outputs = dict(labelled_tensors(run(), closures=True))
        starts = [outputs[backward.loss]] if backward.loss else outputs.values()
        totals = [start.real.sum() for start in starts if start.requires_grad]
        if totals:
            sum(totals).backward()
    missed = {name for name, p in model.named_parameters() if p.requires_grad and p.grad is None}
    return sorted((missed - set(backward.hidden)) ^ set(backward.unreached))
