"""Bugs that train without an error: those that experiments found, and those that the ops show."""

import re
from collections.abc import Iterable, Iterator

from catalog.graph.analysis import effects
from catalog.graph.analysis.findings.cases import Case, UniqueNames
from catalog.graph.analysis.findings.liveness import Liveness
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Document, Op, Property
from catalog.graph.formatting import module_name

# XLNet's `LMHeadModel` and XLM's `WithLMHeadModel` are also trained to see both ways.
_CAUSAL_CLASS = re.compile(r"(?!XLNet).*(ForCausalLM|(?<!With)LMHeadModel)")
_TRANSPOSE = "Move dimensions with transpose or permute, which a reshape cannot do."
_ATTENTION = "attention|matmul|bmm|einsum|^mm$"
_RECURRENCE = "^(lstm|gru|rnn_)"
# The likely fix, by a pattern for the name of the op at fault. The first that matches is given.
_FIXES: dict[Property, dict[str, str]] = {
    "batch": {
        f"multi_head|{_RECURRENCE}": "Set batch_first=True, or transpose the layer's input.",
        "view|reshape": _TRANSPOSE,
        "batch_norm": "Normalise with running statistics in eval mode.",
        "": "Check the dimensions that this op works along: one of them is the batch.",
    },
    "causal": {
        "view|reshape": _TRANSPOSE,
        "conv|pool": "Pad on the left only.",
        _RECURRENCE: "Run it in one direction only.",
        _ATTENTION: "Mask all above the diagonal before the softmax, or pass is_causal=True.",
        "": "Let each position read only itself and earlier positions.",
    },
    "padding": {
        "conv": "Zero the padded positions before this op.",
        _RECURRENCE: "Pack the sequence with pack_padded_sequence.",
        _ATTENTION: "Give the mask to the attention, and check which value means padding.",
        "": "Apply the mask before this op, so that only real positions count.",
    },
    "finite": {
        "softmax|attention": "Leave at least one position of each row unmasked.",
        "log|sqrt|div|pow|acos|asin|reciprocal": "Clamp its input, or add a small epsilon.",
        "": "Look at its weights and buffers, and at whether its dtype can hold the result.",
    },
}
_APPLY_THEIR_OWN = {
    "cross_entropy": "softmax",
    "cross_entropy_loss": "softmax",
    "binary_cross_entropy_with_logits": "sigmoid",
    "multilabel_soft_margin_loss": "sigmoid",
}
_COPIES = {"to", "float", "double", "half", "bfloat16", "type_as", "clone", "contiguous"}
_COPIES |= {"reshape", "flatten", "getitem"}


def expects_causal(document: Document) -> bool:
    """Say whether the user, or else the model's class, says that no position sees a later one."""
    return has_causal_class(document) if document.causal is None else document.causal


def has_causal_class(document: Document) -> bool:
    root = document.modules[0]
    return any(map(_CAUSAL_CLASS.fullmatch, (root.type, *root.bases)))


def broken(name: Property, liveness: Liveness) -> Iterator[Case]:
    """Yield the place at which an experiment found a property broken."""
    document = liveness.document
    verdict = (document.checks or {}).get(name)
    if verdict is None or verdict.held is not False:
        return
    if name == "causal" and not expects_causal(document):
        return
    # The experiments run in eval mode, and may reach an op that the traced run did not.
    place = verdict if verdict.op is None else document.ops[verdict.op]
    module = module_name(place.module)
    fix = next(fix for names, fix in _FIXES[name].items() if re.search(names, verdict.op_name))
    text = f"{verdict.reason} It starts at {verdict.op_name} in {module}. {fix}"
    yield Case(place.module, place.source, text, [f"{module}/{verdict.op_name}"], op=verdict.op)


def dropout_in_eval(liveness: Liveness) -> Iterator[Case]:
    if liveness.document.mode != "eval":
        return
    places = [
        (at, f"drops {rate:.0%} of its values in eval mode, so results are random. {_fix(op)}")
        for at, op in enumerate(liveness.document.ops)
        if (rate := _dropout_rate(op))
    ]
    yield from _at_ops(liveness.index, places)


def _dropout_rate(op: Op) -> float:
    arguments = op.all_arguments or op.arguments
    if "dropout" in op.name:
        rate = arguments.get("p")
    elif re.search(f"attention|{_RECURRENCE}", op.name) and arguments.get("num_layers") != 1:
        rate = arguments.get("dropout_p", arguments.get("dropout"))
    else:
        return 0
    # Fused attention has no switch: it drops at whatever rate it is given.
    is_on = arguments.get("training", arguments.get("train", "dot_product" in op.name))
    return rate if is_on is True and isinstance(rate, float) else 0


def _fix(dropout: Op) -> str:
    if "dot_product" in dropout.name:
        return "Pass dropout_p=0.0 unless self.training."
    if (dropout.source or "").startswith("torch/") or "dropout" not in dropout.name:
        return "Register the module, so that eval() reaches it."
    return "Pass training=self.training, or use an nn.Dropout that is made in __init__."


def scrambled_reshape(liveness: Liveness) -> Iterator[Case]:
    views = liveness.index.axes.scrambled
    return _at_ops(liveness.index, ((at, f"{text}. {_TRANSPOSE}") for at, text in views))


def accidental_broadcast(liveness: Liveness) -> Iterator[Case]:
    broadcasts = liveness.index.axes.broadcasts
    fix = "Give both one shape, with squeeze(-1) or unsqueeze(-1)."
    return _at_ops(liveness.index, ((at, f"{text}. {fix}") for at, text in broadcasts))


def double_softmax(liveness: Liveness) -> Iterator[Case]:
    index, places = liveness.index, []
    ops = index.document.ops
    for loss in ops:
        if loss.name not in _APPLY_THEIR_OWN and loss.name != "nll_loss":
            continue
        at, own = _maker_of_scores(index, loss), _APPLY_THEIR_OWN.get(loss.name)
        if own is None and at is not None and ops[at].name == "log_softmax":
            at, own = _maker_of_scores(index, ops[at]), "softmax"
        if own and at is not None and ops[at].name.rstrip("_") in ("softmax", "sigmoid"):
            text = f"feeds {loss.name}, which applies a {own} again. Give the loss the raw scores."
            places.append((at, text))
    yield from _at_ops(index, places)


def _maker_of_scores(index: GraphIndex, op: Op) -> int | None:
    """Return the op that computed an op's first argument, looking through views and copies."""
    while op.inputs:
        at = index.producers.get(op.inputs[op.input_order[0] if op.input_order else 0])
        if at is None:
            break
        op = index.document.ops[at]
        if effects.computes(op) and op.name not in _COPIES:
            return at
    return None


def _at_ops(index: GraphIndex, places: Iterable[tuple[int, str]]) -> Iterator[Case]:
    """Make a case of each op's index, with what to say after the op's name."""
    unique = UniqueNames()
    for at, text in places:
        op = index.document.ops[at]
        module = module_name(op.module)
        name = unique(f"{module}/{op.name}")
        yield Case(op.module, op.source, f"{op.name} in {module} {text}", [name], op=at)
