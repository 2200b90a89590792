"""Commands that ask about the whole catalog."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from catalog.cli import options
from catalog.cli.options import (
    JSON,
    POSITIVE,
    STORED,
    amount,
    flag,
    option,
    repeated,
    split_commas,
    switch,
    text_or_file,
)
from catalog.cli.output import Body, note, reference, say, show, show_list, show_table
from catalog.cli.registry import FILTERS
from catalog.client import Client
from catalog.errors import InvalidInput
from catalog.graph.formatting import bytes_text, count_text, counted, module_name

_PLACES_SHOWN = 3


def _op_list(texts: list[str]) -> str:
    """Read names between commas, spaces or lines, from the text or from the file of "@FILE"."""
    names = [name for text in texts for name in text_or_file(text).replace(",", " ").split()]
    if not names:
        raise InvalidInput("--op-outside got no names. Give the ops that your runtime has.")
    return ",".join(names)


def _count(name: str, help: str) -> click.Option:
    return option(name, metavar="N", read=partial(amount, option=name), help=help)


@click.command(
    params=[
        *FILTERS,
        repeated("--type", help="A layer's class: Conv2d."),
        repeated("--setting", help="A layer's setting or a config's field: hidden_size=384."),
        repeated("--op", help="An op, or an aten op: softmax, addmm."),
        repeated("--op-outside", read=_op_list, help="It runs any op but these: a,b or @FILE."),
        repeated("--dtype", read=split_commas, help="The dtype of a weight, input or result."),
        option("--chain", help="'Conv2d -> BatchNorm2d -> ReLU', or 'matmul -> softmax'."),
        repeated("--holds", read=split_commas, help="An invariant held: batch, causal, padding."),
        repeated("--broken", read=split_commas, help="An invariant is broken."),
        _count("--min-params", help="Such as 25M."),
        _count("--max-params", help="Such as 1.5B."),
        option("--fits", metavar="24GiB", help="Its profile's peak memory is within this."),
        switch("--train", help="With --fits: a training step."),
        option("--batch", type=int, help="With --fits. Else the example's."),
        option("--length", type=int, help="With --fits: the sequence length."),
        flag("--all-versions", help="Not only each model's latest."),
        option("--sort", default="name", help="name, updated, params, flops or layers."),
        option("--places", type=POSITIVE, help="List this many places a model, one a line."),
        JSON,
    ]
)
def search(text: str | None, places: int | None, json: bool, **filters: Any) -> None:
    """Find models by name, tag, owner, size, layer type, setting, op, chain or invariant.

    Repeat --type, --setting, --op, --dtype, --holds or --broken to require more.
    """
    body = Client().search(text, places=places, **filters)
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


@click.command(params=[STORED, options.limit(10), JSON])
def similar(model: str, limit: int, json: bool) -> None:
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


@click.command(params=[option("--period", default="month", help="day, week, month or year."), JSON])
def totals(period: str, json: bool) -> None:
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
    return count_text(match["flops"]) + ("+" if match.get("uncounted_ops") else "")


def _explain_partial_flops(body: Body) -> None:
    if any(item.get("uncounted_ops") for item in body["items"]):
        note("+ marks FLOPs that leave out ops whose count is unknown.")


def _version(match: Body) -> str:
    return reference(match) if match["version"] else str(match["model"])


def _places(match: Body) -> str:
    # A chain is long, so one example of it is enough.
    places = match["places"][: 1 if any(p["steps"] for p in match["places"]) else _PLACES_SHOWN]
    more = ["..."] if match["matches"] > len(places) else []
    return ", ".join([*map(_place, places), *more])


def _place(place: Body) -> str:
    op = "" if place["op"] is None else f" #{place['op']}"
    return " -> ".join(place["steps"]) or module_name(place["path"]) + op
