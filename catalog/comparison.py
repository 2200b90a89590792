"""`catalog.compare`: the first layer at which the values of two models part."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypedDict

import torch
from torch import Tensor, nn

from catalog.errors import InvalidInput
from catalog.graph.analysis.diff.module_match import ModuleMatch
from catalog.graph.analysis.items import input_items
from catalog.graph.answers import TensorItem
from catalog.graph.document import Call
from catalog.graph.formatting import module_name, shape_text
from catalog.graph.graph import Graph
from catalog.tracer._torch import no_modes
from catalog.tracer.api import trace
from catalog.tracer.checks.runner import in_eval_mode
from catalog.tracer.checks.sums import plain_values, weighted
from catalog.tracer.containers import replace_tensors

_BUCKETS = 509
# The relative gap that rounding explains in one layer, by the coarsest dtype of either model.
_ROUNDING = {"bfloat16": 3e-2, "float16": 4e-3, "float32": 2e-5, "float64": 1e-12}
# How much a layer may enlarge a gap that rounding opened before it.
_GROWTH = 4


class Difference(TypedDict):
    """Where two models part. `gap` is the distance between the results, as a share of their size.

    It is None where the shapes differ, or only one side has NaN or infinity.
    """

    layer: str
    # Its name in the second model.
    other_layer: str
    call: int
    source: str | None
    gap: float | None
    allowed: float
    message: str


class ComparedValues(TypedDict):
    """`compared` counts the calls that agreed, and `largest_gap` is the largest among them."""

    difference: Difference | None
    compared: int
    largest_gap: float
    inputs: list[TensorItem]


class _Sketch(NamedTuple):
    """A tensor's randomly weighted values, summed into buckets, which preserves distances."""

    shape: tuple[int, ...]
    buckets: Tensor
    non_finite: int


def compare(
    model_a: nn.Module,
    model_b: nn.Module,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    method: str = "forward",
) -> Difference | None:
    """Run both models in eval mode, and return where their values first part, or None.

    Layers are paired as `Graph.diff` pairs them. A gap that the dtypes explain is no difference.
    """
    dtypes = [float_dtype(model) for model in (model_a, model_b)]
    graphs = [
        sketched(model, args, kwargs, method, dtype if dtypes[0] != dtypes[1] else None)
        for model, dtype in zip((model_a, model_b), dtypes, strict=True)
    ]
    return compare_values(*graphs)["difference"]


def float_dtype(model: nn.Module) -> torch.dtype | None:
    if not isinstance(model, nn.Module):
        raise InvalidInput(f"compare takes two torch.nn.Modules, not a {type(model).__name__}.")
    return next((p.dtype for p in model.parameters() if p.is_floating_point()), None)


def sketched(
    model: nn.Module,
    args: Any,
    kwargs: Mapping[str, Any] | None,
    method: str,
    dtype: torch.dtype | None,
) -> Graph:
    """Trace a model, keeping a sketch of each tensor. Float inputs are first cast to `dtype`."""
    if any(parameter.is_meta for parameter in model.parameters()):
        raise InvalidInput("A model without weights has no values to compare. Build it on a CPU.")
    if dtype:
        args, kwargs = replace_tensors(
            (args, kwargs), lambda each: each.to(dtype) if each.is_floating_point() else each
        )
    with in_eval_mode(model):
        return trace(model, args, kwargs, backward=False, method=method, keep=_sketch)


def compare_values(a: Graph, b: Graph) -> ComparedValues:
    """Go through the paired calls of two sketched graphs in the order in which they ended."""
    match = ModuleMatch(a.structure, b.structure)
    dtypes = {
        g.structure.tensors[name].dtype for g in (a, b) for op in g.ops for name in op.outputs
    }
    rounding = max((_ROUNDING[name] for name in dtypes & _ROUNDING.keys()), default=0)
    compared, largest, difference = 0, 0.0, None
    for old, new in _paired_calls(a, b, match.pairs):
        gaps = list(_gaps(a, b, old.outputs, new.outputs))
        allowed = rounding + _GROWTH * largest
        if gaps and max(gaps) > allowed:
            difference = _difference(a, b, old, new, max(gaps), allowed, rounding)
            break
        compared, largest = compared + bool(gaps), max([largest, *gaps])
    if not compared and not difference:
        raise InvalidInput("The two models have no result in common that could be compared.")
    return {
        "difference": difference,
        "compared": compared,
        "largest_gap": largest,
        "inputs": input_items(a.document),
    }


def _sketch(tensor: Tensor) -> _Sketch | None:
    with no_modes():
        if (values := plain_values(tensor)) is None:
            return None
        # A mask's lowest number differs by dtype, and counts as the -inf that it stands for.
        is_masked = tensor.is_floating_point() and values <= torch.finfo(tensor.dtype).min / 2
        is_finite = values.isfinite() & ~torch.as_tensor(is_masked, device=values.device)
        terms = weighted(values.where(is_finite, 0)).flatten()
        rows = nn.functional.pad(terms, (0, -len(terms) % _BUCKETS)).view(-1, _BUCKETS)
        buckets = rows.sum(0, dtype=torch.float64).cpu()
        return _Sketch(tuple(values.shape), buckets, int((~is_finite).sum()))


def _paired_calls(a: Graph, b: Graph, pairs: dict[str, str]) -> Iterator[tuple[Call, Call]]:
    theirs = {(call.module, call.number): call for call in b.document.calls or ()}
    calls = a.document.calls or []
    running: list[int] = []
    for at, call in enumerate([*calls, Call("")]):
        while running and running[-1] != call.parent:
            old = calls[running.pop()]
            new = theirs.get((pairs.get(old.module, ""), old.number))
            is_paired = new is not None and old.module in pairs
            # Where one model calls a layer more often, its calls do not line up.
            if new and is_paired and _calls(a, old) == _calls(b, new):
                yield old, new
        running.append(at)
    outputs = ({o.name: o.tensor for o in g.document.named_outputs or ()} for g in (a, b))
    if not any(call.module == "" for call in calls) or pairs.get("") != "":
        yield Call("", outputs=next(outputs)), Call("", outputs=next(outputs))


def _calls(graph: Graph, call: Call) -> int:
    return graph.structure.modules[call.module].calls


def _gaps(a: Graph, b: Graph, ours: dict[str, str], theirs: dict[str, str]) -> Iterator[float]:
    """Compare tensors by their places, or the first of each where no place is shared."""
    names = [(ours[key], theirs[key]) for key in ours if key in theirs]
    for old_name, new_name in names or list(zip(ours.values(), theirs.values(), strict=False))[:1]:
        old, new = a.kept.get(old_name), b.kept.get(new_name)
        tensor = a.structure.tensors[old_name]
        if old is None or new is None:
            continue
        if old.shape != new.shape:
            # The same values in another layout cannot be lined up, and later layers will tell.
            if math.prod(old.shape) != math.prod(new.shape) and not tensor.dynamic_dims:
                yield math.inf
        elif old.non_finite != new.non_finite:
            yield math.inf
        elif "int" not in tensor.dtype or len(ours) == 1:  # Rounding reorders a router's choices.
            size = max(float(old.buckets.norm()), float(new.buckets.norm())) or 1
            yield float((old.buckets - new.buckets).norm()) / size


def _difference(
    a: Graph, b: Graph, old: Call, new: Call, gap: float, allowed: float, rounding: float
) -> Difference:
    module, other = a.structure.modules[old.module], b.structure.modules[new.module]
    place = f"{module_name(old.module)} ({module.type})"
    if module.calls > 1:
        place += f", call {old.number}"
    shapes = [
        ", ".join(shape_text(graph.structure.tensors[name].shape) for name in call.outputs.values())
        for graph, call in ((a, old), (b, new))
    ]
    if math.isfinite(gap):
        what = f"by {gap:.2g} of the result's size, where rounding explains {allowed:.2g}"
    elif shapes[0] != shapes[1]:
        what = f"in shape: {shapes[0]} against {shapes[1]}"
    else:
        what = "in where they have NaN or infinity"
    if max(_gaps(a, b, old.inputs, new.inputs), default=0) > allowed:
        cause = "Its input differs already, so look at the ops just before it."
    elif (
        module.owns
        and other.owns
        and max(_gaps(a, b, module.owns, other.owns), default=0) > rounding
    ):
        cause = "Its input agrees, and its weights differ."
    else:
        cause = "Its input agrees, so the cause is in this module."
    sources = (op.source for op in a.ops if (op.module, op.call) == (old.module, old.number))
    return {
        "layer": old.module,
        "other_layer": new.module,
        "call": old.number,
        "source": next(sources, module.source),
        "gap": gap if math.isfinite(gap) else None,
        "allowed": allowed,
        "message": f"The models part at {place}, {what}. {cause}",
    }
