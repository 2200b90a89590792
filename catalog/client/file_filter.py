"""Which files of a folder go into an upload, and why the others stay behind."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from catalog.home import catalog_home
from catalog.textfiles import read_text

OWN_RULES = ".catalogignore"
CLUTTER = "hidden or generated"

_CLUTTER = GitIgnoreSpec.from_lines(
    [".*", "__pycache__/", "*.pyc", "node_modules/", "site-packages/", "*.egg-info/", "__MACOSX/"]
)
_SECRET_NAME = re.compile(
    r"""
      .*\.(pem|key|p12|pfx|jks|keystore|kdbx|ppk|env|tfvars|tfstate|token|secret)
    | id_(rsa|dsa|ecdsa|ed25519).* | _netrc | kubeconfig.* | kaggle\.json | pip\.conf
    | (secrets|credentials)\.py
    | (.*[._-])?(secrets?|credentials?|creds|passwords?|token|api[_-]?keys?|service[_-]?account)
      (\.(json|ya?ml|toml|txt|ini|cfg|conf|csv))?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")
HEAD_BYTES = 16_384


@dataclass
class FileSelection:
    """Files by their name in the upload, and the reason for each that was left out."""

    files: dict[str, Path] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


def select_files(root: Path, wanted: Callable[[Path], bool] = lambda path: True) -> FileSelection:
    """Sort the `wanted` files under `root` into those to upload and those to leave out."""
    found = FileSelection()
    root = root.resolve()
    for path, reason in _walk(root, wanted, [], _rules(root / OWN_RULES)):
        if reason:
            found.left_out[_relative(path, root)] = reason
        else:
            found.files[_relative(path, root)] = path
    return found


def reason_by_name(name: str) -> str | None:
    """Return why a path is left out, if it is. A folder's name ends in "/"."""
    if _CLUTTER.match_file(name):
        return CLUTTER
    if any(_SECRET_NAME.fullmatch(part) for part in name.split("/")):
        return "may be a secret"
    return None


def reason_by_content(head: bytes) -> str | None:
    """Return why a file with these first `HEAD_BYTES` is left out, if it is."""
    return "holds a private key" if _PRIVATE_KEY.search(head) else None


def _walk(
    folder: Path,
    wanted: Callable[[Path], bool],
    git_rules: list[tuple[Path, GitIgnoreSpec]],
    own_rules: GitIgnoreSpec,
) -> Iterator[tuple[Path, str | None]]:
    git_rules = [(folder, _rules(folder / ".gitignore")), *git_rules]
    root = git_rules[-1][0]
    for path in sorted(filter(wanted, folder.iterdir())):
        ignored = own_rules.check_file(_relative(path, root)).include
        reason = _never(path, root)
        if ignored:
            reason = f"in {OWN_RULES}"
        elif ignored is None:  # False is a "!" line, which overrules the guesses below.
            reason = reason or _guess(path, git_rules)
        if reason or not path.is_dir():
            yield path, reason
        else:
            yield from _walk(path, wanted, git_rules, own_rules)


def _never(path: Path, root: Path) -> str | None:
    if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(root)):
        return "a link to a folder, or out of this one"
    if not (path.is_dir() or path.is_file()):
        return "not a plain file"
    if path.name == ".git":
        return CLUTTER
    if path.is_dir() and any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")):
        return "a virtual environment"
    if path == catalog_home().resolve():
        return "the catalog's own data"
    return None


def _guess(path: Path, git_rules: list[tuple[Path, GitIgnoreSpec]]) -> str | None:
    root = git_rules[-1][0]
    if reason := reason_by_name(path.name + "/" * path.is_dir()):
        return reason
    if path.is_symlink() and (reason := reason_by_name(_relative(path.resolve(), root))):
        return reason
    for folder, rules in git_rules:  # The nearest file with a matching rule decides, as in git.
        ignored = rules.check_file(_relative(path, folder)).include
        if ignored:
            return "in .gitignore"
        if ignored is not None:
            break
    if path.is_file():
        with path.open("rb") as file:
            return reason_by_content(file.read(HEAD_BYTES))
    return None


def _rules(path: Path) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(read_text(path).splitlines() if path.is_file() else [])


def _relative(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix() + "/" * path.is_dir()
