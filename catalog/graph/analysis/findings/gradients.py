"""Trainable parameters that get no gradient."""

from collections.abc import Iterator

from catalog.graph.analysis.findings.cases import Case, connected
from catalog.graph.analysis.findings.run import Run
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.formatting import module_name, some

_DDP = "DistributedDataParallel fails on this unless find_unused_parameters is set."


def skipped(run: Run) -> str | None:
    return run.why_no_gradients and f"Gradients were not checked: {run.why_no_gradients}"


def caveat(run: Run) -> str | None:
    backward = run.document.backward
    if not backward or not backward.hidden:
        return None
    return (
        f"Whether {some(backward.hidden)} get a gradient is up to the backward method of a custom "
        "autograd function, or to FSDP, and neither is traced."
    )


def no_gradient(run: Run) -> Iterator[Case]:
    """Leave out the parameters that an idle module or a dead branch already accounts for."""
    index = run.index
    owners: dict[str, str] = {}
    for module in run.document.modules:
        for name in module.owns.values():
            if name not in owners or owners[name] in run.idle:
                owners[name] = module.path
    readers: dict[str, list[int]] = {
        name: [] for name in index.backward().unreached if owners.get(name) not in run.idle
    }
    for at, op in enumerate(run.document.ops):
        for name in readers.keys() & op.used:
            readers[name].append(at)
    cut_off = {name: alive for name, ops in readers.items() if (alive := set(ops) - run.dead)}
    yield from _cut_off(index, cut_off, owners)
    unread: dict[str, list[str]] = {}
    for name, ops in readers.items():
        if not ops:
            unread.setdefault(owners.get(name, ""), []).append(name)
    for path, names in unread.items():
        sources = (index.modules[above].source for above in reversed(index.scope(path)))
        text = f"No gradient reaches {some(names)}, which no op uses. {_DDP}"
        yield Case(path, next(filter(None, sources), None), text, names)


def _cut_off(
    index: GraphIndex, readers: dict[str, set[int]], owners: dict[str, str]
) -> Iterator[Case]:
    """Yield one case for each region of the graph that gradients do not enter."""
    ops, backward = index.document.ops, index.backward()
    reached = {node.op for node in backward.ops}
    region = set().union(*readers.values())
    for at in range(len(ops)):
        if at not in reached and not region.isdisjoint(index.predecessors[at]):
            region.add(at)
    groups = list(connected(index, region))
    group_of = {at: number for number, group in enumerate(groups) for at in group}
    members: dict[int, list[str]] = {}
    for name, positions in readers.items():
        members.setdefault(group_of[min(positions)], []).append(name)
    for number, names in members.items():
        group = groups[number]
        place = ops[max(at for name in names for at in readers[name])]
        barriers = [ops[at] for at in group if ops[at].name in ("detach", "data")]
        if (
            backward.loss
            and reached
            and all(reached.isdisjoint(index.successors[at]) for at in group)
        ):
            cause = f"the output {backward.loss} does not depend on them"
        elif barriers:
            place = barriers[-1]
            cause = f"it stops at {place.name} in {module_name(place.module)}"
        elif place.grad_enabled is False:
            cause = f"gradients are switched off in {module_name(place.module)}"
        else:
            cause = "no_grad, an op without a derivative or a step outside torch is in the way"
        text = f"No gradient reaches {some(names)}: {cause}. {_DDP}"
        yield Case(owners.get(names[0], ""), place.source, text, names)
