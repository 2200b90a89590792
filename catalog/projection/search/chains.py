"""Finds chains such as `Conv2d -> BatchNorm2d -> ReLU` or `matmul -> softmax` in one graph.

A chain follows calls, never layer edges. ResNet calls one `relu` twice, so its edges hold
`bn2 -> relu -> conv2`, which no value ever travels.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from catalog.errors import InvalidInput
from catalog.graph.analysis.flow import Flow, carry
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Module
from catalog.protocol.search import Place

ANY_OP = "*"
_LONGEST_CHAIN = 16
_MOST_LINKS = 5000

# Attention is written both with its scores scaled and with its queries scaled.
_ATTENTION = [("matmul", "softmax", "matmul"), ("matmul", "mul", "softmax", "matmul")]
_MULTIHEAD = [*_ATTENTION, ("scaled_dot_product_attention",), ("linear",)]
_GATES = [("linear", "add", "sigmoid", "mul"), ("linear", "add", "tanh", "mul")]
_FUSED: dict[str, Sequence[Sequence[str]]] = {
    **dict.fromkeys(("scaled_dot_product_attention", "flex_attention"), _ATTENTION),
    **dict.fromkeys(("multi_head_attention_forward", "native_multi_head_attention"), _MULTIHEAD),
    "transformer_encoder_layer_fwd": [*_MULTIHEAD, ("linear", "add", "layer_norm")],
    **dict.fromkeys(("lstm", "gru", "lstm_cell", "gru_cell"), _GATES),
    **dict.fromkeys(("rnn_tanh", "rnn_tanh_cell"), (("linear", "add", "tanh"),)),
    **dict.fromkeys(("rnn_relu", "rnn_relu_cell"), (("linear", "add", "relu"),)),
    "cross_entropy": [("log_softmax", "nll_loss"), ("softmax", "log")],
    "log_softmax": [("softmax", "log")],
    "binary_cross_entropy_with_logits": [("sigmoid", "binary_cross_entropy")],
    "glu": [("sigmoid", "mul")],
}


class _Step(NamedTuple):
    """One op, or one call of a module, known by its first op."""

    first: int
    module: str | None = None


def parse_chain(text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in re.split("->|→", text))
    if not 2 <= len(names) <= _LONGEST_CHAIN or not all(names) or set(names) == {ANY_OP}:
        raise InvalidInput(
            f"{text[:200]!r} is not a chain. Join 2 to {_LONGEST_CHAIN} layer types or op names "
            f"with '->', as in 'Conv2d -> ReLU' or 'matmul -> {ANY_OP} -> softmax'."
        )
    return names


def op_names(name: str) -> set[str]:
    """Return the names that find an op: `add` finds `add_` too, and `softmax` finds `_softmax`."""
    return {name, name.removesuffix("_"), name.strip("_")} - {""}


def inner_chains(name: str) -> Sequence[Sequence[str]]:
    """Return the chains of ops that a fused op stands for. Any other op has none."""
    return _FUSED.get(name.strip("_"), ())


def aten_name(name: str) -> str:
    """Return the name under which `aten::addmm`, `aten.addmm.default` or `addmm` is listed."""
    name = name.removeprefix("torch.ops.").replace("::", ".")
    return name.split(".")[1] if name.startswith("aten.") else name


def class_names(module: Module) -> set[str]:
    return {module.type, *module.bases}


def link(source: str, target: str) -> str:
    return f"{source} -> {target}"


def summarize_links(
    flow: Flow, edges: Iterable[tuple[str, str]]
) -> tuple[list[str] | None, list[str]]:
    """Return each pair of names that a chain can have here, and the names that it leaves out.

    Those are the containers' classes. The pairs are None if there are too many to be of use.
    """
    index, modules = flow.structure, flow.structure.modules
    classes = {path: frozenset(class_names(module)) for path, module in modules.items()}
    kinds = [
        (op.name, classes[op.module] if modules[op.module].is_layer else frozenset())
        for op in index.document.ops
    ]
    fed = {(kinds[s], kinds[t]) for t, sources in enumerate(flow.op_sources) for s in sources}
    pairs = {(a[1] | op_names(a[0]), b[1] | op_names(b[0])) for a, b in fed}
    pairs |= {(classes[source], classes[target]) for source, target in edges}
    fused = (chain for name, _ in set(kinds) for chain in inner_chains(name))
    pairs |= {(frozenset({a}), frozenset({b})) for chain in fused for a, b in pairwise(chain)}
    holders = {path for scope in set(index.scopes) for path in scope[:-1]}
    holders |= {path for path, module in modules.items() if not module.is_layer}
    containers = sorted({name for path in holders for name in classes[path]})
    if sum(len(a) * len(b) for a, b in pairs) > _MOST_LINKS:
        return None, containers
    return sorted({link(*names) for pair in pairs for names in product(*pair)}), containers


def find_chain(index: GraphIndex, names: Sequence[str]) -> list[Place]:
    """Return one place for each op or call at which the chain starts, in execution order."""
    flow = Flow.forward(index)
    steps = [flow.on_nodes(_steps(index, name)) for name in names]
    # Working back from the end: for each step that can finish the chain, the rest of it.
    tails: dict[_Step, tuple[_Step, ...]] = {step: (step,) for step in steps[-1] if step}
    for here, after in reversed(list(pairwise(steps))):
        following = _following(flow, here, after, tails)
        tails = {step: (step, *tails[following[step]]) for step in following}
    ops = index.document.ops
    holders = {name for name in {op.name for op in ops} if _holds_chain(name, names)}
    tails |= {_Step(at): (_Step(at),) for at, op in enumerate(ops) if op.name in holders}
    return [
        Place(
            path=ops[start.first].module if start.module is None else start.module,
            op=start.first,
            steps=[
                f"{ops[step.first].name} #{step.first}" if step.module is None else step.module
                for step in tails[start]
            ],
        )
        for start in sorted(tails, key=lambda step: step.first)
    ]


def _holds_chain(op: str, names: Sequence[str]) -> bool:
    return any(
        all(name in (ANY_OP, part) for name, part in zip(names, chain[start:], strict=False))
        for chain in inner_chains(op)
        for start in range(len(chain) - len(names) + 1)
    )


def _steps(index: GraphIndex, name: str) -> list[_Step | None]:
    """For each op, the step of that name that it belongs to, if any."""
    document = index.document
    chosen = {module.path for module in document.modules if name in class_names(module)}
    if not chosen:
        return [
            _Step(at) if name == ANY_OP or name in op_names(op.name) else None
            for at, op in enumerate(document.ops)
        ]
    steps: list[_Step | None] = []
    seen: dict[tuple[str, int], _Step] = {}
    calls = {(call.module, call.number): call for call in document.calls or ()}
    for at, (op, scope) in enumerate(zip(document.ops, index.scopes, strict=True)):
        path = next((path for path in reversed(scope) if path in chosen), None)
        if path is None:
            steps.append(None)
            continue
        call = calls.get((op.module, op.call))
        while call and call.module != path:
            call = None if call.parent is None else (document.calls or [])[call.parent]
        if call or (path == op.module and index.modules[path].is_layer):
            steps.append(seen.setdefault((path, call.number if call else op.call), _Step(at, path)))
        else:
            # A ModuleList is never called, and version 1 has no calls: take a run of its ops.
            before = steps[-1] if steps else None
            steps.append(before if before and before.module == path else _Step(at, path))
    return steps


def _following(
    flow: Flow,
    here: Sequence[_Step | None],
    after: Sequence[_Step | None],
    wanted: dict[_Step, tuple[_Step, ...]],
) -> dict[_Step, _Step]:
    """For each step `here`, find the earliest `wanted` one that it feeds.

    Between two modules, ops outside every layer are passed through, as in a layer edge.
    """
    layers, successors = flow.units(), flow.targets
    passable = [all(each is None for each in op) for op in zip(here, after, layers, strict=True)]

    def gives(at: int, _: list[_Step]) -> list[_Step] | None:
        step = after[at]
        if passable[at]:
            return None
        return [step] if step is not None and step.module is not None and step in wanted else []

    order = reversed(range(len(here)))
    nothing: list[_Step] = []
    beyond = dict(carry(successors, gives, nothing, order=order, merge=min))
    following: dict[_Step, _Step] = {}
    for at, step in enumerate(here):
        if step is None:
            continue
        met = [following[step]] if step in following else []
        for target in successors[at]:
            other = after[target]
            if passable[target] and step.module is not None:
                met += beyond[target]
            elif other in wanted and other != after[at] and here[target] != step:
                met.append(other)
        if met:
            following[step] = min(met)
    return following
