"""The commands that write a whole graph: for another tool, the terminal or a browser."""

import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click import Argument

from catalog.cli import options
from catalog.cli.options import BY, MODEL, PATH, UNITS, first_given, option, trace_source
from catalog.cli.output import check_writable, note, say, warn_of_blind_spots_in, write_file
from catalog.client import Client
from catalog.client.models import Model, is_saved, is_stored
from catalog.errors import InvalidInput
from catalog.names import default_model_name, parse_reference
from catalog.sources.kinds import FORMS
from catalog.sources.spec import parse_source

_MARK = b'<meta name="generator" content="torch-catalog">'


@click.command(
    params=[
        MODEL,
        option(
            "--format",
            "-f",
            help="json, layers, networkx, graphml, dot, mermaid, model-explorer, text, svg or "
            "html. By default it goes by the output's name, or is json.",
        ),
        option("--output", "-o", type=PATH, help="Write this file, and print nothing."),
        *UNITS,
        BY,
    ]
)
def export(model: Model, format: Any, output: Path | None, **units: Any) -> None:
    """Write a graph in another tool's format."""
    from catalog.graph.render.exports import format_of

    graph = Client().graph(model)
    format = format.lower() if format else format_of(output.name if output else "")
    text = graph.export(format, title=model if is_stored(model) else None, **units)
    for warning in graph.structure.absent_types(units["types"]):
        note(warning)
    if output:
        write_file(output, text)
    elif sys.stdout.isatty() or format == "text":
        say(text.rstrip("\n"))
    else:
        sys.stdout.buffer.write(text.encode())
    warn_of_blind_spots_in(graph)


@click.command(params=[MODEL, *UNITS, BY])
def draw(**given: Any) -> None:
    """Draw a graph in the terminal."""
    click.get_current_context().invoke(export, format="text", output=None, **given)


@click.command(
    params=[
        Argument(["source"], help=f"{FORMS}; a saved graph's .json; or a stored model."),
        option("--output", "-o", type=PATH, help="The file to write. NAME.html by default."),
        option("--open/--no-open", default=None, help="Start a browser. By default, without -o."),
        *options.BUILDING,
        options.NO_BACKWARD,
        options.LOCAL_DEVICE,
    ]
)
def view(source: str, output: Path | None, open: bool | None, **tracing: Any) -> None:
    """Write a graph as one HTML file to explore and pass around, and open it."""
    is_traced = _is_traced(source)
    if is_traced and first_given(tracing):
        raise InvalidInput(f"{source} is traced already, so leave out the options for tracing.")
    path = output or _default_path(source, is_traced)
    check_writable(path)
    graph = Client().graph(source) if is_traced else trace_source(source, **tracing).graph
    title = source if is_traced and is_stored(source) else None
    write_file(path, graph.export("html", title=title))
    say(f"Wrote {path}. It opens in a browser, with no server and no network.")
    warn_of_blind_spots_in(graph)
    if open or (open is None and output is None and sys.stdout.isatty()):
        webbrowser.open(path.resolve().as_uri())


def _is_traced(text: str) -> bool:
    """Tell a saved graph or a stored model from a source."""
    if is_saved(text):
        return not text.startswith(("hf:", "mlflow:"))
    with suppress(InvalidInput):
        parse_source(text)
        return False
    with suppress(InvalidInput):
        return bool(parse_reference(text))
    return False  # Tracing it says what is wrong with it.


def _default_path(source: str, is_traced: bool) -> Path:
    """A name that nobody chose must not replace a page that this command did not write."""
    named_by = source.replace(":", "-") if is_traced and is_stored(source) else source
    path = Path(f"{default_model_name(named_by)}.html")
    if path.is_file() and _MARK not in path.read_bytes():
        raise InvalidInput(f"That would replace {path}. Name a file with -o.")
    return path
