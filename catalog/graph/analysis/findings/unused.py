"""Results that reach no output."""

import math
from collections import Counter
from collections.abc import Iterator

from catalog.graph.analysis.findings.reporting import Case, connected, lost_gradients, report
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Finding
from catalog.graph.document import Op
from catalog.graph.formatting import module_name, some

_FLOATS = ("float", "bfloat", "complex")


def dead_ops(structure: GraphIndex) -> set[int]:
    """Return the ops whose results are thrown away, in the groups that are worth reporting."""
    ops = structure.document.ops
    dead = set(range(len(ops))) - _live_ops(structure)
    # The last round of a loop makes a state that nothing reads, and is no mistake.
    live_lines = {_line(op) for index, op in enumerate(ops) if op.outputs and index not in dead}
    learned = _learned(structure)

    def matters(index: int) -> bool:
        op = ops[index]
        if _line(op) in live_lines:
            return False
        return learned[index] and (op.output_bytes > 0 or bool(op.flops))

    groups = connected(structure, dead)
    return {index for group in groups if any(map(matters, group)) for index in group}


def unused_results(structure: GraphIndex, dead: set[int]) -> list[Finding]:
    return report("unused_result", _cases(structure, dead))


def _cases(structure: GraphIndex, dead: set[int]) -> Iterator[Case]:
    document = structure.document
    alive = {
        path
        for index, op in enumerate(document.ops)
        if op.outputs and index not in dead
        for path in structure.scopes[index]
    }
    unreached = set(document.backward.unreached if document.backward else ())
    seen: Counter[str] = Counter()
    for group in connected(structure, dead):
        # Each op goes by the outermost module that is dead as a whole.
        wholes = [next((p for p in structure.scopes[i][1:] if p not in alive), None) for i in group]
        names = list(dict.fromkeys(filter(None, wholes)))
        last = document.ops[group[-1]]
        module, subject = (names[0], some(names)) if names else (last.module, "")
        if not names:
            name = f"{module_name(last.module)}/{last.name}"
            seen[name] += 1
            names = [name if seen[name] == 1 else f"{name}/{seen[name]}"]
            subject = f"{last.name} in {module_name(last.module)}"
        weights = unreached.intersection(name for i in group for name in document.ops[i].used)
        lost = sum(math.prod(filter(None, structure.tensors[name].shape)) for name in weights)
        text = f"The result of {subject} reaches no output.{lost_gradients(lost)}"
        yield Case(module, last.source, text, names)


def _line(op: Op) -> tuple[str, str, str | None]:
    return op.module, op.name, op.source


def _live_ops(structure: GraphIndex) -> set[int]:
    """Return the ops behind an output, a lasting state, or a value handed to Python."""
    document = structure.document
    returned = (*document.outputs, *document.output_reads)
    live = {structure.producers[name] for name in returned if name in structure.producers}
    live.update(_state_updates(structure))
    blind = {(spot.module, spot.source) for spot in document.blind_spots}
    for index in reversed(range(len(document.ops))):
        op = document.ops[index]
        if index in live or not op.outputs or (op.module, op.source) in blind:
            live.add(index)
            live.update(structure.predecessors[index])
    return live


def _state_updates(structure: GraphIndex) -> Iterator[int]:
    """Yield the ops that update running statistics, caches and the like."""
    tensors = structure.tensors
    # Tensors in memory that outlives the run.
    lasting = {name for name in tensors if name not in structure.producers}
    # What was computed from a buffer, in its shape, with the line that did so.
    successors: dict[str, str | None] = {}
    for index, op in enumerate(structure.document.ops):
        if not op.inputs or not op.outputs:
            continue
        writes = op.name.endswith("_") or op.name in ("setitem", "set_data")
        if op.inputs[0] in lasting and (writes or not op.output_bytes):
            lasting.update(op.outputs)
            if writes:
                yield index
        # `self.mean = 0.9 * self.mean + ...` writes nothing, and replaces the buffer.
        shape = tensors[op.outputs[0]].shape
        alike = (name for name in op.used if tensors[name].shape == shape)
        if any(tensors[n].role == "buffer" or successors.get(n, "") == op.source for n in alike):
            successors[op.outputs[0]] = op.source
            yield index


def _learned(structure: GraphIndex) -> list[bool]:
    """For each op: is its result a float that depends on a parameter or a float input?

    Masks, positions and indexes are not, and models make many that they then have no use for.
    """
    tensors = structure.tensors
    carrying = {
        name
        for name, tensor in tensors.items()
        if tensor.role in ("parameter", "input") and tensor.dtype.startswith(_FLOATS)
    }
    found = []
    for op in structure.document.ops:
        made = [name for name in op.outputs if tensors[name].dtype.startswith(_FLOATS)]
        found.append(bool(made) and not carrying.isdisjoint(op.used))
        if found[-1]:
            carrying.update(made)
    return found
