"""Turns whatever a model raises into one error, with the user's part of the traceback."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from catalog.errors import CatalogError, TraceError

_MACHINERY = (Path(torch.__file__).parent, Path(__file__).parents[1])
_MOST_FRAMES = 12
_MOST_CHARACTERS = 4000


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """The original stays as `__cause__`, for a caller that falls back when memory runs out."""
    try:
        yield
    except CatalogError:
        raise
    except (Exception, SystemExit) as error:
        raise TraceError(_message(doing, error)) from error


def _message(doing: str, error: BaseException) -> str:
    summary = "".join(traceback.format_exception_only(error)).strip()
    if isinstance(error, SyntaxError) and error.filename:
        summary = summary.replace(error.filename, _short(error.filename))
    frames = [
        (_short(frame.filename), frame.lineno or 0, frame.name, frame.line)
        for frame in traceback.extract_tb(error.__traceback__)
        if _is_users(frame.filename)
    ]
    lines = [f"{doing} failed:", *traceback.format_list(frames[-_MOST_FRAMES:])]
    lines += [summary[:_MOST_CHARACTERS], _advice(error)]
    return "\n".join(line.rstrip("\n") for line in lines if line)


def _is_users(file: str) -> bool:
    is_python = file.startswith("<frozen") or file.endswith(
        ("importlib/__init__.py", "contextlib.py")
    )
    return not is_python and not any(map(Path(file).is_relative_to, _MACHINERY))


def _short(file: str) -> str:
    roots = [Path(root).resolve() for root in sys.path]
    inside = [Path(file).relative_to(root) for root in roots if Path(file).is_relative_to(root)]
    return min(inside, key=lambda path: len(path.parts), default=Path(Path(file).name)).as_posix()


def _advice(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return 'The code called exit. Keep a script\'s own work under `if __name__ == "__main__":`.'
    if "for argument #1 'indices'" in str(error):
        return "An input that holds indices needs its dtype, as in 1x16:int64."
    if "more than 1 value per channel when training" in str(error):
        return "The model is in train mode. Use eval mode, or a batch of 2."
    if 'missing the required "forward"' in str(error):
        return "Name the method to call with --method, or use catalog.record."
    if "attempted relative import" in str(error):
        return "Name the file as part of its package: FOLDER:package.module:factory."
    return ""
