"""The checkout's own .venv, which quickstart.py and the other scripts make and use.

It runs on whatever `python3` is, so it needs the standard library alone.
"""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / "bin"
PYTHON = BIN / "python"
PACKAGES = ("catalog", "api/catalog_api", "workers/catalog_workers")


def run(*command, **options):
    """Run a command, and exit as it did if it fails: it has said why."""
    sys.stdout.flush()
    try:
        status = subprocess.call([str(word) for word in command], **options)
    except KeyboardInterrupt:
        status = 130
    if status:
        sys.exit(status)


def install(extra=""):
    """Install the checkout in .venv, editable, unless nothing has changed since."""
    if sys.platform == "win32":
        sys.exit("The catalog's Redis does not run on Windows. Run this inside WSL.")
    stamp = _stamp(extra)
    if PYTHON.exists() and stamp.exists() and stamp.stat().st_mtime >= _last_change():
        return
    if not PYTHON.exists():
        run(_recent_python(), "-m", "venv", "--clear", "--without-pip", VENV)
    print("Installing torch-catalog in", VENV, "(the first time, PyTorch is a large download)")
    target = ["--editable", ".[" + extra + "]" if extra else "."]
    uv = _uv()
    # uv is several times as quick, but pip may know a mirror or a certificate that uv does not.
    if not uv or subprocess.call([*uv, *target], cwd=str(ROOT)):
        run(*_pip(), "install", *target, cwd=str(ROOT))
    # uv and pip compile every package but an editable one.
    _succeeds(PYTHON, "-m", "compileall", "-q", *(ROOT / package for package in PACKAGES))
    _stamp("").touch()
    stamp.touch()


def _stamp(extra):
    return VENV / (".installed-" + (extra or "library"))


def _last_change():
    dashboard = ROOT / "api/dashboard"
    inputs = [ROOT / "pyproject.toml", *dashboard.glob("*.*"), *dashboard.glob("src/**/*")]
    return max(path.stat().st_mtime for path in inputs)


def _recent_python():
    names = ["python3." + str(minor) for minor in range(14, 10, -1)]
    for python in filter(None, [sys.executable, *map(shutil.which, names)]):
        if _succeeds(python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"):
            return python
    sys.exit("torch-catalog needs Python 3.11 or newer, and this is " + sys.version.split()[0])


def _uv():
    """Return the start of uv's install command, or None where pip has an index of its own."""
    if b"index-url" in subprocess.check_output([*_pip(), "config", "list"]):
        return None
    uv = ["uv"]
    if not _succeeds(*uv, "--version"):
        uv = [str(PYTHON), "-m", "uv"]
        if not (_succeeds(*_pip(), "install", "uv") and _succeeds(*uv, "--version")):
            return None
    # Runners see the packages read-only, so they could never save the bytecode themselves.
    options = ["--compile-bytecode", "--reinstall-package", "torch-catalog"]
    return [*uv, "pip", "install", "--python", str(PYTHON), *options]


def _pip():
    if not (BIN / "pip").exists() and not (
        _succeeds(PYTHON, "-m", "ensurepip", "--default-pip")
        # Debian and Ubuntu leave out ensurepip.
        or _succeeds(sys.executable, "-m", "pip", "--python", PYTHON, "install", "pip")
        or _succeeds("uv", "pip", "install", "--python", PYTHON, "pip")
    ):
        sys.exit("Could not put pip in .venv. On Debian or Ubuntu: sudo apt install python3-venv")
    return [str(PYTHON), "-m", "pip"]


def _succeeds(*command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    try:
        return subprocess.call([str(word) for word in command], **quiet) == 0
    except OSError:
        return False
