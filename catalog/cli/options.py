"""Arguments and options that many commands share, and readers for what people type in them."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from catalog.errors import InvalidInput
from catalog.textfiles import read_text, typed_value

Model = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="name, name:3, name@alias or a saved graph's .json path."),
]
Stored = Annotated[str, typer.Argument(metavar="MODEL", help="name, name:3 or name@alias.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="A model's name.")]
Json = Annotated[bool, typer.Option("--json", help="Print the HTTP response body.")]
ShowCypher = Annotated[
    bool, typer.Option("--cypher", "--show-cypher", help="Show the query that answered.")
]
Depth = Annotated[
    int | None,
    typer.Option("--depth", "-d", help="Answer with the modules this many levels below the root."),
]
Types = Annotated[
    list[str] | None,
    typer.Option(
        "--type", "--types", "-t", help="Use the outermost modules of these classes as nodes."
    ),
]
ProfileDevice = Annotated[
    str | None,
    typer.Option("--device", help="Which profile: cpu, cuda, meta, or part of a GPU's name."),
]
Limit = Annotated[int | None, typer.Option("--limit", "-n", min=1, help="Show only this many.")]
TIME_HELP = "A month (2026-03), a day or an ISO time; UTC unless it has an offset."

_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}


def pairs(texts: Iterable[str] | None, option: str) -> dict[str, str]:
    """Read the values of an option that is repeated as NAME=VALUE."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise InvalidInput(f"{option} takes NAME=VALUE, not {text!r}.")
        if name in found:
            raise InvalidInput(f"{option} gives {name!r} twice. Keep one.")
        found[name] = value
    return found


def typed_pairs(texts: Iterable[str] | None, option: str) -> dict[str, Any]:
    return {name: typed_value(value) for name, value in pairs(texts, option).items()}


def split_commas(texts: Iterable[str] | None) -> list[str]:
    return [part.strip() for text in texts or () for part in text.split(",") if part.strip()]


def description_text(text: str | None) -> str | None:
    """Read the file that "@FILE" names. A description such as "@ana's model" is itself."""
    if text and re.fullmatch(r"@\S+", text):
        return read_text(Path(text[1:]).expanduser())
    return text


def amount(text: str | None, option: str) -> int | None:
    """Read "25000000", "25,000,000", "2.5e7" or "25M"."""
    if text is None:
        return None
    digits = re.sub(r"[,_](?=\d{3}(\D|$))", "", text.strip().lower())
    match = re.fullmatch(r"(\d+(?:\.\d+)?(?:e\d{1,2})?) ?([kmbgt]?)", digits)
    if not match:
        raise InvalidInput(f"{option} takes a number such as 25000000, 25M or 1.5B, not {text!r}.")
    return round(float(match[1]) * _MULTIPLES[match[2]])
