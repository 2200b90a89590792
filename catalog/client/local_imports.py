"""The local code that a file needs, found where a trace on this machine would find it."""

import ast
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from catalog.client.file_filter import FileSelection, select_files


def with_local_imports(
    file: Path, start: Path, imports: set[str] | None = None
) -> tuple[str, FileSelection]:
    """Return the file's name in the upload, and the upload. `start` is the working folder.

    `imports` are the modules that the file needs, if it is not Python source.
    """
    file, start = file.parent.resolve() / file.name, start.resolve()
    home = file.parent
    while (home / "__init__.py").is_file() and home.name.isidentifier():
        home = home.parent
    roots = [home, start, start / "src"] if home.is_relative_to(start) else [home]
    files, top = {file}, home
    left_out: dict[str, str] = {}
    names = {file.relative_to(home).parts[0], *_imported(file)} if imports is None else imports
    seen = set(names)
    while names:
        fresh: set[Path] = set()
        for root in filter(Path.is_dir, dict.fromkeys(roots)):
            found = select_files(root, _code_of(names, root))
            fresh.update(found.files.values())
            left_out |= {name: why for name, why in found.left_out.items() if root / name != file}
            if found.files and root != home:
                top = start
        files |= fresh
        names = {name for path in fresh for name in _imported(path)} - seen
        seen |= names
    named = {path.relative_to(top).as_posix(): path for path in files}
    return file.relative_to(top).as_posix(), FileSelection(named, left_out)


def _code_of(names: set[str], root: Path) -> Callable[[Path], bool]:
    def is_wanted(path: Path) -> bool:
        if path.parent != root:
            return path.suffix == ".py" or (path.is_dir() and path.name != "__pycache__")
        if not path.is_dir():
            return path.suffix == ".py" and path.stem in names
        # A plain folder, such as `datasets/`, gives way to an installed package of that name.
        return path.name in names and (
            (path / "__init__.py").is_file() or not _installed(path.name)
        )

    return is_wanted


def _installed(name: str) -> bool:
    spec = PathFinder.find_spec(name)
    return name in sys.stdlib_module_names or (spec is not None and spec.origin is not None)


def _imported(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, RecursionError):
        return  # The worker reports this with its line, if the file is ever imported.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
