"""A profile's JSON text: reading each version, and checking one that comes from elsewhere."""

import math

import msgspec

from catalog.errors import InvalidDocument
from catalog.graph.analysis.cuts import tensor_bytes
from catalog.graph.document import Document
from catalog.graph.profiles.document import (
    FORMAT,
    VERSION,
    Allocation,
    Count,
    Dimension,
    Header,
    Pass,
    Polynomial,
    ProfileDocument,
    Record,
    Size,
    Span,
    Time,
    Weight,
)
from catalog.textfiles import decode_text

_ADVICE = "Make one with `catalog trace --profile` or `Profile.to_json()`."
_VERSION_1 = (
    "This profile has format version 1. It counts a language model's cache and loss only if the "
    "traced call had them, and the CPU's kernels if it had no weights. Profile the model again."
)


class _Timeline1(Record):
    allocations: list[Allocation]
    bytes: list[Polynomial]


class _Scaling1(Record):
    """A timeline that was fitted at small sizes, and then compared with one more run."""

    dimensions: list[Dimension]
    timeline: _Timeline1
    checked_at: Size
    error: float


class _Pass1(Record):
    size: Size | None = None
    timeline: _Timeline1 | None = None
    scaling: _Scaling1 | None = None
    reason: str | None = None
    measured_bytes: Count | None = None


class _Document1(Header, kw_only=True):
    inference: _Pass1
    training: _Pass1
    optimizers: dict[str, dict[str, Count]] = {}


class _Stamp(msgspec.Struct):
    format: object = None
    version: object = None


def is_profile(text: str | bytes) -> bool:
    """Say whether some JSON claims to be a profile, of any version."""
    try:
        return msgspec.json.decode(as_text(text), type=_Stamp).format == FORMAT
    except (ValueError, msgspec.MsgspecError, RecursionError):
        return False


def decode(data: str | bytes) -> ProfileDocument | _Document1:
    """Return the document in the version that it was written in."""
    try:
        text = as_text(data)
        stamp = msgspec.json.decode(text, type=_Stamp)
        if stamp.format != FORMAT:
            raise msgspec.ValidationError(f'its "format" is not "{FORMAT}"')
        if stamp.version == VERSION:
            return msgspec.json.decode(text, type=ProfileDocument)
        if stamp.version == 1:
            return msgspec.json.decode(text, type=_Document1)
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise _invalid(str(error).rstrip(".")) from None
    raise InvalidDocument(
        f"This profile has format version {stamp.version!r}, and this release reads versions up "
        f"to {VERSION}. Upgrade torch-catalog."
    )


def read(stored: ProfileDocument | _Document1, graph: Document) -> ProfileDocument:
    """Lift a document to today's version, and check that it agrees with itself and its graph."""
    profile = _lifted(stored, graph) if isinstance(stored, _Document1) else stored
    if (profile.device == "cuda") == (profile.device_name in ("cpu", "meta")):
        raise _invalid("its device and that device's name disagree")
    for step in (profile.inference, profile.training):
        _check_pass(step, graph)
    if any(weight.module >= len(graph.modules) for weight in profile.weights):
        raise _invalid("it names a module that its graph lacks")
    for timing in filter(None, (profile.forward, profile.backward)):
        for time in timing.times:
            _check_place(time, graph)
            if sorted(time.seconds) != list(time.seconds):
                raise _invalid("a time's quartiles are out of order")
    return profile


def _lifted(old: _Document1, graph: Document) -> ProfileDocument:
    owners: dict[str, int] = {}
    for position, module in enumerate(graph.modules):
        for name in module.owns.values():
            owners[name] = 0 if name in owners else position
    used = {name for op in graph.ops for name in op.used}
    weights = [
        Weight(
            owners.get(tensor.name, 0),
            next(filter(None, tensor.shape), 1),
            math.prod(size or 0 for size in tensor.shape),
            tensor_bytes(tensor) or 0,
            tensor.trainable and tensor.name in used,
        )
        for tensor in graph.tensors
        if tensor.role == "parameter"
    ]
    header = {name: getattr(old, name) for name in Header.__struct_fields__}
    header["notes"] = [*old.notes, _VERSION_1]
    return ProfileDocument(
        **header,
        inference=_lifted_pass(old.inference),
        training=_lifted_pass(old.training),
        weights=weights,
    )


def _lifted_pass(old: _Pass1) -> Pass:
    """The size at which its scaling was checked becomes its last rung."""
    lifted = Pass(reason=old.reason, measured_bytes=old.measured_bytes)
    if old.size is None or old.timeline is None:
        return lifted
    lifted.timelines.append(old.timeline.allocations)
    lifted.spans.append(Span(old.size, old.size, 0, old.timeline.bytes))
    lifted.rungs.append(old.size)
    if scaling := old.scaling:
        low = Size(1, 1 if "length" in scaling.dimensions else old.size.length)
        lifted.timelines.append(scaling.timeline.allocations)
        lifted.spans.append(Span(low, scaling.checked_at, 1, scaling.timeline.bytes, is_open=True))
        lifted.rungs.append(scaling.checked_at)
    return lifted


def _check_pass(step: Pass, graph: Document) -> None:
    if not (step.spans or step.reason):
        raise _invalid("a pass has neither a size that ran nor a reason")
    for allocations in step.timelines:
        if len(allocations) < 2 or (allocations[0].part, allocations[0].freed) != ("weights", None):
            raise _invalid("a timeline does not start with the weights")
        for position, allocation in enumerate(allocations):
            _check_place(allocation, graph)
            if allocation.freed is not None and not position < allocation.freed <= len(allocations):
                raise _invalid(f"allocation {position} is freed outside its timeline")
    sizes = [max(allocation.size for allocation in timeline) for timeline in step.timelines]
    for span in step.spans:
        if span.timeline >= len(sizes) or sizes[span.timeline] >= len(span.bytes):
            raise _invalid("a span has a timeline or a size that is not listed")
        for name in ("batch", "length"):
            ends = [getattr(size, name) for size in (span.low, span.high, step.spans[0].low)]
            if ends != [None] * 3 and not (all(ends) and ends[0] <= ends[1]):
                raise _invalid(f"a span's {name} is missing or out of order")


def _check_place(entry: Allocation | Time, graph: Document) -> None:
    if entry.module >= len(graph.modules) or (entry.op is not None and entry.op >= len(graph.ops)):
        raise _invalid("it names a module or an op that its graph lacks")


def as_text(data: str | bytes) -> str:
    return (data if isinstance(data, str) else decode_text(data, "it")).removeprefix("\ufeff")


def _invalid(fault: str) -> InvalidDocument:
    return InvalidDocument(f"This is not a profile: {fault}. {_ADVICE}")
