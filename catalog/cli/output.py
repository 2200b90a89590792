"""Files that commands write."""

import os
from pathlib import Path

from catalog.errors import InvalidInput

# A slip of the hand, or of tab completion, must not replace a model's code or weights.
_PRECIOUS = {".py", ".ipynb", ".yaml", ".yml", ".zip", ".pt", ".pth", ".ckpt", ".safetensors"}


def check_writable(path: Path) -> None:
    """Fail before a long trace, and not after it."""
    if path.is_dir():
        raise InvalidInput(f"{path} is a folder. Name a file in it.")
    if path.suffix.lower() in _PRECIOUS and path.exists():
        raise InvalidInput(f"That would replace {path}. Name another file.")
    if not path.parent.is_dir():
        raise InvalidInput(f"There is no folder {path.parent} to write {path.name} in.")


def write_file(path: Path, text: str) -> None:
    """Replace a file in one step, so that a failure leaves the old one whole."""
    check_writable(path)
    if path.exists() and not path.is_file():  # Such as /dev/stdout, which must stay what it is.
        path.write_bytes(text.encode())
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_bytes(text.encode())
        draft.replace(target)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)
