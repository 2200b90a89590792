"""Names the values of a run as the document's tensors, and decides which are its outputs."""

from collections import Counter
from collections.abc import Iterable

from catalog.graph import document as doc
from catalog.tracer._torch import DisableTorchFunction
from catalog.tracer.assemble.modules import (
    ModuleTree,
    checksum,
    dtype_name,
    stored_dtype,
    unpacked_shape,
)
from catalog.tracer.records import OpRecord, OutputRecord, Value
from catalog.tracer.session import Session


class TensorTable:
    def __init__(self, session: Session, tree: ModuleTree, ops: list[OpRecord]) -> None:
        """List the weights and the inputs. Other values are added as they are first named."""
        self.by_value: dict[Value, doc.Tensor] = {}
        self._knows_inputs = session.inputs is not None
        self._taken = {weight.name for weight in tree.weights.values()}
        self._next_number = 0
        values = session.state.values
        # Tensors that modules hold as plain attributes are constants, and never inputs.
        needs_attributes = not self._knows_inputs or session.state.ran_elsewhere
        self.attributes = {
            entry[1]
            for held in (session.before.values() if needs_attributes else ())
            for attribute in held.attributes.values()
            if (entry := values.external.get(id(attribute)))
        }
        has_unsaved = not all(weight.is_saved for weight in tree.weights.values())
        read = set().union(*(op.reads for op in ops)) if has_unsaved else set()
        for name, tensor, is_parameter, is_saved in tree.weights.values():
            value = values.initial(tensor)
            if value in self.by_value:  # Two weights over the same memory.
                value = values.register_external(tensor)
            # One that was made during the run is a weight all the same.
            was_made, value.op = value.op is not None, None
            dtype = stored_dtype(tensor) if is_parameter else dtype_name(value.dtype)
            described = self.by_value[value] = doc.Tensor(
                name,
                list(unpacked_shape(tensor) or value.shape),
                dtype,
                "parameter" if is_parameter else "buffer",
                trainable=is_parameter and tensor.requires_grad,
            )
            # One that nothing reads may be uninitialised memory.
            if not is_saved and value in read and not (was_made or value.storage.version):
                described.checksum = checksum(tensor)
        for value, label in (session.inputs or {}).items():
            if value not in self.by_value:
                self.add(value, "input").label = label

    def add(self, value: Value, role: doc.Role | None = None) -> doc.Tensor:
        while (name := f"t{self._next_number}") in self._taken:
            self._next_number += 1
        self._next_number += 1
        if role is None:
            is_input = not self._knows_inputs and value not in self.attributes
            role = "activation" if value.op else "input" if is_input else "constant"
        tensor = self.by_value[value] = doc.Tensor(
            name, [*value.shape], dtype_name(value.dtype), role
        )
        return tensor

    def get(self, value: Value) -> doc.Tensor:
        return self.by_value.get(value) or self.add(value)

    def names(self, values: Iterable[Value]) -> list[str]:
        tensors = self.by_value
        return [(tensors.get(value) or self.add(value)).name for value in values]

    def sorted_names(self, values: set[Value]) -> list[str]:
        if not self.by_value.keys() >= values:
            self.names(sorted(values - self.by_value.keys(), key=lambda value: value.serial))
        return sorted(self.names(values), key=lambda name: (len(name), name))

    def with_role(self, role: doc.Role) -> set[Value]:
        return {value for value, tensor in self.by_value.items() if tensor.role == role}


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
