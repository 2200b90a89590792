"""Decides which candidates could have cost the graph an edge."""

from collections.abc import Iterator

from catalog.graph import document as doc
from catalog.tracer.assemble.calls import CallTree
from catalog.tracer.assemble.lineage import INPUT, LAYER_OUTPUT, PARAMETER, Lineage
from catalog.tracer.assemble.modules import ModuleTree
from catalog.tracer.assemble.tensors import TensorTable
from catalog.tracer.records import BlindSpotCandidate, OpRecord
from catalog.tracer.session import Session


def blind_spots(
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


def unseen_modules(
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


def reads_from_other_threads(ops: list[OpRecord], tensors: TensorTable) -> list[BlindSpotCandidate]:
    """Report tensors that no op made, for a run in which an unfollowed thread took part."""
    unattributed = tensors.with_role("constant") - tensors.attributes
    detail = "reads the work of a thread that was started before the trace"
    return [
        BlindSpotCandidate("unseen_call", op.call, op.source, detail)
        for op in ops
        if not unattributed.isdisjoint(op.reads)
    ]


def in_order(spots: list[doc.BlindSpot]) -> list[doc.BlindSpot]:
    """Sort blind spots, and keep one of those that a loop repeated."""
    distinct = {(spot.module, spot.source or "", spot.kind, spot.detail): spot for spot in spots}
    return [distinct[key] for key in sorted(distinct)]
