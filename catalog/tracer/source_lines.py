"""Finds the line of model code behind an op, as `package/file.py:line`."""

import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType

import torch

_TORCH = Path(torch.__file__).parent
_TRITON = _TORCH.with_name("triton")
_STDLIB = Path(sysconfig.get_path("stdlib"))
_TRACER = Path(__file__).parent

# For each file name: its label, and whether it is the model's own code. No label for plumbing.
_FILES: dict[str, tuple[str | None, bool]] = {}
# The code that calls the model for `trace`. What lies above it is no part of the model.
BOUNDARY: set[CodeType] = set()


def current_line(skip: int = 2) -> str | None:
    """Return the innermost line outside torch, or else the innermost one of a torch module.

    The first `skip` frames are known to be the tracer's.
    """
    frame: FrameType | None = sys._getframe(skip)
    in_torch = None
    while frame is not None:
        code = frame.f_code
        label, is_own = _FILES.get(code.co_filename) or _classify(code.co_filename)
        if is_own:
            return f"{label}:{frame.f_lineno}"
        if label is None:
            if code.co_name == "run_model" and code in BOUNDARY:
                break
        elif in_torch is None:
            in_torch = frame
        frame = frame.f_back
    if in_torch is None:
        return None
    return f"{_FILES[in_torch.f_code.co_filename][0]}:{in_torch.f_lineno}"


@lru_cache(maxsize=1024)
def forward_line(kind: type) -> str | None:
    """Return where a class defines its forward."""
    forward = next((vars(k)["forward"] for k in kind.__mro__ if "forward" in vars(k)), None)
    while hasattr(forward, "__wrapped__"):
        forward = forward.__wrapped__  # type: ignore[union-attr]
    code = getattr(forward, "__code__", None)
    if code is None or code.co_name == "_forward_unimplemented" or code.co_filename[:1] == "<":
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
