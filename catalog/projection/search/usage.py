"""Where a graph uses each class, op, setting and dtype, and the terms by which a search asks.

A graph lists its places under every term that finds them, so a search is one index lookup.
"""

import ast
import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from catalog.errors import InvalidInput
from catalog.graph.document import Document, Module
from catalog.graph.format.canonical import whole_numbers
from catalog.graph.format.validation import MAX_NAME_LENGTH
from catalog.projection.schema import SETTING_PREFIX
from catalog.projection.search.chains import class_names, inner_chains, op_names

# An index's key is limited, so a longer term is hashed.
_LONGEST_TERM = 200
_NEXT_SETTING = re.compile(r",\s*(?=[A-Za-z_][\w.]*\s*=)")
# Some configs of transformers store a field under a name of their own, and answer to the usual one.
_USUAL_NAMES = {
    **dict.fromkeys(("n_embd", "d_model", "dim", "emb_dim"), "hidden_size"),
    **dict.fromkeys(("n_layer", "n_layers", "num_layers", "encoder_layers"), "num_hidden_layers"),
    **dict.fromkeys(("n_head", "n_heads", "num_heads"), "num_attention_heads"),
    "encoder_attention_heads": "num_attention_heads",
    "n_positions": "max_position_embeddings",
}
_DTYPE_NAMES = {
    **{"half": "float16", "fp16": "float16", "bf16": "bfloat16", "float": "float32"},
    **{"fp32": "float32", "double": "float64", "fp64": "float64", "long": "int64"},
}


class Usage(NamedTuple):
    """A row of the Usage label. A place is the index of an op, or for other kinds of a module.

    A `kernel` holds the ops of one name that ran the same `aten` ops, and so need the same of a
    runtime.
    """

    # "type", "setting", "dtype", "op" or "kernel".
    kind: str
    name: str
    total: int
    places: Sequence[int]
    # For a class: how many layers are of exactly that class.
    layers: int | None = None
    aten: list[str] | None = None


def list_usage(document: Document) -> Iterator[Usage]:
    classes: dict[str, list[int]] = defaultdict(list)
    layers = Counter(module.type for module in document.modules if module.is_layer)
    for index, module in enumerate(document.modules):
        for name in sorted(class_names(module)):
            classes[name].append(index)
    for name, modules in classes.items():
        if len(name) <= MAX_NAME_LENGTH:  # A base's name is not limited, and an index's key is.
            yield Usage("type", name, len(modules), modules, layers[name])
    for term, modules in _settings(document.modules).items():
        yield Usage("setting", term, len(modules), modules)
    for dtype, modules in _dtypes(document).items():
        yield Usage("dtype", dtype, len(modules), modules)

    ops: dict[str, list[int]] = defaultdict(list)
    kernels: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, op in enumerate(document.ops):
        for name in _names_that_find(op.name, *op.aten):
            ops[name].append(index)
        # A cast to the same dtype, or dropout in eval mode, runs nothing.
        if op.aten or op.output_bytes:
            kernels[op.name, *sorted(set(op.aten))].append(index)
    for name, indexes in ops.items():
        yield Usage("op", name, len(indexes), indexes)
    for (name, *aten), indexes in kernels.items():
        yield Usage("kernel", name, len(indexes), indexes, aten=aten)


@lru_cache(maxsize=4096)
def _names_that_find(*written: str) -> list[str]:
    """An op is found by its name, its aten ops, and the ops that any of those fuses."""
    held = (part for name in written for chain in inner_chains(name) for part in chain)
    return sorted({each for name in (*written, *held) for each in op_names(name)})


def _dtypes(document: Document) -> dict[str, list[int]]:
    """Return the modules that own or make a tensor of each dtype. Inputs are the root's."""
    holders = {name: op.module for op in document.ops for name in op.outputs}
    holders |= {name: module.path for module in document.modules for name in module.owns.values()}
    found: dict[str, set[str]] = defaultdict(set)
    for tensor in document.tensors:
        found[tensor.dtype].add(holders.get(tensor.name, ""))
    indexes = {module.path: index for index, module in enumerate(document.modules)}
    return {dtype: sorted(indexes[path] for path in paths) for dtype, paths in found.items()}


def dtype_name(written: str) -> str:
    name = written.lower().removeprefix("torch.")
    return _DTYPE_NAMES.get(name, name)


def parse_settings(texts: Iterable[str]) -> list[str]:
    """Return the term for each `name` or `name=value`. One text may hold several, with commas."""
    terms: dict[str, None] = {}
    for text in texts:
        is_quoted = _literal(value := text.partition("=")[2].strip()) != value
        for part in [text] if is_quoted else _NEXT_SETTING.split(text):
            name, has_value, written = (piece.strip() for piece in part.partition("="))
            if not name:
                raise InvalidInput(f"{text[:200]!r} names no setting. Write name or name=value.")
            name = name.removeprefix(SETTING_PREFIX)
            terms[_term(name, _literal(written)) if has_value else _term(name)] = None
    return list(terms)


def _settings(modules: Iterable[Module]) -> dict[str, list[int]]:
    """Return the modules that each term finds, by their settings or their config."""
    found: dict[str, list[int]] = defaultdict(list)
    # Blocks repeat, so each distinct setting is converted once.
    known: dict[tuple[str, str], set[str]] = {}
    for index, module in enumerate(modules):
        terms: set[str] = set()
        for name, value in (*module.settings.items(), *_config_fields(module)):
            if (key := (name, repr(value))) not in known:
                known[key] = {_term(name), *(_term(name, each) for each in _spellings(value))}
            terms |= known[key]
        for term in sorted(terms):
            found[term].append(index)
    return found


def _config_fields(module: Module) -> Iterator[tuple[str, Any]]:
    """`text_config.n_embd` is also found as `n_embd`, and as `hidden_size`."""
    for name, value in (module.config or {}).items():
        own = name.rpartition(".")[2]
        # A number is no field's name, but an entry in a table such as `id2label`.
        if not own.isdecimal():
            yield from ((each, value) for each in (name, own, _USUAL_NAMES.get(own, own)))


def _spellings(value: Any) -> Iterator[Any]:
    """Yield each value by which a person may mean this one: 3 also finds (3, 3) and "3"."""
    yield value
    if isinstance(value, str):
        yield _literal(value)
    elif isinstance(value, list) and 1 <= len(value) <= 3 and value.count(value[0]) == len(value):
        yield from [value[0]] if type(value[0]) in (int, float) else []


def _term(name: str, *value: Any) -> str:
    term = json.dumps([name, *whole_numbers(value)], sort_keys=True)
    return term if len(term) <= _LONGEST_TERM else hashlib.sha256(term.encode()).hexdigest()


def _literal(written: str) -> Any:
    """Read JSON or Python, and take anything else as plain text."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return json.loads(json.dumps(read(written), allow_nan=False))
    return written
