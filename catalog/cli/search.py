"""Commands that ask about the whole catalog."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from catalog.cli.options import Json, Limit, Stored, amount, split_commas
from catalog.cli.output import Body, note, say, show, show_list, show_table
from catalog.client import Client
from catalog.errors import InvalidInput
from catalog.graph.formatting import bytes_text, count_text, counted, module_name
from catalog.textfiles import read_text

_PLACES_SHOWN = 3


def _repeated(name: str, help: str) -> Any:
    return typer.Option(name, help=f"{help} Repeat it to require more.")


def search(
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="Text in the name or description.")
    ] = None,
    types: Annotated[list[str] | None, _repeated("--type", "A layer's class: Conv2d.")] = None,
    settings: Annotated[
        list[str] | None,
        _repeated("--setting", "A layer's setting or a config's field: hidden_size=384."),
    ] = None,
    ops: Annotated[
        list[str] | None, _repeated("--op", "An op, or an aten op: softmax, addmm.")
    ] = None,
    outside: Annotated[
        list[str] | None,
        typer.Option(
            "--op-outside", metavar="OPS", help="Models that run any op but these: a,b or @FILE."
        ),
    ] = None,
    dtypes: Annotated[
        list[str] | None, _repeated("--dtype", "The dtype of a weight, input or result.")
    ] = None,
    chain: Annotated[
        str | None, typer.Option(help="'Conv2d -> BatchNorm2d -> ReLU', or 'matmul -> softmax'.")
    ] = None,
    holds: Annotated[
        list[str] | None, _repeated("--holds", "An invariant that held: batch, causal, padding.")
    ] = None,
    broken: Annotated[list[str] | None, _repeated("--broken", "One that is broken.")] = None,
    tags: Annotated[list[str] | None, _repeated("--tag", "A tag.")] = None,
    owner: Annotated[str | None, typer.Option(help="The model's owner.")] = None,
    team: Annotated[str | None, typer.Option(help="The model's team.")] = None,
    min_params: Annotated[str | None, typer.Option(metavar="N", help="Such as 25M.")] = None,
    max_params: Annotated[str | None, typer.Option(metavar="N", help="Such as 1.5B.")] = None,
    fits: Annotated[
        str | None, typer.Option(metavar="24GiB", help="Its profile's peak memory is within this.")
    ] = None,
    train: Annotated[bool, typer.Option("--train", help="With --fits: a training step.")] = False,
    batch: Annotated[int | None, typer.Option(help="With --fits. Else the example's.")] = None,
    length: Annotated[int | None, typer.Option(help="With --fits: the sequence length.")] = None,
    all_versions: Annotated[
        bool, typer.Option("--all-versions", help="Not only each model's latest.")
    ] = False,
    archived: Annotated[bool, typer.Option("--archived", help="Include the archived.")] = False,
    sort: Annotated[str, typer.Option(help="name, updated, params, flops or layers.")] = "name",
    descending: Annotated[bool, typer.Option("--desc", help="Largest or newest first.")] = False,
    places: Annotated[
        int | None, typer.Option(min=1, help="List this many places a model, one a line.")
    ] = None,
    limit: Limit = None,
    json: Json = False,
) -> None:
    """Find models by name, tag, owner, size, layer type, setting, op, chain or invariant."""
    body = Client().search(
        text,
        type=types,
        setting=settings,
        op=ops,
        op_outside=_op_list(outside) if outside else None,
        dtype=split_commas(dtypes),
        chain=chain,
        holds=split_commas(holds),
        broken=split_commas(broken),
        tag=split_commas(tags),
        owner=owner,
        team=team,
        min_params=amount(min_params, "--min-params"),
        max_params=amount(max_params, "--max-params"),
        fits=fits,
        train=train or None,
        batch=batch,
        length=length,
        all_versions=all_versions,
        archived=archived,
        sort=sort,
        desc=descending,
        places=places,
        limit=limit,
    )
    columns: dict[str, Callable[[Body], object]] = {
        "MODEL": _version,
        ">PARAMS": lambda match: match["version"] and count_text(match["params"]),
        ">FLOPS": lambda match: match["version"] and _flops(match),
        "TEAM": lambda match: match["team"],
        "TAGS": lambda match: match["tags"],
        ">BATCH": lambda match: match["peak"] and match["peak"]["batch"],
        ">LENGTH": lambda match: match["peak"] and match["peak"]["length"],
        ">PEAK": _peak,
        ">MATCHES": lambda match: match["matches"] or None,
        "PLACES": _places,
    }
    unlisted = 0
    if places and not json and any(match["places"] for match in body["items"]):
        unlisted = sum(match["matches"] - len(match["places"]) for match in body["items"])
        rows = [match | {"place": place} for match in body["items"] for place in match["places"]]
        body = body | {"items": rows}
        columns = {"MODEL": _version, "PLACE": lambda row: _place(row["place"])}
    show_list(body, columns, f"No model matches. {body['hint'] or ''}".strip(), json)
    if not json and ">FLOPS" in columns:
        _explain_partial_flops(body)
    if unlisted:
        note(f"{counted(unlisted, 'more place')} not listed. Raise --places.")


def _peak(match: Body) -> str | None:
    peak = match["peak"]
    return peak and ("at most " if peak["is_upper_bound"] else "") + bytes_text(peak["peak_bytes"])


def _op_list(texts: list[str]) -> str:
    """Read names between commas, spaces or lines, from the text or from the file of "@FILE"."""
    read = (read_text(Path(text[1:]).expanduser()) if text[:1] == "@" else text for text in texts)
    names = [name for text in read for name in text.replace(",", " ").split()]
    if not names:
        raise InvalidInput("--op-outside got no names. Give the ops that your runtime has.")
    return ",".join(names)


def similar(
    model: Stored,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many models.")] = 10,
    json: Json = False,
) -> None:
    """List the models most like this one, by structure."""
    columns = {
        "MODEL": _version,
        ">SIMILARITY": lambda other: f"{other['similarity']:.3f}",
        ">PARAMS": lambda other: count_text(other["params"]),
        ">FLOPS": _flops,
        ">LAYERS": lambda other: other["layers"],
        "TEAM": lambda other: other["team"],
    }
    body = Client().similar(model, limit)
    show_list(body, columns, "There is no other model.", json)
    if not json:
        _explain_partial_flops(body)


def totals(
    period: Annotated[str, typer.Option(help="day, week, month or year.")] = "month",
    json: Json = False,
) -> None:
    """Show the catalog's totals, by team and over time."""
    show(Client().totals(period), _show_totals, json)


def _show_totals(body: Body) -> None:
    whole = body["totals"]
    say(f"{counted(whole['models'], 'model')} in {counted(whole['versions'], 'version')}.")
    if not whole["models"]:
        return
    teams = [
        (
            team["team"] or "(no team)",
            *(team["models"], team["versions"]),
            *(count_text(team["params"]), count_text(team["flops"]), team["findings"]),
        )
        for team in [*body["teams"], whole | {"team": "(all)"}]
    ]
    say()
    show_table(["TEAM", ">MODELS", ">VERSIONS", ">PARAMS", ">FLOPS", ">ERRORS"], teams)
    say()
    fields = ("start", "new_models", "new_versions", "models", "versions")
    show_table(
        ["FROM", ">NEW MODELS", ">NEW VERSIONS", ">MODELS", ">VERSIONS"],
        [[period[name] for name in fields] for period in body["over_time"]],
    )


def _flops(match: Body) -> str:
    return count_text(match["flops"]) + "+" * bool(match.get("uncounted_ops"))


def _explain_partial_flops(body: Body) -> None:
    if any(item.get("uncounted_ops") for item in body["items"]):
        note("+ marks FLOPs that leave out ops whose count is unknown.")


def _version(match: Body) -> str:
    return f"{match['model']}:{match['version']}" if match["version"] else str(match["model"])


def _places(match: Body) -> str:
    # A chain is long, so one example of it is enough.
    places = match["places"][: 1 if any(p["steps"] for p in match["places"]) else _PLACES_SHOWN]
    return ", ".join([*map(_place, places)] + ["..."] * (match["matches"] > len(places)))


def _place(place: Body) -> str:
    op = "" if place["op"] is None else f" #{place['op']}"
    return " -> ".join(place["steps"]) or module_name(place["path"]) + op
