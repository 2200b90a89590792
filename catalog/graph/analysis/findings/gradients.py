"""Trainable parameters that get no gradient."""

from collections.abc import Iterator

from catalog.graph.analysis.findings.reporting import Case, connected, report
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Finding
from catalog.graph.document import Backward, Document
from catalog.graph.formatting import module_name, some

_DDP = "DistributedDataParallel fails on this unless find_unused_parameters is set."


def why_unchecked(document: Document) -> str | None:
    if document.backward is None:
        return "the graph has no backward pass. Trace with backward=True, outside inference mode."
    # Token ids or class indexes are what inference should return. In training it is a finding.
    if document.mode == "eval" and document.backward.unreached and not document.backward.ops:
        return "no output has one. Trace in train mode, or record the loss too."
    return None


def no_gradient(structure: GraphIndex, idle: set[str], dead: set[int]) -> list[Finding]:
    """Leave out the parameters that an idle module or a dead branch already accounts for."""
    backward = structure.document.backward
    assert backward is not None
    owners: dict[str, str] = {}
    for module in structure.document.modules:
        for name in module.owns.values():
            if name not in owners or owners[name] in idle:
                owners[name] = module.path
    readers: dict[str, list[int]] = {
        name: [] for name in backward.unreached if owners.get(name) not in idle
    }
    for index, op in enumerate(structure.document.ops):
        for name in readers.keys() & op.used:
            readers[name].append(index)
    cut_off = {name: alive for name, ops in readers.items() if (alive := set(ops) - dead)}
    unread: dict[str, list[str]] = {}
    for name, ops in readers.items():
        if not ops:
            unread.setdefault(owners.get(name, ""), []).append(name)
    cases = [*_cut_off(structure, backward, cut_off, owners), *_unread(structure, unread)]
    return report("no_gradient", cases)


def _cut_off(
    structure: GraphIndex, backward: Backward, readers: dict[str, set[int]], owners: dict[str, str]
) -> Iterator[Case]:
    """Yield one case for each region of the graph that gradients do not enter."""
    ops = structure.document.ops
    reached = {node.op for node in backward.ops}
    region = set().union(*readers.values())
    for index in range(len(ops)):
        if index not in reached and not region.isdisjoint(structure.predecessors[index]):
            region.add(index)
    groups = list(connected(structure, region))
    group_of = {index: number for number, group in enumerate(groups) for index in group}
    members: dict[int, list[str]] = {}
    for name, indexes in readers.items():
        members.setdefault(group_of[min(indexes)], []).append(name)
    for number, names in members.items():
        inside = [ops[index] for index in groups[number]]
        barriers = [op for op in inside if op.name in ("detach", "data")]
        if barriers:
            place = barriers[-1]
            cause = f"it stops at {place.name} in {module_name(place.module)}"
        else:
            place = ops[max(index for name in names for index in readers[name])]
            cause = "no_grad, an op without a derivative or a step outside torch is in the way"
        text = f"No gradient reaches {some(names)}: {cause}. {_DDP}"
        yield Case(owners.get(names[0], ""), place.source, text, names)


def _unread(structure: GraphIndex, unread: dict[str, list[str]]) -> Iterator[Case]:
    for path, names in unread.items():
        sources = (structure.modules[above].source for above in reversed(structure.scope(path)))
        text = f"No gradient reaches {some(names)}, which no op uses. {_DDP}"
        yield Case(path, next(filter(None, sources), None), text, names)
