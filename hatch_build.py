"""Builds the dashboard into the package, for wheels and editable installs alike.

Where that cannot be done, the library installs without it. CATALOG_DASHBOARD=require makes
that an error, and CATALOG_DASHBOARD=skip does not try.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
SOURCE = ROOT / "api/dashboard"
STATIC = ROOT / "api/catalog_api/static"
# The graph view alone, for the html export.
VIEWER = ROOT / "catalog/graph/render/exports/viewer"
STAMP = STATIC / ".source"
# What catalog.stack.cache imports to install Node.
INSTALLER_NEEDS = ("filelock", "platformdirs", "py-rattler", "pydantic")

sys.path.insert(0, str(ROOT))

from catalog.errors import CatalogError  # noqa: E402
from catalog.stack.node import has_node, path_with_node  # noqa: E402


class DashboardHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        if _choice() == "skip" or _is_current() or has_node():
            return []
        return [
            line for line in self.metadata.core.dependencies if line.startswith(INSTALLER_NEEDS)
        ]

    def initialize(self, version: str, build_data: dict) -> None:
        if _choice() == "skip":
            return
        try:
            if not _is_current():
                _build()
        except (CatalogError, ImportError, OSError, subprocess.SubprocessError) as error:
            if _choice() == "require":
                raise
            self.app.display_warning(f"Installing without the dashboard: {error}")
        else:
            built = (folder.relative_to(ROOT).as_posix() for folder in (STATIC, VIEWER))
            build_data["artifacts"] += [f"/{folder}/" for folder in built]


def _choice() -> str:
    choice = os.environ.get("CATALOG_DASHBOARD") or "try"
    if choice not in ("try", "require", "skip"):
        raise ValueError(f"CATALOG_DASHBOARD is {choice!r}. It can be try, require or skip.")
    return choice


def _build() -> None:
    env = {**os.environ, "PATH": path_with_node()}
    npm = shutil.which("npm", path=env["PATH"]) or "npm"
    # Keep the linters of someone who works on the dashboard; fetch them for no one else.
    tools = "--include=dev" if (SOURCE / "node_modules/eslint").exists() else "--omit=dev"
    install = ["install", tools, "--no-save", "--ignore-scripts", "--no-audit", "--no-fund"]
    for arguments in (install, ["run", "build"]):
        subprocess.run([npm, *arguments], cwd=SOURCE, env=env, stdin=subprocess.DEVNULL, check=True)
    STAMP.write_text(_source_digest())


def _is_current() -> bool:
    return VIEWER.is_dir() and STAMP.is_file() and STAMP.read_text() == _source_digest()


def _source_digest() -> str:
    digest = hashlib.sha256()
    for folder, subfolders, names in os.walk(SOURCE):
        subfolders[:] = sorted(set(subfolders) - {"node_modules"})
        for path in (Path(folder, name) for name in sorted(names)):
            digest.update(path.relative_to(SOURCE).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()
