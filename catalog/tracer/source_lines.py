"""Finds the line of model code behind an op, as `package/file.py:line`."""

import inspect
import sys
import sysconfig
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch

_TORCH = Path(torch.__file__).parent
_TRITON = _TORCH.with_name("triton")
_STDLIB = Path(sysconfig.get_path("stdlib"))
_TRACER = Path(__file__).parent

# For each file name: its label, and whether it is the model's own code. No label for plumbing.
_FILES: dict[str, tuple[str | None, bool]] = {}


def run_model(run: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call the model for `trace`. The frames above this one are no part of the model."""
    return run(*args, **kwargs)


RUN_MODEL_CODE = run_model.__code__


def model_frame(frame: FrameType | None) -> FrameType | None:
    """From `frame` outwards, return the first outside torch, or else the first in torch.nn."""
    in_torch = None
    while frame is not None:
        code = frame.f_code
        label, is_own = _FILES.get(code.co_filename) or _classify(code.co_filename)
        if is_own:
            return frame
        if label is None:
            if code is RUN_MODEL_CODE:
                break
        elif in_torch is None:
            in_torch = frame
        frame = frame.f_back
    return in_torch


def line_of(frame: FrameType | None) -> str | None:
    """Describe a frame that `model_frame` returned."""
    return frame and f"{_FILES[frame.f_code.co_filename][0]}:{frame.f_lineno}"


def current_line() -> str | None:
    return line_of(model_frame(sys._getframe().f_back))


def caller_of(code: CodeType) -> CodeType | None:
    """Return what called the innermost running frame of `code`, if there is one."""
    frame = sys._getframe().f_back
    while frame is not None and frame.f_code is not code:
        frame = frame.f_back
    return frame.f_back.f_code if frame and frame.f_back else None


@lru_cache(maxsize=1024)
def forward_codes(kind: type) -> tuple[CodeType, ...]:
    """Return the code of each `forward` that a class defines or inherits, nearest first."""
    forwards = (vars(base).get("forward") for base in kind.__mro__ if base is not torch.nn.Module)
    found = (getattr(inspect.unwrap(f), "__code__", None) for f in forwards if f is not None)
    return tuple(code for code in found if code is not None)


def forward_line(kind: type) -> str | None:
    """Return where a class defines its forward."""
    code = next(iter(forward_codes(kind)), None)
    if code is None or code.co_filename.startswith("<"):
        return None
    return f"{_label(Path(code.co_filename))}:{code.co_firstlineno}"


def _classify(filename: str) -> tuple[str | None, bool]:
    path = Path(filename)
    entry: tuple[str | None, bool]
    if path.is_relative_to(_TORCH):
        is_module = "modules" in path.parts[len(_TORCH.parts) :] and path.name != "module.py"
        entry = (_label(path) if is_module else None, False)
    elif (
        path.is_relative_to(_TRACER)
        or path.is_relative_to(_TRITON)
        or (path.is_relative_to(_STDLIB) and "site-packages" not in path.parts)
        # Code that torch.fx generates is numbered by how much it has generated before.
        or filename.startswith(("<frozen", "<eval_with_key"))
    ):
        entry = (None, False)
    else:
        entry = (_label(path), True)
    _FILES[filename] = entry
    return entry


def _label(path: Path) -> str:
    parts = [path.name]
    for folder in path.absolute().parents:
        if path.name.startswith("<") or not (folder / "__init__.py").is_file():
            break
        parts.append(folder.name)
    return "/".join(reversed(parts))
