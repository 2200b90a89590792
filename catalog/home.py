"""The folder that holds the local stack's state."""

import os
from pathlib import Path


def catalog_home() -> Path:
    """Return `CATALOG_HOME`, or `~/.torch-catalog`."""
    return Path(os.environ.get("CATALOG_HOME") or "~/.torch-catalog").expanduser().absolute()
