"""Decides which leaks could have cost the graph an edge."""

from collections.abc import Callable, Container, Iterable

from catalog.tracer.log import Call, Leak, Step, Value

# What a value depends on, as bits.
_INPUT, _PARAMETER, _LAYER_OUTPUT = 1, 2, 4
# Torch keeps these for validation, as in its distributions: they decide only whether to raise.
_CHECKS = ("_is_all_true", "_is_any_true")


def that_matter(
    leaks: list[Leak],
    steps: Iterable[Step],
    in_layer: Callable[[Call], bool],
    inputs: Container[Value],
    parameters: Container[Value],
) -> list[Leak]:
    """Drop the escapes of values that depend on no layer's output."""
    if not leaks:
        return []
    depends: dict[Step, int] = {}

    def bits(values: Iterable[Value], call: Call) -> int:
        found = 0
        for value in values:
            step = value.step
            if step is None:
                found |= _INPUT * (value in inputs) | _PARAMETER * (value in parameters)
            else:
                found |= depends.get(step, 0)
                if step.call is not call and in_layer(step.call):
                    found |= _LAYER_OUTPUT
        return found

    for step in steps:
        depends[step] = 0 if step.name in _CHECKS else bits(step.reads, step.call)

    def is_output(leak: Leak) -> bool:
        found = bits(leak.values, leak.call)
        if found & _LAYER_OUTPUT:
            return True
        # Inside a layer, what it computed from an input is as good as its output, and so is the
        # Python value that it returns in place of a tensor. A check on a mask is neither.
        computed = found == _INPUT | _PARAMETER
        return in_layer(leak.call) and (computed or not leak.call.returned)

    # A kernel's arguments are one event, which the write to its result already reports.
    written = {leak.call for leak in leaks if leak.kind == "untracked_write"}
    return [
        leak
        for leak in leaks
        if leak.kind in ("untracked_write", "unseen_call")
        or (is_output(leak) and not (leak.kind == "pointer" and leak.call in written))
    ]
