"""The command that shows a graph in the browser, as one file."""

import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from catalog.cli.options import (
    Arguments,
    Here,
    Inputs,
    Method,
    Mode,
    NoBackward,
    Pretrained,
    Trust,
    Weights,
    tracing_options,
)
from catalog.cli.output import (
    check_writable,
    note,
    prints_to_stderr,
    say,
    warn_of_blind_spots,
    write_file,
)
from catalog.client import Client
from catalog.client.models import is_saved
from catalog.errors import InvalidInput
from catalog.names import default_model_name, parse_reference
from catalog.sources.kinds import FORMS

_MARK = b'<meta name="generator" content="torch-catalog">'


def view(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE_OR_FILE", help=f"{FORMS}; a saved graph's .json; or a stored model."
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write. NAME.html by default.")
    ] = None,
    open: Annotated[
        bool | None,
        typer.Option("--open/--no-open", help="Start a browser. By default, if there is no -o."),
    ] = None,
    inputs: Inputs = None,
    arguments: Arguments = None,
    method: Method = None,
    mode: Mode = None,
    no_backward: NoBackward = False,
    pretrained: Pretrained = False,
    weights: Weights = None,
    trust: Trust = False,
    device: Here = None,
) -> None:
    """Write a graph as one HTML file to explore and pass around, and open it."""
    from catalog.client.submissions import trace_request
    from catalog.client.tracing import trace_here
    from catalog.graph.analysis.items import blind_spot_items

    tracing = tracing_options(
        inputs, arguments, method, mode, no_backward, pretrained, weights, trust, False, None
    )
    is_traced = _is_traced(source)
    if is_traced and any(value is not None for value in (*tracing.values(), device)):
        raise InvalidInput(f"{source} is traced already, so leave out the options for tracing.")
    path = output or _default_path(source, is_traced)
    check_writable(path)
    if is_traced:
        graph = Client().graph(source)
    else:
        with prints_to_stderr():
            graph, *_ = trace_here(trace_request(source, tracing), device or "cpu", note)
    title = source if is_traced and not is_saved(source) else None
    write_file(path, graph.export("html", title=title))
    say(f"Wrote {path}. It opens in a browser, with no server and no network.")
    warn_of_blind_spots(blind_spot_items(graph.document))
    if open or (open is None and output is None and sys.stdout.isatty()):
        webbrowser.open(path.resolve().as_uri())


def _is_traced(text: str) -> bool:
    """Tell a saved graph or a stored model from a source."""
    from catalog.sources.spec import parse_source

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
    is_stored = is_traced and not is_saved(source)
    path = Path(f"{default_model_name(source.replace(':', '-') if is_stored else source)}.html")
    if path.is_file() and _MARK not in path.read_bytes():
        raise InvalidInput(f"That would replace {path}. Name a file with -o.")
    return path
