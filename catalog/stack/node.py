"""Finding a Node that can build the dashboard. The package build imports this."""

import os
import shutil
import subprocess
import sys


def has_node() -> bool:
    """Return whether PATH has npm and a Node that Vite accepts."""
    if not shutil.which("npm"):
        return False
    try:
        printed = subprocess.check_output(["node", "--version"], text=True, timeout=60)
        version = tuple(map(int, printed.lstrip("v").split(".")[:2]))
    except (OSError, ValueError, subprocess.SubprocessError):
        return False
    return (20, 19) <= version < (21, 0) or version >= (22, 12)


def path_with_node() -> str:
    """Return a PATH that has Node and npm, installing them if this one does not."""
    path = os.environ.get("PATH", os.defpath)
    if has_node():
        return path
    from catalog.stack.cache import conda_prefix

    prefix = conda_prefix("node", "Node", "nodejs >=22.12,<25")
    return os.pathsep.join([str(prefix if sys.platform == "win32" else prefix / "bin"), path])
