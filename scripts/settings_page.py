"""Writes docs/settings.md from the settings themselves. A test fails when the two differ."""

import importlib
import pkgutil
from pathlib import Path

from pydantic import SecretStr

import catalog.settings
from catalog.settings.base import Section

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
INTRODUCTION = """# Settings

Each setting is an environment variable. `catalog up` hands its own environment to the services that
it starts, so set a variable and then run `catalog down` and `catalog up`. Sizes are in bytes.
`CATALOG_HOME` (default `~/.torch-catalog`) is the folder of the local stack's data and token.

`python scripts/settings_page.py` writes this page.
"""


def sections() -> list[type[Section]]:
    for module in pkgutil.iter_modules(catalog.settings.__path__):
        importlib.import_module(f"catalog.settings.{module.name}")
    return sorted(Section.__subclasses__(), key=lambda section: section.__doc__ or "")


def shown(default: object) -> str:
    if isinstance(default, SecretStr):
        default = default.get_secret_value()
    if isinstance(default, bool):
        return f"`{str(default).lower()}`"
    if isinstance(default, int) and default >= 2**20 and default % 2**20 == 0:
        return f"{default // 2**30} GiB" if default % 2**30 == 0 else f"{default // 2**20} MiB"
    if isinstance(default, float):
        return f"`{default:g}`"
    return f"`{default}`" if default or default == 0 else ""


def render() -> str:
    lines = [INTRODUCTION]
    for section in sections():
        lines += [f"## {section.__doc__}", "", "| Variable | Default | Meaning |", "|---|---|---|"]
        for name, field in section.model_fields.items():
            default = "" if field.default_factory or field.is_required() else shown(field.default)
            meaning = " ".join((field.description or "").split()).replace("|", "\\|")
            lines.append(f"| `CATALOG_{name.upper()}` | {default} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render())
