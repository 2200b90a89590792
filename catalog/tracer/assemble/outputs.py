"""Decides what the outputs of a `record` block are, since it returns nothing, and names outputs."""

from collections import Counter

from catalog.tracer._torch import DisableTorchFunction
from catalog.tracer.records import OutputRecord, Value
from catalog.tracer.session import Session


def recorded_outputs(session: Session) -> list[OutputRecord]:
    """Return what the model returned, each loss, and the block's own results.

    Those are its last value, and any that it still holds and that no op went on to use.
    """
    state, ops = session.state, session.recorder.ops
    returned = [
        output
        for call, outputs in state.returned.items()
        if call.module is session.model
        for output in outputs
    ]
    made = {
        value: OutputRecord("", value, [value], None)
        for op in ops
        if op.call is state.outermost
        for value in op.outputs
    }
    made.update({output.value: output for outputs in state.returned.values() for output in outputs})
    used = {value for op in ops if op.outputs for value in op.reads}
    with DisableTorchFunction():
        held = {
            value: state.output_of("result", tensor)
            for tensor, value in state.values.alive()
            if value in made and value not in used
        }
    nodes = state.autograd.nodes if state.autograd else {}
    in_order = sorted(made, key=lambda value: value.serial)
    results = [held[value] for value in in_order if value in held]
    if not state.losses:
        for value in ([v for v in in_order if v in nodes] or in_order)[-1:]:
            results.append(OutputRecord("result", value, made[value].sources, nodes.get(value)))
    return returned + state.losses + results


def named_outputs(outputs: list[OutputRecord], is_recorded: bool) -> dict[str, OutputRecord]:
    """Give each output a name of its own. Where several had the same one, `#k` follows."""
    if is_recorded:  # A loss or a result may also be what the model returned.
        first: dict[Value, OutputRecord] = {}
        for output in outputs:
            first.setdefault(output.value, output)
        outputs = list(first.values())
    totals = Counter(output.name or "0" for output in outputs)
    seen: Counter[str] = Counter()
    named = {}
    for output in outputs:
        name = output.name or "0"
        named[f"{name}#{seen[name]}" if totals[name] > 1 else name] = output
        seen[name] += 1
    return named
