"""Reads example inputs as people type them: `1x3x224x224`, `ids=(1, 16):int64`, or JSON."""

import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from catalog.errors import InvalidInput, unknown

# Bounds of the notation. The memory that inputs may take is a setting.
MAX_DIMENSIONS = 16
MAX_NESTING = 8

_FORMS = (
    "Write [name=]SHAPE[:dtype], as in 1x3x224x224 or ids=1x16:int64; JSON for nested inputs, as "
    'in batch={"ids": "1x16:int64"}; or name:=JSON for a plain value, as in steps:=3.'
)
_DTYPES = {
    "float32": ("float", "fp32", "f32"),
    "float64": ("double", "fp64", "f64"),
    "float16": ("half", "fp16", "f16"),
    "bfloat16": ("bf16",),
    "int64": ("long", "i64"),
    "int32": ("int", "i32"),
    "int16": ("short", "i16"),
    "int8": ("i8",),
    "uint8": ("byte", "u8"),
    "bool": ("boolean",),
    "complex64": ("cfloat",),
    "complex128": ("cdouble",),
}
_SPELLINGS = {name: dtype for dtype, others in _DTYPES.items() for name in (dtype, *others)}
_NAMED = re.compile(r"(?P<name>[^\W\d]\w*)?\s*(?P<sign>:?=)(?P<body>.*)", re.DOTALL)
_SIZES = re.compile(r"[0-9]{1,12}(?:(?:\s*[x×*,]\s*|\s+)[0-9]{1,12})*\s*,?|", re.IGNORECASE)
_BRACKETED = re.compile(r"(?:torch\.Size)?\(\[(.*)\]\)|\((.*)\)|\[(.*)\]", re.DOTALL)
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int, ...]
    # None leaves the choice to the model.
    dtype: str | None = None

    def __str__(self) -> str:
        shape = "x".join(map(str, self.shape)) or "()"
        return f"{shape}:{self.dtype}" if self.dtype else shape


class Inputs(NamedTuple):
    """Arguments of a call: lists and dicts of tensors, or of their specs, and plain values."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def parse_inputs(texts: Iterable[str]) -> Inputs:
    args, kwargs = [], {}
    for text in texts:
        name, value = _parse_input(text)
        if name is None:
            args.append(value)
        elif name in kwargs:
            raise InvalidInput(f"The input {name!r} is given twice. Keep one.")
        else:
            kwargs[name] = value
    return Inputs(tuple(args), kwargs)


def format_inputs(inputs: Inputs) -> list[str]:
    """The inverse of `parse_inputs`."""
    return [_format_input("", value) for value in inputs.args] + [
        _format_input(name, value) for name, value in inputs.kwargs.items()
    ]


def as_texts(inputs: Any) -> list[str]:
    """Spell as texts the inputs of a JSON body, a manifest or a Python call."""
    if inputs is None:
        return []
    if isinstance(inputs, dict):
        return [
            f"{name}:={value}" if type(value) is int else f"{name}={_as_text(value)}"
            for name, value in inputs.items()
        ]
    if isinstance(inputs, list | tuple) and not _is_shape(inputs):
        return [_as_text(value) for value in inputs]
    return [_as_text(inputs)]


def _as_text(value: Any) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value)
    except (TypeError, ValueError, RecursionError):
        raise InvalidInput(f"A {type(value).__name__} is not an input. {_FORMS}") from None


def _parse_input(text: str) -> tuple[str | None, Any]:
    # Text pasted from a document or saved on Windows brings odd spaces, quotes and marks.
    body = _unquoted(unicodedata.normalize("NFKC", text).translate(_STRAIGHT_QUOTES))
    name = None
    if named := _NAMED.fullmatch(body):
        name, body = named["name"], named["body"]
        if named["sign"] == ":=":
            return name, _json(body, text)
        body = _unquoted(body)
    if body.lower() in _WORDS:
        return name, _WORDS[body.lower()]
    if spec := _tensor(body):
        return name, spec
    if body.startswith(("{", "[")):
        return name, _nested(_json(body, text), text, 0)
    if name and re.fullmatch(r"-?[0-9]*\.[0-9]+", body):
        return name, float(body)
    raise _malformed(text)


def _unquoted(text: str) -> str:
    text = text.strip().strip("\ufeff")
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] in "'\"" else text


def _tensor(text: str) -> TensorSpec | None:
    shape, colon, dtype = (part.strip() for part in text.partition(":"))
    bracketed = _BRACKETED.fullmatch(shape)
    sizes = bracketed[bracketed.lastindex or 0].strip() if bracketed else shape
    if not shape or shape == "[]" or not _SIZES.fullmatch(sizes):
        return None
    dimensions = tuple(map(int, re.findall("[0-9]+", sizes)))
    if len(dimensions) > MAX_DIMENSIONS:
        raise InvalidInput(f"An input has more than {MAX_DIMENSIONS} dimensions. Check its shape.")
    if not colon:
        return TensorSpec(dimensions)
    dtype = dtype.lower().removeprefix("torch.")
    if dtype not in _SPELLINGS:
        raise InvalidInput(str(unknown("dtype", dtype, _DTYPES, f"Use {', '.join(_DTYPES)}.")))
    return TensorSpec(dimensions, _SPELLINGS[dtype])


def _json(body: str, text: str) -> Any:
    try:
        # Python's quotes are what many will type.
        return json.loads(body if '"' in body else body.replace("'", '"'))
    except (ValueError, RecursionError):
        raise _malformed(text) from None


def _nested(value: Any, text: str, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise InvalidInput(f"An input is nested more than {MAX_NESTING} deep. Use a factory.")
    if isinstance(value, dict):
        return {key: _nested(item, text, depth + 1) for key, item in value.items()}
    if isinstance(value, list) and not _is_shape(value):
        return [_nested(item, text, depth + 1) for item in value]
    # Any other string is a word that the model takes as it is.
    if isinstance(value, list) or (isinstance(value, str) and re.match(r"\s*[-0-9(\[]", value)):
        if spec := _tensor(str(value)):
            return spec
        raise _malformed(text)
    return value


def _is_shape(values: list[Any] | tuple[Any, ...]) -> bool:
    return bool(values) and all(type(value) is int for value in values)


def _malformed(text: str) -> InvalidInput:
    open_size = re.search(r"(?:^|[=(\[,x\s])(?:-1|None|\?|[NB])\s*[,x)\]]", text)
    advice = "Give every dimension a size: a trace is one run." if open_size else _FORMS
    return InvalidInput(f"{text[:200]!r} is not an input. {advice}")


def _format_input(name: str, value: Any) -> str:
    prefix = f"{name}=" if name else ""
    if isinstance(value, TensorSpec):
        return f"{prefix}{value}"
    text = json.dumps(value, default=str)
    return f"{prefix}{text}" if _has_tensor(value) else f"{name}:={text}"


def _has_tensor(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_has_tensor, value.values() if isinstance(value, dict) else value))
    return isinstance(value, TensorSpec)
