"""A graph without its wording: one spelling for each op, argument and tensor.

Fingerprints hash these forms, so a change here needs a new projection layout.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from catalog.graph.document import Document, Module, Op, Tensor

# Whether these copy their input, or return it, depends on the device and the strides it chose.
MOVES = frozenset({"contiguous", "to", "cpu", "cuda", "type_as"})

_SPELLINGS = {
    "reshape": "view flatten unflatten squeeze unsqueeze ravel",
    "to": "cpu cuda type float double half bfloat16 long int short bool",
    "cat": "concat concatenate",
    "add": "radd",
    "sub": "subtract",
    "mul": "multiply rmul",
    "div": "divide truediv true_divide",
    "neg": "negative",
    "abs": "absolute",
    "clamp": "clip",
}
_NAMES = {other: name for name, others in _SPELLINGS.items() for other in others.split()}
_COMMUTATIVE = frozenset({"add", "mul", "maximum", "minimum"})
# Only some spellings of an op have these arguments. The others behave as with this value.
_IMPLIED = {"keepdim": False, "alpha": 1}
# A quantized model learns these from data, and keeps them in its checkpoints.
_CALIBRATED = [
    "scale",
    "zero_point",
    "output_scale",
    "output_zero_point",
    "Y_scale_i",
    "Y_zero_point_i",
]
# Fields of a config that say where it came from.
_PROVENANCE = frozenset({"architectures", "transformers_version", "peft_version"})


class Skeleton(NamedTuple):
    """Modules, ops and their wiring, without settings, arguments or the shapes of results."""

    # The ops in `form`. Those that only move a tensor are left out.
    ops: list[Op]
    form: tuple[Any, ...]


def skeleton(document: Document) -> Skeleton:
    tensors = {tensor.name: tensor for tensor in document.tensors}
    originals = copies(document)
    given = (t.name for t in document.tensors if t.role in ("parameter", "buffer", "input"))
    numbers = {name: number for number, name in enumerate(given)}

    def numbered(names: Iterable[str]) -> list[int]:
        return [numbers.setdefault(originals.get(name, name), len(numbers)) for name in names]

    def describe(op: Op) -> tuple[Any, ...]:
        taken = numbered(op.inputs)
        made = [name for name in op.outputs if name not in originals]
        used = sorted(set(numbered(op.used))) if made or op.name not in MOVES else []
        taken = sorted(taken) if is_commutative(op) else taken
        results = [
            (number, tensors[n].dtype) for number, n in zip(numbered(made), made, strict=True)
        ]
        return op_name(op), op.module, op.call, taken, used, results

    ops = [op for op in document.ops if not only_moves(op, originals)]
    made = {name for op in document.ops for name in op.outputs}
    form = (
        [
            (m.path, m.type, m.aliases, {k: numbered([t]) for k, t in m.owns.items()})
            for m in document.modules
        ],
        list(map(describe, ops)),
        list(dict.fromkeys(numbered(document.outputs))),
        [
            (t.shape, t.dtype, t.role, t.trainable)
            for n in numbers
            if (t := tensors[n]).name not in made
        ],
    )
    return Skeleton(ops, form)


def op_name(op: Op) -> str:
    # `float(x)` and `x.float()` have one name, and only the second is a cast.
    return _NAMES.get(op.name, op.name) if op.outputs or not op.aten else op.name


def is_commutative(op: Op) -> bool:
    return op_name(op) in _COMMUTATIVE and op.arguments.get("alpha", 1) == 1


def only_moves(op: Op, originals: Mapping[str, str]) -> bool:
    """Say whether an op changed at most a tensor's device or memory layout. A cast does more."""
    is_move = op.name in MOVES and op.name != "type_as" and len(op.inputs) == 1
    has_dtype = any(isinstance(v, str) for k, v in op.arguments.items() if k != "memory_format")
    return is_move and not has_dtype and all(name in originals for name in op.outputs)


def arguments(op: Op, recorded: dict[str, Any], tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    """Return the `recorded` arguments of an op, the same for each way to write them."""
    name = op_name(op)
    if name in ("reshape", "to") and op.inputs:
        result = tensors[(op.outputs or op.inputs)[0]]
        return {"shape": result.shape} if name == "reshape" else {"dtype": result.dtype}
    found = {k: v for k, v in recorded.items() if k not in _IMPLIED or v != _IMPLIED[k]}
    if op.outputs and tensors[op.outputs[0]].dtype.startswith(("qint", "quint")):
        # Version 1 knew a quantized kernel's scale and zero point by position alone.
        is_kernel = any(aten.startswith("quantized.") for aten in op.aten)
        found = without(found, _CALIBRATED, [key for key in found if is_kernel and key.isdecimal()])
    if isinstance(dims := found.get("dim"), list) and len(dims) == 1:
        found["dim"] = dims[0]
    if name == "transpose" and all(type(found.get(key)) is int for key in ("dim0", "dim1")):
        found["dim0"], found["dim1"] = sorted((found["dim0"], found["dim1"]))
    return found


def settings(module: Module) -> dict[str, Any]:
    """Return a module's settings without those that a run or a calibration changes."""
    return without(
        module.settings, module.volatile, _CALIBRATED if is_torch_quantized(module) else None
    )


def is_torch_quantized(module: Module) -> bool:
    source = module.source or ""
    return source.startswith("torch/ao/") and "/quantized/" in source


def config(module: Module) -> dict[str, Any]:
    """Return the fields of a module's config that are set, and that describe the model."""
    fields = (module.config or {}).items()
    return {k: v for k, v in fields if v is not None and k.rpartition(".")[2] not in _PROVENANCE}


def in_signature_order(document: Document) -> Document:
    """Return the document with each op's inputs in one order, whichever were passed by keyword."""
    if not any(op.input_order for op in document.ops):
        return document
    ops = [
        replace(op, inputs=[op.inputs[at] for at in op.input_order], input_order=None)
        if op.input_order
        else op
        for op in document.ops
    ]
    return replace(document, ops=ops)


def without(values: dict[str, Any], *volatile: list[str] | None) -> dict[str, Any]:
    """Return `values` without the names in any of the `volatile` lists."""
    names = {name for some in volatile for name in some or ()}
    return {key: value for key, value in values.items() if key not in names} if names else values


def copies(document: Document) -> dict[str, str]:
    """Map each tensor that is only another one, moved or rearranged in memory, to that one."""
    moves = [op for op in document.ops if op.name in MOVES and op.inputs and len(op.outputs) == 1]
    if not moves:
        return {}
    tensors = {tensor.name: tensor for tensor in document.tensors}
    layers = {module.path for module in document.modules if module.is_layer}
    made_in = {name: (op.module, op.call) for op in document.ops for name in op.outputs}
    handed_out = {
        name for op in document.ops for name in op.used if made_in.get(name) != (op.module, op.call)
    }.union(document.outputs)
    originals: dict[str, str] = {}
    for op in moves:
        before, after = tensors[op.inputs[0]], tensors[op.outputs[0]]
        original = originals.get(before.name, before.name)
        # What a layer passes through is a new tensor on any device, and puts it on that branch.
        passes = op.module in layers and made_in.get(original) != (op.module, op.call)
        has_same_form = (before.shape, before.dtype) == (after.shape, after.dtype)
        if has_same_form and not (passes and after.name in handed_out):
            originals[after.name] = original
    return originals


def whole_numbers(value: Any) -> Any:
    """Make 2.0 into 2, as jq and JavaScript do to a document that passes through them."""
    if type(value) is dict:
        return {key: whole_numbers(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [whole_numbers(item) for item in value]
    return (
        int(value) if type(value) is float and value.is_integer() and abs(value) < 2**63 else value
    )


def fingerprint(document: Document) -> str:
    """Hash a graph's structure alone: no source lines, aten ops, FLOPs or autograd nodes.

    Version 1 has a hash of its own. Gradients and buffers' values are left out, since only some
    traces record them. To compare two graphs, use `equivalence.same_graph`.
    """
    structure = _structure_v1(document) if document.version == 1 else _structure(document)
    return hashlib.sha256(msgspec.json.encode(structure, order="deterministic")).hexdigest()


def _structure(document: Document) -> tuple[Any, ...]:
    tensors = {tensor.name: tensor for tensor in document.tensors}
    ops, form = skeleton(in_signature_order(document))
    given = [without(arguments(op, op.all_arguments or {}, tensors), op.volatile) for op in ops]
    held = [(settings(module), config(module)) for module in document.modules]
    moved = copies(document)
    shapes = [tensors[name].shape for op in ops for name in op.outputs if name not in moved]
    return 2, form, whole_numbers(given), whole_numbers(held), shapes


def _structure_v1(document: Document) -> tuple[Any, ...]:
    """Frozen: users have stored these fingerprints."""
    moved = copies(document)
    kept = [tensor for tensor in document.tensors if tensor.name not in moved]
    numbers = {tensor.name: number for number, tensor in enumerate(kept)}
    numbers |= {copy: numbers[original] for copy, original in moved.items()}

    def numbered(names: list[str]) -> list[int]:
        return [numbers[name] for name in names]

    def of_op(op: Op) -> tuple[Any, ...]:
        made = numbered([name for name in op.outputs if name not in moved])
        used = sorted(set(numbered(op.used))) if made or op.name not in MOVES else []
        return (
            op.name,
            op.module,
            op.call,
            numbered(op.inputs),
            used,
            made,
            whole_numbers(op.arguments),
        )

    return (
        [
            (
                m.path,
                m.type,
                m.aliases,
                whole_numbers(m.settings),
                {k: numbers[t] for k, t in m.owns.items()},
            )
            for m in document.modules
        ],
        # A result is known by its place among the outputs.
        [(t.shape, t.dtype, t.role.replace("output", "activation"), t.trainable) for t in kept],
        list(map(of_op, document.ops)),
        list(dict.fromkeys(numbered(document.outputs))),
    )
