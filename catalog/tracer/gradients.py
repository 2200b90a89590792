"""Ties autograd's own nodes to ops, and reads the backward graph from them."""

import heapq
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.utils.checkpoint import CheckpointFunction

from catalog.graph.document import GradOp
from catalog.tracer.log import Step, Value

Node = Any

_CHECKPOINT_FORWARD = CheckpointFunction.forward.__code__


class Gradients:
    def __init__(self) -> None:
        self._steps: dict[Node, Step | None] = {}
        # Read early: in older releases a custom function's node is empty once its result is freed.
        self._edges: dict[Node, tuple[tuple[Node | None, int], ...]] = {}
        # The node of each value, and the nodes behind tensors that were made before the trace.
        self.nodes: dict[Value, Node] = {}
        self._outside: dict[Node, Value] = {}
        # For each result of a reentrant checkpoint, the node that it had inside.
        self._inside: dict[tuple[Node, int], Node] = {}
        # After `read`: the last op inside each custom function that gradients reach.
        self.functions: set[Step] = set()

    @staticmethod
    def opens_checkpoint() -> bool:
        """Say whether a reentrant checkpoint is switching gradients off.

        Keeping them on builds the nodes that its backward pass would build, and the checkpoint
        then replaces them with its own as usual.
        """
        frame = sys._getframe(2)
        while frame.f_back is not None and frame.f_code.co_name != "__enter__":
            if not frame.f_globals.get("__name__", "").startswith(("torch.", "catalog.tracer")):
                return False
            frame = frame.f_back
        return frame.f_back is not None and frame.f_back.f_code is _CHECKPOINT_FORWARD

    def note_made(self, tensor: Tensor, value: Value) -> None:
        node = _node_of(tensor)
        if node is not None:
            self.nodes[value] = node
            self._claim(node, value.step)

    def note_used(self, tensor: Tensor, value: Value) -> None:
        """Claim a node that appeared after its op had ended, as a custom function's does."""
        node = _node_of(tensor)
        if node is None:
            return
        if type(node) is CheckpointFunction._backward_cls:
            inner = self.nodes.get(value)
            if inner is not None and inner is not node:
                self._inside.setdefault((node, tensor.output_nr), inner)
                self._claim(node, value.step)
                return
        if node not in self._steps:
            if value.step is None and not value.parts:
                self._outside[node] = value
                self._steps[node] = None
            else:
                self.nodes[value] = node
                self._claim(node, value.step)

    def root_of(self, tensor: Tensor, value: Value) -> Node | None:
        """Return the node at which a gradient for `tensor` enters the graph."""
        self.note_used(tensor, value)
        node = _node_of(tensor)
        return self._resolve(node, tensor.output_nr)

    def read(
        self,
        roots: Iterable[Node],
        index_of: Mapping[Step, int],
        name_of: Callable[[Tensor | Value], str],
    ) -> list[GradOp]:
        """Return the nodes that `roots` reach, each after all that hand it gradients."""
        order = [node for node in dict.fromkeys(roots) if node not in self._outside]
        found = {node: position for position, node in enumerate(order)}
        targets: list[list[int]] = []
        leaves: list[list[str]] = []
        for node in order:  # Grows as it goes.
            nodes: dict[int, None] = {}
            names: dict[str, None] = {}
            for edge in self._edges.get(node) or node.next_functions:
                target = self._resolve(*edge)
                if target is None:
                    continue
                if target in self._outside:
                    names[name_of(self._outside[target])] = None
                elif target not in self._steps and hasattr(target, "variable"):
                    names[name_of(target.variable)] = None
                else:
                    if target not in found:
                        found[target] = len(order)
                        order.append(target)
                    nodes[found[target]] = None
            targets.append(list(nodes))
            leaves.append(list(names))

        custom = (self._steps.get(node) for node in order if isinstance(node, BackwardCFunction))
        self.functions = {step for step in custom if step is not None and step.in_function}
        ops = [index_of.get(step) if (step := self._steps.get(node)) else None for node in order]
        ranked = _latest_first(targets, ops)
        rank = {node: position for position, node in enumerate(ranked)}
        return [
            GradOp(type(order[n]).__name__, ops[n], [rank[t] for t in targets[n]], leaves[n])
            for n in ranked
        ]

    def _resolve(self, node: Node | None, output: int) -> Node | None:
        return self._inside.get((node, output), node) if self._inside else node

    def _claim(self, node: Node, step: Step | None) -> None:
        steps = self._steps
        pending = [node]
        while pending:
            node = pending.pop()
            if node is not None and node not in steps:
                edges = node.next_functions
                if edges:  # Only a leaf's accumulator has none.
                    steps[node] = step
                    self._edges[node] = edges
                    pending += [edge[0] for edge in edges]


def _node_of(tensor: Tensor) -> Node | None:
    try:
        return tensor.grad_fn
    except RuntimeError:  # A view that autograd can no longer differentiate.
        return None


def _latest_first(targets: list[list[int]], ops: list[int | None]) -> list[int]:
    """Sort nodes along their edges, and otherwise against the order of their forward ops."""
    waiting = Counter(target for fed in targets for target in fed)
    ready = [(-(ops[node] or 0), node) for node in range(len(targets)) if not waiting[node]]
    heapq.heapify(ready)
    ranked = []
    while ready:
        node = heapq.heappop(ready)[1]
        ranked.append(node)
        for target in targets[node]:
            waiting[target] -= 1
            if not waiting[target]:
                heapq.heappush(ready, (-(ops[target] or 0), target))
    return ranked
