"""A graph in brief, with the vector by which similar models are found."""

import json
import math
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from catalog.graph.analysis.flow import nearest_units
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Document, Op

# Vectors compare only with those of the same version.
SUMMARY_VERSION = 1
VECTOR_SIZE = 256

# The last places of a vector hold the model's size; hashed features share the others.
_SIZE_PLACES = 4
_SIZE_WEIGHT = 0.25


@dataclass(frozen=True)
class Summary:
    """`types` and `ops` count by name. `settings` holds each distinct `key=json`."""

    types: dict[str, int]
    bases: list[str]
    ops: dict[str, int]
    settings: list[str]
    layers: int
    op_count: int
    params: int
    flops: int
    vector: list[float]


def summarize(document: Document) -> Summary:
    modules = document.modules
    settings = {
        f"{key}={json.dumps(value, sort_keys=True)}"
        for module in modules
        for key, value in module.settings.items()
    }
    return Summary(
        types=dict(Counter(module.type for module in modules)),
        bases=sorted({base for module in modules for base in module.bases}),
        ops=dict(Counter(op.name for op in document.ops)),
        settings=sorted(settings),
        layers=sum(module.is_layer for module in modules),
        op_count=len(document.ops),
        params=modules[0].params,
        flops=modules[0].flops,
        vector=_vector(GraphIndex(document)),
    )


def _vector(index: GraphIndex) -> list[float]:
    """Hash what a model does, and in what order, into a vector of length 1."""
    vector = [0.0] * (VECTOR_SIZE - _SIZE_PLACES)
    for weight, counts in _features(index):
        # Roots of counts, so that one rare op still tells two deep networks apart.
        scale = weight / math.sqrt(sum(counts.values()) or 1)
        for feature, count in counts.items():
            code = zlib.crc32(feature.encode(errors="replace"))
            sign = 1 if code >> 31 else -1
            vector[code % len(vector)] += sign * scale * math.sqrt(count)
    vector = _unit(vector)
    # As angles, so that sizes a like factor apart are alike apart at any scale.
    document = index.document
    for size, largest in ((document.modules[0].params, 1e12), (len(document.ops), 1e6)):
        angle = math.pi * min(1, math.log1p(size) / math.log(largest))
        vector += [_SIZE_WEIGHT * math.cos(angle), _SIZE_WEIGHT * math.sin(angle)]
    return _unit(vector)


def _features(index: GraphIndex) -> Iterator[tuple[float, Mapping[str, int]]]:
    """Yield families of counted features, each with its weight. Module names play no part."""
    document = index.document
    # Views are no features. They are told by what every format version holds, so vectors compare.
    kinds = [
        _kind(op, index) if op.output_bytes or op.name.endswith("_") else None
        for op in document.ops
    ]
    yield (
        1.0,
        Counter(op.name.rstrip("_") for op, kind in zip(document.ops, kinds, strict=True) if kind),
    )
    nearest = nearest_units(index.predecessors, kinds)
    yield (
        1.0,
        Counter(
            f"{source}>{kinds[at]}"
            for at, sources in nearest
            if kinds[at]
            for source in sorted(sources)
        ),
    )
    yield 0.6, Counter(f"type {m.type}" for m in document.modules if m.calls)


def _kind(op: Op, index: GraphIndex) -> str:
    """Name an op, telling convolutions apart by kernel and by whether they are depthwise."""
    name = op.name.rstrip("_")
    if name.startswith("conv") and len(op.inputs) > 1:
        weight = index.tensors[op.inputs[1]].shape
        return f"{name}{weight[2:]}{'depthwise' if weight[1:2] == [1] else ''}"
    return name


def _unit(vector: list[float]) -> list[float]:
    length = math.hypot(*vector) or 1
    return [value / length for value in vector]
