"""Modules that never ran."""

from collections.abc import Iterator

from catalog.graph.analysis.findings.cases import Case
from catalog.graph.analysis.findings.run import Run
from catalog.graph.document import Module

# Without weights, these compute nothing that a model's result could be missing.
_PLACEHOLDERS = {"Identity", "Sequential"}
_FOR_TRAINING = {"_Loss", "Metric", "MetricCollection"}
# A quantized layer hands the contents of such a child to its kernel, and never calls it.
_PACKED_WEIGHTS = {"LinearPackedParams", "EmbeddingPackedParams", "PackedParameter"}


def never_ran(run: Run) -> Iterator[Case]:
    modules, idle = run.document.modules, run.idle
    parent_of = run.index.parent
    parents = {parent_of(module.path) for module in modules[1:]}
    rates = _rates_passed(run) if run.document.mode == "train" else None
    excused: set[str] = set()
    matters: set[str] = set()
    for module in modules[1:]:
        path = module.path
        if path not in idle:
            continue
        if parent_of(path) in excused or _is_excused(run, module, path in parents, rates):
            excused.add(path)
        elif module.owns or path not in parents:
            matters.update(run.index.scope(path))
    for module in modules:
        if module.path in matters and module.path in idle and parent_of(module.path) not in idle:
            text = f"{module.path} ({module.type}) never ran."
            text += run.lost_gradients(module.trainable_params)
            # The forward that should have called it.
            above = (run.index.modules[path] for path in run.index.scope(module.path)[-2::-1])
            source = next((m.source for m in above if m.calls and m.source), module.source)
            yield Case(module.path, source, text, [module.path])


def _is_excused(
    run: Run, module: Module, has_children: bool, rates: set[tuple[str, float]] | None
) -> bool:
    """`rates` is None in eval mode, where no dropout is missed."""
    if module.inlined or module.type in _PACKED_WEIGHTS:
        return True
    # PEFT freezes the original of a module that it trains a copy of.
    if run.index.own_name(module.path) == "original_module" and not module.trainable_params:
        return True
    if module.params:
        return False
    classes = {module.type, *module.bases}
    if any("Drop" in name or name == "StochasticDepth" for name in classes):
        rate = module.settings.get("p")
        if rates is None or "_DropoutNd" not in classes or not isinstance(rate, float) or not rate:
            return True
        # Fused attention takes a dropout's rate in place of calling it.
        return (run.index.parent(module.path), rate) in rates
    # A module without a forward, and so without a source, is not meant to be called.
    is_placeholder = module.source is None or not classes.isdisjoint(_PLACEHOLDERS)
    return (is_placeholder and not has_children) or not classes.isdisjoint(_FOR_TRAINING)


def _rates_passed(run: Run) -> set[tuple[str, float]]:
    """Return each module with the floats that its own ops were given."""
    return {
        (op.module, value)
        for op in run.document.ops
        for value in op.arguments.values()
        if isinstance(value, float)
    }
