"""What a job may see of its host: some paths, and some environment variables."""

import mimetypes
import os
import site
import sys
from collections.abc import Iterator
from pathlib import Path

from catalog.home import catalog_home
from catalog.settings.connections import ConnectionSettings
from catalog.settings.sources import SourceSettings
from catalog.settings.worker import WorkerSettings

_SYSTEM = [
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime", "/etc/passwd", "/etc/group"),
    # Landlock cannot hide a file, and libraries fail on one that exists and cannot be read.
    *map(str, mimetypes.knownfiles),
    *("/etc/os-release", "/etc/lsb-release", "/etc/debian_version", "/etc/timezone", "/etc/fonts"),
    *("/etc/protocols", "/etc/services", "/etc/ssl/certs", "/etc/pki/ca-trust/extracted"),
    *("/sys/devices/system/cpu", "/sys/devices/system/node"),
]
_FOR_GPUS = ["/sys/bus/pci", "/sys/devices", "/sys/module"]
_INHERITED = [
    *("PATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH", "CUDA_DEVICE_ORDER"),
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "PYTORCH_CUDA_ALLOC_CONF"),
    *(f"CATALOG_{name.upper()}" for name in SourceSettings.model_fields),
]


def readable_paths(device: str, settings: WorkerSettings) -> list[str]:
    """The system, Python and its packages, less the catalog's data wherever that lies."""
    prefixes = {sys.prefix, sys.base_prefix, sys.exec_prefix, sys.base_exec_prefix}
    wanted: list[str | Path] = [
        *_SYSTEM,
        *(_FOR_GPUS if device != "cpu" else []),
        *prefixes,
        *_interpreter_links(),
        *_listed(os.environ.get("LD_LIBRARY_PATH", "")),
        *_listed(settings.runner_paths),
        *_importable([Path(prefix) for prefix in prefixes]),
    ]
    files = ConnectionSettings.load().files_url.removeprefix("file://")
    private = [catalog_home().resolve()]
    if files and "://" not in files:
        private.append(Path(files).expanduser().resolve())
    paths = {part for path in wanted for part in _without(Path(path).absolute(), private)}
    return sorted(str(path) for path in paths if paths.isdisjoint(path.parents))


def device_files(device: str) -> list[str]:
    if device == "cpu":
        return []
    # WSL reaches its GPU through dxg.
    return [str(path) for name in ("nvidia*", "dxg") for path in sorted(Path("/dev").glob(name))]


def environment(device: str, scratch: Path, settings: WorkerSettings) -> dict[str, str]:
    names = [*_INHERITED, *(name.strip() for name in settings.runner_variables.split(","))]
    python_path = [str(Path(path).absolute()) for path in _listed(os.environ.get("PYTHONPATH", ""))]
    if site.ENABLE_USER_SITE:  # It would be looked for under the job's own HOME.
        user_site = {"PYTHONUSERBASE": site.getuserbase()}
    else:
        user_site = {"PYTHONNOUSERSITE": "1"}
    return {
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "USER": "runner",
        "PYTHONPATH": os.pathsep.join(python_path),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        # Fail at once, in place of retrying a network that is not there.
        "HF_HUB_OFFLINE": "1",
        # A library that asks whether there is a GPU must not start CUDA before the fork.
        "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
        "CUDA_VISIBLE_DEVICES": _visible_gpu(device),
        **user_site,
        **{name: os.environ[name] for name in names if name in os.environ},
    }


def _visible_gpu(device: str) -> str:
    """Show the slot's GPU alone, so that a factory's own `.cuda()` lands on it too."""
    if device == "cpu":
        return ""
    index = int(device.removeprefix("cuda:"))
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return str(index)
    return "".join(visible.split(",")[index : index + 1])


def _listed(paths: str) -> list[str]:
    return [path for path in paths.split(os.pathsep) if path]


def _interpreter_links() -> Iterator[Path]:
    """A virtual environment's python is a chain of links, which may pass through other folders."""
    path = Path(sys.executable)
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent / path.readlink()))
        prefix = path.parent.parent
        yield prefix if prefix.resolve() == Path(sys.base_prefix).resolve() else path


def _importable(prefixes: list[Path]) -> Iterator[Path]:
    """Code outside the interpreter's folders: editable installs and PYTHONPATH."""
    for entry in (Path(entry).absolute() for entry in sys.path if entry):
        if not entry.exists() or any(map(entry.is_relative_to, prefixes)):
            continue
        if entry.is_file() or entry.name.endswith("-packages"):
            yield entry
        else:  # A checkout, which may hold secrets beside its code.
            yield from filter(_is_code, entry.iterdir())
    for name, finder in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools maps these without sys.path.
            for target in getattr(finder, "MAPPING", {}).values():
                yield from (Path(target), Path(f"{target}.py"))


def _is_code(path: Path) -> bool:
    if path.name.startswith("."):
        return False
    if path.suffix in (".py", ".so", ".dist-info", ".egg-info", ".libs"):
        return True
    return any(path.glob("*.py")) or any(path.glob("*/__init__.py"))


def _without(path: Path, private: list[Path]) -> Iterator[Path]:
    """Cover `path` but for the private folders in it."""
    real = path.resolve()
    if not path.exists() or real in private:
        return
    if any(folder.is_relative_to(real) for folder in private):
        for child in path.iterdir():
            if not child.is_symlink():
                yield from _without(child, private)
    else:
        yield path
