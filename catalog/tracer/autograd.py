"""Ties autograd's own nodes to ops, and reads the backward graph from them."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from catalog.graph.document import GradOp
from catalog.tracer._torch import REENTRANT_CODE, CheckpointBackward
from catalog.tracer.records import OpRecord, Value
from catalog.tracer.source_lines import caller_of

Node = Any


def opens_checkpoint() -> bool:
    """Say whether a reentrant checkpoint is switching gradients off.

    Keeping them on builds the nodes that its backward pass would build, and the checkpoint then
    replaces them with its own as usual.
    """
    return caller_of(torch.no_grad.__enter__.__code__) is REENTRANT_CODE


class AutogradGraph:
    """The autograd nodes that a run built, each with the op that made it."""

    def __init__(self) -> None:
        self._ops: dict[Node, OpRecord | None] = {}
        # Read early: in older releases a custom function's node is empty once its result is freed.
        self._edges: dict[Node, tuple[tuple[Node | None, int], ...]] = {}
        # The node of each value, and the nodes behind tensors that were made before the trace.
        self.nodes: dict[Value, Node] = {}
        self._external: dict[Node, Value] = {}
        # For each result of a reentrant checkpoint, the node that it had inside.
        self._checkpointed: dict[tuple[Node, int], Node] = {}
        # After `read`: the last op inside each custom function that gradients reach.
        self.custom_functions: set[OpRecord] = set()

    def record_output(self, tensor: Tensor, value: Value) -> None:
        node = _node_of(tensor)
        if node is not None:
            self.nodes[value] = node
            self._assign(node, value.op)

    def record_input(self, tensor: Tensor, value: Value) -> None:
        """Assign a node that appeared after its op had ended, as a custom function's does."""
        node = _node_of(tensor)
        if node is None:
            return
        if type(node) is CheckpointBackward:
            inner = self.nodes.get(value)
            if inner is not None and inner is not node:
                self._checkpointed.setdefault((node, tensor.output_nr), inner)
                self._assign(node, value.op)
                return
        if node not in self._ops:
            if value.op is None and not value.inner_values:
                self._external[node] = value
                self._ops[node] = None
            else:
                self.nodes[value] = node
                self._assign(node, value.op)

    def root_of(self, tensor: Tensor, value: Value) -> Node | None:
        """Return the node at which a gradient for `tensor` enters the graph."""
        self.record_input(tensor, value)
        node = _node_of(tensor)
        return self._resolve(node, tensor.output_nr)

    def read(
        self,
        roots: Iterable[Node],
        index_of: Mapping[OpRecord, int],
        name_of: Callable[[Tensor | Value], str],
    ) -> list[GradOp]:
        """Return the nodes that `roots` reach, each after all that hand it gradients."""
        order = [node for node in dict.fromkeys(roots) if node not in self._external]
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
                if target in self._external:
                    names[name_of(self._external[target])] = None
                elif target not in self._ops and hasattr(target, "variable"):
                    names[name_of(target.variable)] = None
                else:
                    if target not in found:
                        found[target] = len(order)
                        order.append(target)
                    nodes[found[target]] = None
            targets.append(list(nodes))
            leaves.append(list(names))

        custom = (self._ops.get(node) for node in order if isinstance(node, BackwardCFunction))
        self.custom_functions = {op for op in custom if op is not None and op.in_custom_function}
        ops = [index_of.get(op) if (op := self._ops.get(node)) else None for node in order]
        ranked = _in_backward_order(targets, ops)
        rank = {node: position for position, node in enumerate(ranked)}
        return [
            GradOp(type(order[n]).__name__, ops[n], [rank[t] for t in targets[n]], leaves[n])
            for n in ranked
        ]

    def _resolve(self, node: Node | None, output: int) -> Node | None:
        return self._checkpointed.get((node, output), node) if self._checkpointed else node

    def _assign(self, node: Node, op: OpRecord | None) -> None:
        assigned = self._ops
        pending = [node]
        while pending:
            node = pending.pop()
            if node is not None and node not in assigned:
                edges = node.next_functions
                if edges:  # Only a leaf's accumulator has none.
                    assigned[node] = op
                    self._edges[node] = edges
                    pending += [edge[0] for edge in edges]


def _node_of(tensor: Tensor) -> Node | None:
    try:
        return tensor.grad_fn
    except RuntimeError:  # A view that autograd can no longer differentiate.
        return None


def _in_backward_order(targets: list[list[int]], ops: list[int | None]) -> list[int]:
    """Sort nodes along their edges, and otherwise against the order of their forward ops."""
    waiting = Counter(target for row in targets for target in row)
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
