"""What takes no part in a run: idle modules, unused results, and weights without a gradient."""

import math
from collections.abc import Iterator

from catalog.graph.analysis.findings.cases import Case, UniqueNames
from catalog.graph.analysis.findings.liveness import Liveness, connected
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Severity
from catalog.graph.document import Module
from catalog.graph.formatting import module_name, some

# Without weights, these compute nothing that a model's result could be missing.
_PLACEHOLDERS = {"Identity", "Sequential"}
_ZOOS = ("torchvision/", "timm/", "transformers/", "diffusers/")
_FOR_TRAINING = {"_Loss", "Metric", "MetricCollection"}
# A quantized layer hands the contents of such a child to its kernel, and never calls it.
_PACKED_WEIGHTS = {"LinearPackedParams", "EmbeddingPackedParams", "PackedParameter"}


def never_ran(liveness: Liveness) -> Iterator[Case]:
    modules, idle = liveness.document.modules, liveness.idle
    parent_of = liveness.index.parent
    parents = {parent_of(module.path) for module in modules[1:]}
    rates = _rates_passed(liveness) if liveness.document.mode == "train" else None
    excused: set[str] = set()
    matters: set[str] = set()
    for module in modules[1:]:
        path = module.path
        if path not in idle:
            continue
        if parent_of(path) in excused or _is_excused(liveness, module, path in parents, rates):
            excused.add(path)
        elif module.owns or path not in parents:
            matters.update(liveness.index.scope(path))
    for module in modules:
        if module.path in matters and module.path in idle and parent_of(module.path) not in idle:
            text = f"{module.path} ({module.type}) never ran."
            text += liveness.lost_gradients(module.trainable_params)
            # The forward that should have called it.
            above = (
                liveness.index.modules[path] for path in liveness.index.scope(module.path)[-2::-1]
            )
            source = next((m.source for m in above if m.calls and m.source), module.source)
            # An auxiliary head runs only in training, and a zoo's model has parts for other inputs.
            is_spare = "aux" in module.path.lower() or (source or "").startswith(_ZOOS)
            is_spare &= liveness.document.mode == "eval"
            severity: Severity = "error" if module.trainable_params and not is_spare else "note"
            yield Case(module.path, source, text, [module.path], severity)


def _is_excused(
    liveness: Liveness, module: Module, has_children: bool, rates: set[tuple[str, float]] | None
) -> bool:
    """`rates` is None in eval mode, where no dropout is missed."""
    if module.inlined or module.type in _PACKED_WEIGHTS:
        return True
    # PEFT freezes the original of a module that it trains a copy of.
    if liveness.index.own_name(module.path) == "original_module" and not module.trainable_params:
        return True
    if module.params:
        return False
    classes = {module.type, *module.bases}
    if any("Drop" in name or name == "StochasticDepth" for name in classes):
        rate = module.settings.get("p")
        if rates is None or "_DropoutNd" not in classes or not isinstance(rate, float) or not rate:
            return True
        # Fused attention takes a dropout's rate in place of calling it.
        return (liveness.index.parent(module.path), rate) in rates
    # A module without a forward, and so without a source, is not meant to be called.
    is_placeholder = module.source is None or not classes.isdisjoint(_PLACEHOLDERS)
    return (is_placeholder and not has_children) or not classes.isdisjoint(_FOR_TRAINING)


def _rates_passed(liveness: Liveness) -> set[tuple[str, float]]:
    """Return each module with the floats that its own ops were given."""
    return {
        (op.module, value)
        for op in liveness.document.ops
        for value in op.arguments.values()
        if isinstance(value, float)
    }


_DDP = "DistributedDataParallel fails on this unless find_unused_parameters is set."


def no_gradient(liveness: Liveness) -> Iterator[Case]:
    """Leave out the parameters that an idle module or a dead branch already accounts for."""
    index = liveness.index
    owners: dict[str, str] = {}
    for module in liveness.document.modules:
        for name in module.owns.values():
            if name not in owners or owners[name] in liveness.idle:
                owners[name] = module.path
    readers: dict[str, list[int]] = {
        name: [] for name in index.backward().unreached if owners.get(name) not in liveness.idle
    }
    for at, op in enumerate(liveness.document.ops):
        for name in readers.keys() & op.used:
            readers[name].append(at)
    cut_off = {name: alive for name, ops in readers.items() if (alive := set(ops) - liveness.dead)}
    yield from _cut_off(index, cut_off, owners)
    unread: dict[str, list[str]] = {}
    for name, ops in readers.items():
        if not ops:
            unread.setdefault(owners.get(name, ""), []).append(name)
    for path, names in unread.items():
        sources = (index.modules[above].source for above in reversed(index.scope(path)))
        text = f"No gradient reaches {some(names)}, which no op uses. {_DDP}"
        yield Case(path, next(filter(None, sources), None), text, names, _in_training(index))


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
        yield Case(owners.get(names[0], ""), place.source, text, names, _in_training(index))


def unused_results(liveness: Liveness) -> Iterator[Case]:
    index, document = liveness.index, liveness.document
    alive = {
        path
        for at, op in enumerate(document.ops)
        if op.outputs and at not in liveness.dead
        for path in index.scopes[at]
    }
    unreached = set(document.backward.unreached if document.backward else ())
    unique = UniqueNames()
    for group in connected(index, liveness.dead):
        # Name each op by the outermost module that is dead as a whole.
        wholes = [next((p for p in index.scopes[at][1:] if p not in alive), None) for at in group]
        names = list(dict.fromkeys(filter(None, wholes)))
        last = document.ops[group[-1]]
        module, subject = (names[0], some(names)) if names else (last.module, "")
        if not names:
            names = [unique(f"{module_name(last.module)}/{last.name}")]
            subject = f"{last.name} in {module_name(last.module)}"
        weights = unreached.intersection(name for at in group for name in document.ops[at].used)
        lost = sum(math.prod(filter(None, index.tensors[name].shape)) for name in weights)
        text = f"The result of {subject} reaches no output.{liveness.lost_gradients(lost)}"
        yield Case(module, last.source, text, names, _in_training(index), group[-1])


def _in_training(index: GraphIndex) -> Severity:
    """In eval mode a sound model may drop what its training uses, as a VAE does its variance."""
    return "error" if index.document.mode == "train" else "note"
