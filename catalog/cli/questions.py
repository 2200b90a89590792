"""A command for each row in the table of questions."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any, cast

import typer

from catalog.cli import contents, flow
from catalog.cli.options import Json, Model, ShowCypher, split_commas
from catalog.cli.output import Asked, Body, note, show, show_fields, show_table
from catalog.client import Client
from catalog.graph.analysis.questions import (
    QUESTIONS,
    REQUIRED,
    Parameter,
    QuestionSpec,
    set_signature,
)

# How to print an answer, by the name of its function. Any other is printed as a plain table.
_PRINTERS: dict[str, Callable[[Asked, Body], None]] = {
    "related": flow.show_related,
    "path": flow.show_path,
    "edges": flow.show_edges,
    "tree": contents.show_tree,
    "ops": contents.show_ops,
    "op": contents.show_op,
    "costliest": contents.show_costliest,
}
# Flags that change only what is printed.
_PRINTING_FLAGS = {
    "tree": [Parameter("settings", bool, "Add modules' settings.", False)],
    "ops": [Parameter("aten", bool, "Add the aten ops under each.", False)],
}
_ENVELOPE = ("blind_spots", "cypher", "parameters")


def __getattr__(name: str) -> Callable[..., None]:
    if name not in QUESTIONS:
        raise AttributeError(name)
    return _command(QUESTIONS[name])


def _command(question: QuestionSpec) -> Callable[..., None]:
    def command(model: str, json: bool = False, cypher: bool = False, **options: Any) -> None:
        arguments = {p.name: _value(p, options.get(p.name, p.default)) for p in question.parameters}
        client = Client()
        body = client.ask(model, question.name, limit=options.get("limit"), **arguments)
        asked = Asked(client, model, question.name, options | arguments)
        printer = _PRINTERS.get(question.function.partition(":")[2], _show_plainly)
        show(body, lambda body: printer(asked, body), json, cypher)

    fields: list[tuple[str, Any, Any]] = [("model", Model, REQUIRED)]
    for parameter in (*question.parameters, *_PRINTING_FLAGS.get(question.name, ())):
        fields.append((parameter.name, _annotation(parameter), parameter.default))
    if question.top:
        limit = typer.Option("--limit", "-n", min=1, help="Show only this many.")
        fields.append(("limit", Annotated[int, limit], question.top))
    fields += [("json", Json, False), ("cypher", ShowCypher, False)]
    set_signature(command, fields)
    command.__doc__ = question.help
    return command


def _annotation(parameter: Parameter) -> Any:
    kind: Any = list[str] if parameter.kind is list else parameter.kind
    if parameter.choices:
        kind = cast(Any, StrEnum)(parameter.name, {choice: choice for choice in parameter.choices})
    if parameter.default is REQUIRED:
        return Annotated[kind, typer.Argument(metavar=parameter.name.upper(), help=parameter.help)]
    flags = parameter.flags or (f"--{parameter.name.replace('_', '-')}",)
    kind = kind | None if parameter.default is None else kind
    return Annotated[kind, typer.Option(*flags, help=parameter.help)]


def _value(parameter: Parameter, given: Any) -> Any:
    if parameter.kind is list:
        return split_commas(given) or None
    return str(given) if parameter.choices else given


def _show_plainly(_: Asked, body: Body) -> None:
    if "items" not in body:
        show_fields({name: value for name, value in body.items() if name not in _ENVELOPE})
    elif body["items"]:
        names = list(body["items"][0])
        rows = ([item.get(name) for name in names] for item in body["items"])
        show_table([name.upper() for name in names], rows)
    else:
        note("Nothing was found.")
