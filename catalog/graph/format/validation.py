"""Checks that a document agrees with itself, so that no reader has to."""

from collections.abc import Iterable, Iterator
from typing import Any

from catalog.errors import InvalidDocument
from catalog.graph.document import Backward, Document

# Bounds of the format itself. Neo4j stores 64-bit integers and indexes keys of up to 8 kB.
MAX_INTEGER = 2**63 - 1
MAX_NAME_LENGTH = 1024
MAX_VALUE_NESTING = 8
# Readers walk the module tree by recursion.
MAX_MODULE_DEPTH = 128

_ALWAYS_STORABLE = frozenset({bool, float, str, type(None)})


class _OverLimit(str):
    """A fault that a true trace can have, so that tracing again would not help."""

    advice: str


class _LongName(_OverLimit):
    advice = "That is a limit of the format. Give it a shorter name in the model."


class _DeepTree(_OverLimit):
    advice = "That is a limit of the format. Trace a part of the model, or nest it less deeply."


class _HugeCount(_OverLimit):
    advice = "The format holds counts below 2^63. Trace a smaller batch or a shorter sequence."


def validate(document: Document) -> None:
    """Raise InvalidDocument for the first contradiction."""
    for fault in _faults(document):
        advice = fault.advice if isinstance(fault, _OverLimit) else "Trace the model again."
        raise InvalidDocument(f"The graph document is not valid: {fault}. {advice}")


def validate_limits(document: Document) -> None:
    """Check a new trace, which agrees with itself but may be too large for the format."""
    root = document.modules[0]
    paths = [name for module in document.modules for name in (module.path, *module.aliases)]
    names = {tensor.name for tensor in document.tensors} | {op.name for op in document.ops}
    names.update(paths, *([module.type, *module.settings] for module in document.modules))
    counts = [root.params, root.flops, root.output_bytes]
    counts += [op.backward_flops or 0 for op in document.ops]
    if (
        max(map(len, names)) > MAX_NAME_LENGTH
        or max(path.count(".") for path in paths) >= MAX_MODULE_DEPTH
        or max(counts) > MAX_INTEGER
    ):
        validate(document)


def _faults(document: Document) -> Iterator[str]:
    yield from _tensor_faults(document)
    tensors = {tensor.name for tensor in document.tensors}
    yield from _module_faults(document, tensors)
    yield from _op_faults(document, tensors)
    yield from _missing(document.outputs + document.output_reads, tensors, "the output list")
    paths = {module.path for module in document.modules}
    yield from _missing((spot.module for spot in document.blind_spots), paths, "a blind spot")
    yield from _missing((item.module for item in document.unregistered or ()), paths, "a module")
    yield from _call_faults(document, tensors)
    for output in document.named_outputs or ():
        yield from _missing([output.tensor, *output.reads], tensors, f"output {output.name!r}")
    yield from _named_dimension_faults(document)
    for name, verdict in (document.checks or {}).items():
        yield from _missing([verdict.module], paths, f"the {name} check")
        if verdict.op is not None and not 0 <= verdict.op < len(document.ops):
            yield f"the {name} check names an op that is not there"
    if document.backward is not None:
        yield from _backward_faults(document.backward, len(document.ops), tensors)


def _tensor_faults(document: Document) -> Iterator[str]:
    seen = set()
    for tensor in document.tensors:
        if tensor.name in seen:
            yield f"two tensors are named {tensor.name!r}"
        if len(tensor.name) > MAX_NAME_LENGTH:
            yield _LongName(f"the name {tensor.name[:60]!r}… is over {MAX_NAME_LENGTH} characters")
        if not _are_counts(tensor.shape):
            yield f"tensor {tensor.name!r} has an impossible shape"
        if tensor.dynamic_dims and not {*tensor.dynamic_dims} <= {*range(len(tensor.shape))}:
            yield f"tensor {tensor.name!r} marks a dimension that it lacks"
        seen.add(tensor.name)


def _named_dimension_faults(document: Document) -> Iterator[str]:
    for named in filter(None, (document.batch_dims, document.length_dims)):
        ranks = {tensor.name: len(tensor.shape) for tensor in document.tensors}
        for name, dims in named.items():
            if name not in ranks or not all(0 <= dim < ranks[name] for dim in dims):
                yield f"the batch or the length is a dimension that {name!r} lacks"


def _module_faults(document: Document, tensors: set[str]) -> Iterator[str]:
    if not document.modules or document.modules[0].path != "":
        yield 'the first module is not the root, whose path is ""'
    paths: set[str] = set()
    names: set[str] = set()
    setting_names: set[str] = set()
    every_name = {name for module in document.modules for name in (module.path, *module.aliases)}
    for module in document.modules:
        where = f"module {module.path[:200]!r}"
        for name in (module.path, *module.aliases):
            if name in names:
                yield f"two modules are named {name!r}"
            if name.count(".") >= MAX_MODULE_DEPTH:
                yield _DeepTree(f"{where} lies more than {MAX_MODULE_DEPTH} levels deep")
            names.add(name)
        if max(map(len, (module.path, module.type, *module.aliases))) > MAX_NAME_LENGTH:
            yield _LongName(f"{where} has a name or type longer than {MAX_NAME_LENGTH} characters")
        if module.path and _parent(module.path, every_name, document) not in paths:
            yield f"{where} does not come after its parent"
        paths.add(module.path)
        totals = (module.params, module.trainable_params, module.flops, module.output_bytes)
        if not _are_counts((*totals, module.calls, module.uncounted_ops)):
            yield _HugeCount(f"{where} has an impossible total")
        if module.config and not _is_storable(module.config):
            yield f"{where} has a configuration that is too large or too deeply nested"
        new_keys = module.settings.keys() - setting_names
        setting_names |= new_keys
        if not _is_storable(module.settings) or (
            new_keys and any(not 0 < len(key) <= MAX_NAME_LENGTH or "\0" in key for key in new_keys)
        ):
            yield f"{where} has a setting that is unnamed, too large or too deeply nested"
        yield from _missing(module.owns.values(), tensors, where)
    for name in names - paths:
        if _parent(name, every_name, document) not in names:
            yield f"the alias {name!r} has no parent"


def _parent(name: str, names: set[str], document: Document) -> str:
    """Since version 2 a child's own name may hold dots, as `head_0.5` does."""
    parent = name.rpartition(".")[0]
    while document.version > 1 and parent and parent not in names:
        parent = parent.rpartition(".")[0]
    return parent


def _op_faults(document: Document, tensors: set[str]) -> Iterator[str]:
    modules = {module.path: module for module in document.modules}
    pending = {name for op in document.ops for name in op.outputs}
    yield from _missing(sorted(pending - tensors), tensors, "an op")
    available = tensors - pending
    for index, op in enumerate(document.ops):
        module = modules.get(op.module)
        if module is None:
            yield f"op {index} is in the unknown module {op.module!r}"
        elif op.via is not None and op.via not in module.aliases:
            yield f"op {index} was reached by {op.via!r}, which is no name of its module"
        if not (available.issuperset(op.inputs) and available.issuperset(op.reads or ())):
            yield f"op {index} takes a tensor that does not exist before it"
        for name in op.outputs:
            if name in available:
                yield f"tensor {name!r} is made twice"
            available.add(name)
        if len(op.name) > MAX_NAME_LENGTH:
            yield _LongName(f"op {index} has a name longer than {MAX_NAME_LENGTH} characters")
        if not _are_counts((op.call, op.flops, op.backward_flops, op.output_bytes, op.vmap_levels)):
            yield _HugeCount(f"op {index} has an impossible count")
        for arguments in (op.arguments, op.all_arguments):
            if arguments and not _is_storable(arguments):
                yield f"op {index} has an argument that is too large or too deeply nested"
        if op.index and not all(map(_is_subscript, op.index)):
            yield f"op {index} has a subscript that Python cannot write"
        if op.input_order is not None and sorted(op.input_order) != [*range(len(op.inputs))]:
            yield f"op {index} has an order that does not fit its inputs"
        for shared in (op.views, op.writes):
            if shared and not (
                available.issuperset(shared) and tensors.issuperset(shared.values())
            ):
                yield f"op {index} shares memory with a tensor that does not exist"


def _call_faults(document: Document, tensors: set[str]) -> Iterator[str]:
    if document.calls is None:
        return
    modules = {module.path: module for module in document.modules}
    counts = dict.fromkeys(modules, 0)
    for index, call in enumerate(document.calls):
        if call.module not in modules:
            yield f"call {index} is of the unknown module {call.module!r}"
        if call.via is not None and call.via not in modules[call.module].aliases:
            yield f"call {index} was reached by {call.via!r}, which is no name of its module"
        if call.number != counts[call.module]:
            yield f"the calls of {call.module!r} are not numbered in order"
        counts[call.module] += 1
        if call.parent is not None and not 0 <= call.parent < index:
            yield f"call {index} does not come after its caller"
        if not (
            tensors.issuperset(call.inputs.values()) and tensors.issuperset(call.outputs.values())
        ):
            yield f"call {index} takes or gives a tensor that does not exist"
        if call.arguments and not _is_storable(call.arguments):
            yield f"call {index} has an argument that is too large or too deeply nested"
    for index, op in enumerate(document.ops):
        # The root also holds the ops that ran outside every call.
        if op.call >= max(counts[op.module], op.module == ""):
            yield f"op {index} is in a call that is not listed"


def _backward_faults(backward: Backward, op_count: int, tensors: set[str]) -> Iterator[str]:
    for index, node in enumerate(backward.ops):
        if node.op is not None and not 0 <= node.op < op_count:
            yield f"backward node {index} belongs to an unknown op"
        if not all(index < target < len(backward.ops) for target in node.feeds):
            yield f"backward node {index} feeds a node that does not come after it"
        yield from _missing(node.leaves, tensors, f"backward node {index}")
    yield from _missing(backward.unreached + backward.hidden, tensors, "the backward graph")


def _missing(names: Iterable[str], known: set[str], where: str) -> Iterator[str]:
    return (f"{where} refers to the unknown {name!r}" for name in names if name not in known)


def _are_counts(values: Iterable[int | None]) -> bool:
    for value in values:  # noqa: SIM110  (A loop is twice as quick, and this runs for every op.)
        if value is not None and not 0 <= value <= MAX_INTEGER:
            return False
    return True


def _is_subscript(part: Any) -> bool:
    if isinstance(part, list):
        are_bounds = all(bound == "tensor" or not isinstance(bound, str) for bound in part)
        return len(part) == 3 and are_bounds and part[2] != 0
    return not isinstance(part, str) or part in ("...", "tensor", "list")


def _is_storable(container: dict[str, Any] | list[Any], depth: int = 1) -> bool:
    for item in container.values() if isinstance(container, dict) else container:
        if type(item) in _ALWAYS_STORABLE:
            continue
        if isinstance(item, int):
            if not -MAX_INTEGER <= item <= MAX_INTEGER:
                return False
        elif isinstance(item, (dict, list)) and not (
            depth < MAX_VALUE_NESTING and _is_storable(item, depth + 1)
        ):
            return False
    return True
