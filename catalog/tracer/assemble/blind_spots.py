"""Decides which candidates could have cost the graph an edge."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from torch import Tensor, nn

from catalog.graph import document as doc
from catalog.tracer._torch import parameters_of
from catalog.tracer.assemble.calls import CallTree
from catalog.tracer.assemble.modules import ModuleTree
from catalog.tracer.assemble.tensors import TensorTable
from catalog.tracer.ops.aten import CHECKS
from catalog.tracer.records import BlindSpotCandidate, CallRecord, OpRecord, Value
from catalog.tracer.session import Session

# Bits of an int, which are quicker than a Flag.
INPUT, PARAMETER, LAYER_OUTPUT = 1, 2, 4
_BY_ROLE = {"input": INPUT, "parameter": PARAMETER}


class Lineage:
    """Whether a value depends on an input, on a parameter, or on a layer's output."""

    def __init__(self, ops: list[OpRecord], call_tree: CallTree, tensors: TensorTable) -> None:
        self._call_tree = call_tree
        self._tensors = tensors.by_value
        # Ops are followed in order, and only as far as is asked: most escapes come early.
        self._pending = iter(ops)
        self._by_op: dict[OpRecord, int] = {}

    def of(self, values: Collection[Value], reader: CallRecord) -> int:
        """Return what `values` depend on. A layer's own work is no output to that layer."""
        for value in values:
            while value.op and value.op not in self._by_op and (op := next(self._pending, None)):
                self._by_op[op] = 0 if op.name in CHECKS else self._combine(op.reads, op.call)
        return self._combine(values, reader)

    def _combine(self, values: Iterable[Value], reader: CallRecord) -> int:
        found = 0
        for value in values:
            op = value.op
            if op is not None:
                found |= self._by_op.get(op, 0)
                if op.call is not reader and self._call_tree.in_layer(op.call):
                    found |= LAYER_OUTPUT
            elif tensor := self._tensors.get(value):
                found |= _BY_ROLE.get(tensor.role, 0)
        return found


def find_blind_spots(
    session: Session,
    ops: list[OpRecord],
    tree: ModuleTree,
    call_tree: CallTree,
    tensors: TensorTable,
) -> tuple[list[doc.BlindSpot], list[doc.Unregistered]]:
    """Return the run's blind spots, sorted and distinct, and its unregistered modules."""
    lineage = Lineage(ops, call_tree, tensors)
    copies, unregistered = _sort_unwatched(session, tree, call_tree, lineage)
    candidates = session.state.candidates + copies
    if session.state.ran_elsewhere:
        candidates += _reads_from_other_threads(ops, tensors)
    spots = [
        *_unseen_modules(session, tree, call_tree),
        *_that_matter(candidates, ops, call_tree, lineage),
    ]
    distinct = {(spot.module, spot.source or "", spot.kind, spot.detail): spot for spot in spots}
    return [distinct[key] for key in sorted(distinct)], unregistered


def _that_matter(
    candidates: list[BlindSpotCandidate],
    ops: list[OpRecord],
    call_tree: CallTree,
    lineage: Lineage,
) -> Iterator[doc.BlindSpot]:
    """Drop the escapes of values that depend on no layer's output."""
    # A kernel's arguments are one event, which the write to its result already reports.
    written = {found.call for found in candidates if found.kind == "untracked_write"}
    measured = {(found.call, found.measured) for found in candidates if found.measured}
    # A layer that also reads the tensor whose size it takes has that edge in any case.
    also_read = {
        (op.call, value) for op in (ops if measured else ()) for value in op.reads
    } & measured

    def is_layer_output(found: BlindSpotCandidate) -> bool:
        depends_on = lineage.of(found.values, found.call)
        if depends_on & LAYER_OUTPUT:
            return True
        # Inside a layer, what it computed from an input is as good as its output, and so is the
        # Python value that it returns in place of a tensor. A check on a mask is neither.
        is_computed = depends_on == INPUT | PARAMETER
        return call_tree.in_layer(found.call) and (is_computed or not found.call.returned)

    for found in candidates:
        kind, call = found.kind, found.call
        path = call_tree.places[call].module.path
        if kind == "untracked_write" or kind == "unseen_call":
            yield doc.BlindSpot(kind, path, found.source, found.detail)
        elif (kind == "pointer" and call in written) or (
            (call, found.measured) in also_read and call_tree.in_layer(call) and call.returned
        ):
            continue
        elif is_layer_output(found):
            yield doc.BlindSpot("escape", path, found.source, found.detail)


def _unseen_modules(
    session: Session, tree: ModuleTree, call_tree: CallTree
) -> Iterator[doc.BlindSpot]:
    for key, module in tree.entries.items():
        if key not in session.state.modules and not module.inlined:
            detail = "joined the model without being registered"
            yield doc.BlindSpot("unseen_call", module.path, None, detail)
    for call in call_tree.nameless:
        detail = f"ran a {type(call.module).__name__} that is no longer a part of the model"
        yield doc.BlindSpot("unseen_call", call_tree.places[call].module.path, None, detail)
    for module in tree.flattened:
        if module.calls:
            detail = "is a flat exported program; torch.export.unflatten gives it its layers back"
            yield doc.BlindSpot("unseen_call", module.path, None, detail)


def _reads_from_other_threads(
    ops: list[OpRecord], tensors: TensorTable
) -> list[BlindSpotCandidate]:
    """Report tensors that no op made, for a run in which an unfollowed thread took part."""
    unattributed = tensors.with_role("constant") - tensors.attributes
    detail = "reads the work of a thread that was started before the trace"
    return [
        BlindSpotCandidate("unseen_call", op.call, op.source, detail)
        for op in ops
        if not unattributed.isdisjoint(op.reads)
    ]


def _sort_unwatched(
    session: Session, tree: ModuleTree, call_tree: CallTree, lineage: Lineage
) -> tuple[list[BlindSpotCandidate], list[doc.Unregistered]]:
    """Return a blind spot for each module in which a copy ran, and the unregistered modules."""
    state = session.state
    unwatched = [found for key, found in state.unwatched.items() if key not in tree.entries]
    if not unwatched:
        return [], []
    idle = {
        _signature(module, parameters_of(module).values())
        for key, module in state.modules.items()
        if key in tree.entries and not tree.entries[key].calls
    }
    nothing_ran = not any(module.calls for module in tree.entries.values() if module.path)
    copies: dict[str, BlindSpotCandidate] = {}
    unregistered = []
    for module, call, source, weights in unwatched:
        tensors = [tensor for tensor, _ in weights]
        is_derived = lineage.of([value for _, value in weights], call) & PARAMETER
        # A copy that was made before the trace can be known only by its likeness to an idle module.
        is_alike = _signature(module, tensors) in idle and (weights or nothing_ran)
        # A `record` block may run any other model, such as a teacher.
        is_in_model = session.inputs is not None or call is not state.outermost
        if is_derived or (is_alike and (is_in_model or nothing_ran)):
            detail = "runs a copy of the model's modules, whose work shows as plain ops"
            path = call_tree.places[call].module.path
            copies.setdefault(path, BlindSpotCandidate("unseen_call", call, source, detail))
        if weights and is_in_model and not is_derived:
            unregistered.append(
                doc.Unregistered(
                    type(module).__name__,
                    call_tree.places[call].module.path,
                    source,
                    sum(tensor.numel() for tensor in tensors),
                    sum(tensor.numel() for tensor in tensors if tensor.requires_grad),
                )
            )
    return list(copies.values()), unregistered


def _signature(module: nn.Module, weights: Iterable[Tensor | None]) -> tuple[Any, ...]:
    return type(module), *(tuple(weight.shape) for weight in weights if weight is not None)
