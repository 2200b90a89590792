"""The `mlflow:` source: a model that mlflow.pytorch saved, exported or pickled."""

import json
import platform
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from catalog.errors import InvalidInput
from catalog.sources import factories, mlflow_store, model_files, saved_models
from catalog.sources.example import Example, example_batch
from catalog.sources.input_specs import Inputs, TensorSpec
from catalog.sources.request import TraceRequest

_TOKENS = 16
# What a pickle calls to rebuild a function from its bytecode.
_CODE_MAKERS = ("_make_function", "_make_skel_func", "_builtin_type", "CodeType")


class _Formal(NamedTuple):
    """One input of a signature."""

    name: str | None
    # -1 for a size that varies.
    shape: list[int]
    dtype: str


@contextmanager
def open_mlflow(request: TraceRequest, folder: Path | None) -> Iterator[Callable[[], Example]]:
    spec = request.spec
    with ExitStack() as stack:
        if spec.local_path:
            folder = (folder or Path()) / spec.local_path
        elif folder is None:
            request.require_trust()  # Before a download that may take minutes.
            folder = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="catalog-mlflow-"))
            )
            mlflow_store.fetch(spec.location, folder)
        mlmodel = mlflow_store.read_mlmodel(folder)
        folder = folder.resolve()
        parts = {part: folder / path for part, path in mlflow_store.part_paths(mlmodel).items()}
        file = mlflow_store.model_file(folder, mlmodel)
        _check_python(file, mlmodel)
        stack.enter_context(factories.importable(parts.get("code")))
        example = saved_models.load(file, file.name, request)
        if file.suffix != model_files.EXPORTED_SUFFIX:
            model = example.model.eval()  # As MLflow serves it.
            example = replace(
                example, inputs=partial(_inputs, model, mlmodel, parts.get("example"))
            )
        if (revision := folder / mlflow_store.REVISION).is_file():
            example = replace(example, revision=revision.read_text().strip()[:64])
        yield lambda: example


def _check_python(file: Path, mlmodel: dict[str, Any]) -> None:
    """cloudpickle saves a script's classes as bytecode, which crashes any other Python."""
    flavor = mlmodel["flavors"].get("python_function")
    saved_by = str(flavor.get("python_version") or "") if isinstance(flavor, dict) else ""
    here = platform.python_version()
    if not saved_by or saved_by.split(".")[:2] == here.split(".")[:2]:
        return
    with model_files.opened(file) as stream:
        if model_files.check_model(stream, file.name) == "exported":
            return
        summary = model_files.scan(stream, file.name)
    if summary.has_module is None or any(name in _CODE_MAKERS for _, name in summary.names):
        raise InvalidInput(
            f"The model was pickled by Python {saved_by} with its code in it, and Python {here} "
            "cannot run that code. Use `catalog publish --trust` under the same Python, or log "
            'the model again with serialization_format="pt2".'
        )


def _inputs(model: nn.Module, mlmodel: dict[str, Any], example: Path | None) -> Inputs:
    formals = _formals(mlmodel)
    if example and example.is_file():
        values = _from_example(model, json.loads(example.read_bytes()), formals)
    elif formals:
        values = [(formal.name, _spec(formal, example_batch(model))) for formal in formals]
    else:
        raise InvalidInput(
            "The model was logged with no input example and no signature, so its inputs are "
            "unknown. Give each as in --input 1x3x224x224."
        )
    if all(name in signature(model.forward).parameters for name, _ in values):
        return Inputs((), {str(name): value for name, value in values})
    return Inputs(tuple(value for _, value in values), {})


def _formals(mlmodel: dict[str, Any]) -> list[_Formal]:
    entries = json.loads((mlmodel.get("signature") or {}).get("inputs") or "[]")
    if entries and entries[0]["type"] != "tensor":
        # MLflow hands a table's columns to the model as one matrix.
        return [_Formal(None, [-1, len(entries)], "float32")]
    return [
        _Formal(entry.get("name"), entry["tensor-spec"]["shape"], entry["tensor-spec"]["dtype"])
        for entry in entries
    ]


def _spec(formal: _Formal, batch: int) -> TensorSpec:
    is_float = formal.dtype.startswith("float")
    if is_float and -1 in formal.shape[1:]:
        raise InvalidInput(
            f"The model's signature leaves sizes open, in {formal.shape}. Give each input as in "
            "--input 1x3x224x224."
        )
    sizes = (
        size if size >= 0 else _TOKENS if at else batch for at, size in enumerate(formal.shape)
    )
    return TensorSpec(tuple(sizes), None if is_float else formal.dtype)


def _from_example(model: nn.Module, saved: Any, formals: list[_Formal]) -> list[tuple[Any, Any]]:
    like = next((w for w in model.parameters() if w.is_floating_point()), torch.empty(0))
    if isinstance(saved, dict) and "data" in saved and saved.keys() <= {"columns", "data", "index"}:
        return [(None, torch.tensor(saved["data"], dtype=like.dtype))]
    if isinstance(saved, dict) and list(saved) == ["inputs"]:  # As MLflow 2 wrapped it.
        saved = saved["inputs"]
    dtypes = {formal.name: formal.dtype for formal in formals}
    if isinstance(saved, dict):
        named = list(saved.items())
    elif len(formals) > 1:
        named = [(formal.name, data) for formal, data in zip(formals, saved, strict=True)]
    else:
        named = [(next(iter(dtypes), None), saved)]
    values = []
    for name, data in named:
        tensor = torch.tensor(data, dtype=getattr(torch, dtypes.get(name, ""), None))
        values.append((name, tensor.to(like.dtype) if tensor.is_floating_point() else tensor))
    return values
