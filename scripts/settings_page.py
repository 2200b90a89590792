"""Writes docs/settings.md from the settings themselves. A test fails when the two differ."""

import importlib
import pkgutil
import shlex
from pathlib import Path

from pydantic import SecretStr

import catalog.settings
from catalog.settings.base import Section

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
INTRODUCTION = """# Settings

Each setting is an environment variable, shown here with its default. To change one for the local
stack, export it, and then run `catalog down` and `catalog up`. Sizes are in bytes.
`CATALOG_HOME` (default `~/.torch-catalog`) is the folder of the local stack's data and token.

`python scripts/settings_page.py` writes this page.
"""


def sections() -> list[type[Section]]:
    for module in pkgutil.iter_modules(catalog.settings.__path__):
        importlib.import_module(f"catalog.settings.{module.name}")
    return sorted(Section.__subclasses__(), key=lambda section: section.__doc__ or "")


def as_typed(default: object) -> str:
    if isinstance(default, SecretStr):
        return default.get_secret_value()
    if isinstance(default, tuple):
        return ",".join(map(as_typed, default))
    return (
        ""
        if default in (None, {})
        else str(default).lower()
        if isinstance(default, bool)
        else str(default)
    )


def render() -> str:
    lines = [INTRODUCTION]
    for section in sections():
        lines += [f"## {section.__doc__}", ""]
        for name, field in section.model_fields.items():
            default, meaning = as_typed(field.default), " ".join((field.description or "").split())
            lines.append(
                f"- `CATALOG_{name.upper()}={shlex.quote(default) if default else ''}`: {meaning}"
            )
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render())
