"""Reads the plainest and most frequent command lines without Typer.

Typer loads pydantic to build a command, which takes longer than all the rest of a question.
Whatever is not recognised here, and so every mistake, is left to it.
"""

from typing import Any

_QUESTIONS = ("feeders", "consumers", "upstream", "downstream")
_FLAGS = ("--json", "--grad", "--cypher")


def plain_question(name: str, arguments: list[str]) -> dict[str, Any] | None:
    """Return the keyword arguments of the command `name`, or None if Typer must read them."""
    if name not in _QUESTIONS:
        return None
    options: dict[str, Any] = {}
    positional = []
    words = iter(arguments)
    for word in words:
        if word in _FLAGS:
            options[word.removeprefix("--")] = True
        elif word == "--depth" and (depth := next(words, "")).isdecimal():
            options["depth"] = int(depth)
        elif word == "--by" and (by := next(words, "")) in ("module", "call"):
            options["by"] = by
        elif word.startswith("-"):
            return None
        else:
            positional.append(word)
    if len(positional) != 2:
        return None
    return {"model": positional[0], "layer": positional[1], **options}
