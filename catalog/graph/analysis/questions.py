"""The table of questions about one graph.

`Graph`, the client, HTTP and the CLI each get an entry for every row. The CLI reads this table as
it starts, so an answer's code is named here, and imported only when it is asked for.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from catalog.errors import InvalidInput, unknown
from catalog.graph.figures import COSTS, MEASURES

REQUIRED: Any = ...


class Parameter(NamedTuple):
    """A keyword of an answer's function. On the command line, a required one is positional."""

    name: str
    # str, int or bool; or list, for class names.
    kind: type
    help: str
    default: Any = REQUIRED
    choices: tuple[str, ...] = ()
    # Its spellings on the command line, and over HTTP, where they differ from its name.
    flags: tuple[str, ...] = ()
    query: str | None = None


class QuestionSpec(NamedTuple):
    name: str
    # "module:function". It takes a GraphIndex and the parameters, and returns a TypedDict.
    function: str
    help: str
    parameters: tuple[Parameter, ...] = ()
    # Arguments that the function gets first, where several questions share it.
    leading: tuple[str, ...] = ()
    # Its path below a version, where that is not its name. It may hold a `{parameter}`.
    route: str | None = None
    # Whether the answer has `items`, which HTTP gives in pages.
    is_list: bool = True
    # Where the list is a ranking: how many items the CLI shows by default.
    top: int | None = None

    def load(self) -> Callable[..., Any]:
        module, _, name = self.function.partition(":")
        function: Callable[..., Any] = getattr(import_module(module), name)
        return function

    def is_in_route(self, parameter: Parameter) -> bool:
        return f"{{{parameter.name}}}" in (self.route or "")

    def bind(self, values: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """Return every parameter's value, given some by position and some by name."""
        bound = {parameter.name: parameter.default for parameter in self.parameters}
        if len(values) > len(bound) or named.keys() - list(bound)[len(values) :]:
            raise InvalidInput(f"{self.name} takes, once each: {', '.join(bound) or 'nothing'}.")
        bound |= {**dict(zip(bound, values, strict=False)), **named}
        if missing := [name for name, value in bound.items() if value is REQUIRED]:
            raise InvalidInput(f"{self.name} needs {' and '.join(missing)}.")
        return bound

    def answer(self, index: Any, arguments: Mapping[str, Any], limit: int | None = None) -> Any:
        """Answer in memory, with at most `limit` items."""
        check_limit(limit)
        body = self.load()(index, *self.leading, **arguments)
        return body if limit is None else body | {"items": body["items"][:limit]}


_NAME_HELP = "A module's path, a call such as relu#1, input:NAME or output:NAME."
LAYER = Parameter("layer", str, _NAME_HELP, query="of")
DEPTH = Parameter(
    "depth",
    int,
    "Answer with the modules this many levels below the root.",
    None,
    flags=("--depth", "-d"),
)
TYPES = Parameter(
    "types",
    list,
    "Answer with the outermost modules of these classes. Repeat it, or use commas.",
    None,
    flags=("--type", "--types", "-t"),
)
BY = Parameter("by", str, "Make each module a unit, or each call.", "module", ("module", "call"))
GRAD = Parameter("grad", bool, "Follow gradients, from the outputs back.", False)
MODULE = Parameter(
    "module",
    str,
    "Only what is inside this module. The root's path is empty.",
    "",
    flags=("--module", "-m"),
)

_WALKS, _LISTINGS = "catalog.graph.analysis.walks", "catalog.graph.analysis.listings"
_related = partial(
    QuestionSpec, function=f"{_WALKS}:related", parameters=(LAYER, DEPTH, TYPES, BY, GRAD)
)

_ROWS = (
    _related("feeders", leading=("feeders",), help="List what feeds a layer directly."),
    _related("consumers", leading=("consumers",), help="List what a layer feeds directly."),
    _related("upstream", leading=("upstream",), help="List all that a layer depends on."),
    _related("downstream", leading=("downstream",), help="List all that depends on a layer."),
    QuestionSpec(
        "path",
        f"{_WALKS}:path",
        "List the layers on a shortest route from one to another, ends included.",
        (
            Parameter("a", str, f"Where to start. {_NAME_HELP}"),
            Parameter("b", str, "Where to end."),
            BY,
            GRAD,
        ),
    ),
    QuestionSpec(
        "edges",
        f"{_WALKS}:edges",
        "List every edge between layers, or between larger units.",
        (DEPTH, TYPES, BY, GRAD),
    ),
    QuestionSpec(
        "tree",
        f"{_LISTINGS}:tree",
        "Show the module tree, with parameters, FLOPs and activation bytes.",
        (MODULE, DEPTH._replace(help="Only this many levels below the module.")),
    ),
    QuestionSpec(
        "ops",
        f"{_LISTINGS}:ops",
        "List the ops in execution order.",
        (MODULE, Parameter("reverse", bool, "Start from the last op.", False)),
    ),
    QuestionSpec(
        "op",
        f"{_LISTINGS}:op",
        "Show one op with its tensors and aten ops.",
        (Parameter("index", int, "Its place among the ops, from 0."),),
        route="ops/{index}",
        is_list=False,
    ),
    QuestionSpec(
        "costliest",
        f"{_LISTINGS}:costliest",
        "List the layers with the most FLOPs, parameters or bytes, or by a profile, time.",
        (Parameter("by", str, "What to rank by.", "flops", (*COSTS, *MEASURES)),),
        top=10,
    ),
    QuestionSpec(
        "cuts",
        "catalog.graph.analysis.cuts.places:cuts",
        "List the places between modules that few tensors cross.",
        (Parameter("max_tensors", int, "The most tensors that may cross.", None),),
    ),
    QuestionSpec(
        "findings",
        "catalog.graph.analysis.findings:findings",
        "List what never ran, gets no gradient, is thrown away, is tied or cannot be seen.",
    ),
)
QUESTIONS = {row.name: row for row in _ROWS}


def question(name: str) -> QuestionSpec:
    if name not in QUESTIONS:
        raise unknown("question", name, QUESTIONS, f"There are: {', '.join(QUESTIONS)}.")
    return QUESTIONS[name]


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InvalidInput(f"The limit must be at least 1, not {limit}.")


def set_signature(function: Callable[..., Any], fields: Sequence[tuple[str, Any, Any]]) -> None:
    """Declare keywords, each a name, annotation and default, for Typer or FastAPI to read."""
    keyword, empty = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty
    function.__annotations__ = {name: annotation for name, annotation, _ in fields}
    function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(name, keyword, default=empty if d is REQUIRED else d, annotation=kind)
            for name, kind, d in fields
        ]
    )


def add_methods(owner: type, *, leading: int = 0) -> None:
    """Give a class that has `ask` a method for each question that it does not spell out.

    `leading` counts the arguments that `ask` takes before the question's name.
    """

    def method_for(row: QuestionSpec) -> Callable[..., Any]:
        def method(self: Any, /, *values: Any, **named: Any) -> Any:
            return self.ask(*values[:leading], row.name, *values[leading:], **named)

        method.__name__, method.__doc__ = row.name, row.help
        return method

    for row in QUESTIONS.values():
        if not hasattr(owner, row.name):
            setattr(owner, row.name, method_for(row))
