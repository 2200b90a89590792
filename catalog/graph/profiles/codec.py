"""A profile document's JSON text, and the checks on one that comes from elsewhere."""

import msgspec

from catalog.errors import InvalidDocument
from catalog.graph.document import Document
from catalog.graph.profiles.document import (
    FORMAT,
    VERSION,
    Allocation,
    Pass,
    ProfileDocument,
    Time,
    Timeline,
)
from catalog.textfiles import decode_text

_ADVICE = "Make one with `catalog trace --profile` or `Profile.to_json()`."


class _Stamp(msgspec.Struct):
    format: object = None
    version: object = None


def encode(profile: ProfileDocument) -> bytes:
    return msgspec.json.encode(profile, order="deterministic")


def is_profile(text: str | bytes) -> bool:
    """Say whether some JSON claims to be a profile, of any version."""
    try:
        return msgspec.json.decode(_text(text), type=_Stamp).format == FORMAT
    except (ValueError, msgspec.MsgspecError, RecursionError):
        return False


def decode(data: str | bytes) -> ProfileDocument:
    try:
        text = _text(data)
        stamp = msgspec.json.decode(text, type=_Stamp)
        if stamp.format != FORMAT:
            raise msgspec.ValidationError(f'its "format" is not "{FORMAT}"')
        if stamp.version == VERSION:
            return msgspec.json.decode(text, type=ProfileDocument)
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise _invalid(str(error).rstrip(".")) from None
    raise InvalidDocument(
        f"This profile has format version {stamp.version!r}, and this release reads versions up "
        f"to {VERSION}. Upgrade torch-catalog."
    )


def validate(profile: ProfileDocument, graph: Document) -> None:
    """Check that a profile agrees with itself and with its graph."""
    if (profile.device == "cuda") == (profile.device_name in ("cpu", "meta")):
        raise _invalid("its device and that device's name disagree")
    for step in (profile.inference, profile.training):
        _check_pass(step, graph)
    if profile.training.timeline and set(profile.optimizers) != {"adamw", "sgd"}:
        raise _invalid("its training step lacks an optimizer")
    for timing in filter(None, (profile.forward, profile.backward)):
        for time in timing.times:
            _check_place(time, graph)
            if sorted(time.seconds) != list(time.seconds):
                raise _invalid("a time's quartiles are out of order")


def _check_pass(step: Pass, graph: Document) -> None:
    if step.timeline is None or step.size is None:
        if step.timeline or step.size or step.scaling or not step.reason:
            raise _invalid("a pass has neither a size with its timeline, nor a reason")
        return
    _check_timeline(step.timeline, graph)
    if step.scaling:
        _check_timeline(step.scaling.timeline, graph)
        if not all(getattr(step.size, name) for name in step.scaling.dimensions):
            raise _invalid("a pass scales by a dimension that its inputs lack")


def _check_timeline(timeline: Timeline, graph: Document) -> None:
    allocations = timeline.allocations
    if [(a.part, a.freed) for a in allocations[:2]] != [("weights", None), ("inputs", None)]:
        raise _invalid("a timeline does not start with the weights and the inputs")
    for position, allocation in enumerate(allocations):
        _check_place(allocation, graph)
        if allocation.size >= len(timeline.bytes):
            raise _invalid(f"allocation {position} has a size that is not listed")
        if allocation.freed is not None and not position < allocation.freed <= len(allocations):
            raise _invalid(f"allocation {position} is freed outside its timeline")


def _check_place(entry: Allocation | Time, graph: Document) -> None:
    if entry.module >= len(graph.modules) or (entry.op is not None and entry.op >= len(graph.ops)):
        raise _invalid("it names a module or an op that its graph lacks")


def _text(data: str | bytes) -> str:
    return (data if isinstance(data, str) else decode_text(data, "it")).removeprefix("\ufeff")


def _invalid(fault: str) -> InvalidDocument:
    return InvalidDocument(f"This is not a profile: {fault}. {_ADVICE}")
