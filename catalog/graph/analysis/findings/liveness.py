"""Which modules never ran, and which ops' results nothing uses."""

from collections.abc import Iterator, Set
from functools import cached_property

from catalog.graph.analysis import effects
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Op
from catalog.graph.formatting import counted


class Liveness:
    """What took part in a run. Several kinds of finding need it, so it is worked out once."""

    def __init__(self, index: GraphIndex) -> None:
        self.index = index
        self.document = index.document

    @cached_property
    def idle(self) -> set[str]:
        """The modules that never ran."""
        return idle_modules(self.index)

    @cached_property
    def dead(self) -> set[int]:
        """The ops whose results are thrown away. None is known to be if nothing was returned."""
        return dead_ops(self.index) if self.document.outputs else set()

    @cached_property
    def why_no_gradients(self) -> str | None:
        """Why this run says nothing about gradients, if it does not."""
        backward = self.document.backward
        if backward is None:
            return (
                "the graph has no backward pass. Trace with backward=True, outside inference mode."
            )
        if backward.ops or not backward.unreached:
            return None
        unreached = set(backward.unreached)
        modes = {op.grad_enabled for op in self.document.ops if not unreached.isdisjoint(op.used)}
        if modes == {False}:
            return "they were switched off. Trace or record a run outside no_grad."
        # Token ids or class indexes are what inference should return. In training it is a finding.
        if self.document.mode == "eval":
            return "no output has one. Trace in train mode, or record the loss too."
        return None

    def lost_gradients(self, count: int) -> str:
        """Return the sentence that adds parameters without a gradient to another finding."""
        if not count or ("gradients" not in self.document.gaps and self.why_no_gradients):
            return ""
        return f" No gradient reaches {counted(count, 'trainable parameter')} there."


def idle_modules(index: GraphIndex) -> set[str]:
    """Return the modules in which nothing was called, and none of whose weights was used."""
    document = index.document
    # MultiheadAttention never calls its out_proj, and hands its weights to one op instead.
    used = {name for op in document.ops for name in (*op.inputs, *op.used)}
    used.update(document.outputs)
    busy = {path for scope in set(index.scopes) for path in scope}
    for module in document.modules:
        if module.calls or not used.isdisjoint(module.owns.values()):
            for name in (module.path, *module.aliases):
                busy.update(index.scope(name))
    # A module that joined unregistered may well have run; it is a blind spot already.
    for spot in document.blind_spots:
        busy.update(index.scope(spot.module))
    return {module.path for module in document.modules[1:] if module.path not in busy}


def dead_ops(index: GraphIndex) -> set[int]:
    """Return the ops whose results are thrown away, in the groups that are worth reporting."""
    ops = index.document.ops
    dead = set(range(len(ops))) - _live_ops(index)
    # The last round of a loop makes a state that nothing reads, and is no mistake.
    live_lines = {_line(op) for at, op in enumerate(ops) if op.outputs and at not in dead}
    # Models make many masks and positions that they then have no use for.
    wasted = {
        at
        for at in dead & effects.activation_ops(index)
        if effects.computes(ops[at]) and _line(ops[at]) not in live_lines
    }
    return {at for group in connected(index, dead) if not wasted.isdisjoint(group) for at in group}


def connected(index: GraphIndex, ops: Set[int]) -> Iterator[list[int]]:
    """Split ops into the groups that op edges join, each in execution order."""
    seen: set[int] = set()
    for start in sorted(ops):
        if start not in seen:
            seen.add(start)
            group = [start]
            for at in group:  # Grows as it goes.
                for other in (*index.predecessors[at], *index.successors[at]):
                    if other in ops and other not in seen:
                        seen.add(other)
                        group.append(other)
            yield sorted(group)


def _line(op: Op) -> tuple[str, str, str | None]:
    return op.module, op.name, op.source


def _live_ops(index: GraphIndex) -> set[int]:
    """Return the ops behind an output, a lasting state, a derivative or an escape."""
    document, nodes = index.document, index.nodes
    returned = (*document.outputs, *document.output_reads)
    live = {node for name in returned for node in nodes.makers.get(name, ())}
    updates = set(_state_updates(index))
    blind = {(spot.module, spot.source) for spot in document.blind_spots}
    for node, at in reversed(list(enumerate(nodes.ops))):
        op = document.ops[at]
        has_effect = at in updates or not op.outputs or op.escapes
        if node in live or has_effect or (op.module, op.source) in blind:
            live.add(node)
            live.update(nodes.sources[node])
            if op.differentiates:  # A derivative needs the function, though not its value.
                live.update(node for name in op.inputs for node in nodes.makers.get(name, ()))
    return {nodes.ops[node] for node in live}


def _state_updates(index: GraphIndex) -> Iterator[int]:
    """Yield the ops that update running statistics, caches and the like."""
    tensors = index.tensors
    # Tensors in memory that outlives the run.
    lasting = {name for name in tensors if name not in index.producers}
    # What was computed from a buffer, in its shape, with the line that did so.
    replacements: dict[str, str | None] = {}
    for at, op in enumerate(index.document.ops):
        if not op.outputs:
            continue
        written = [name for name, target in effects.writes(op).items() if target in lasting]
        lasting.update(
            written, [name for name, base in effects.views(op).items() if base in lasting]
        )
        if written:
            yield at
        # `self.mean = 0.9 * self.mean + ...` writes nothing, and replaces the buffer.
        shape = tensors[op.outputs[0]].shape
        alike = (name for name in op.used if tensors[name].shape == shape)
        if any(tensors[n].role == "buffer" or replacements.get(n, "") == op.source for n in alike):
            replacements[op.outputs[0]] = op.source
            yield at
