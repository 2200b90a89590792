"""Imports the libraries that are optional extras."""

from importlib import import_module
from typing import Any

from catalog.errors import TraceError


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise TraceError(
            f"This source needs {module}, which is not installed where the model is built. "
            f"Run `pip install {module}` there, or install torch-catalog with its [{extra}] extra."
        ) from None
