"""Sorts the modules that ran and are no part of the model into copies and unregistered ones."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from catalog.graph import document as doc
from catalog.tracer._torch import parameters_of
from catalog.tracer.assemble.calls import CallTree
from catalog.tracer.assemble.lineage import PARAMETER, Lineage
from catalog.tracer.assemble.modules import ModuleTree
from catalog.tracer.records import BlindSpotCandidate
from catalog.tracer.session import Session


def sort_unwatched(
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
        is_derived = lineage.of((value for _, value in weights), call) & PARAMETER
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
