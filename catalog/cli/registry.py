"""Commands for models, versions, aliases and their history."""

import sys
from typing import Any

import click
from click import Argument

from catalog.cli import options
from catalog.cli.options import (
    DESCRIPTION,
    JSON,
    STORED,
    TIME_HELP,
    flag,
    option,
    repeated,
    split_commas,
)
from catalog.cli.output import (
    Body,
    cell,
    confirm,
    moment,
    note,
    reference,
    say,
    show,
    show_fields,
    show_json,
    show_list,
    show_table,
    warn_of_blind_spots,
)
from catalog.client import Client
from catalog.client.models import names_a_version
from catalog.errors import InvalidInput
from catalog.graph.formatting import count_text, counted
from catalog.names import parse_reference


@click.command(
    params=[
        Argument(["model"], required=False, help="name, name:3 or name@alias."),
        option("--since", help=TIME_HELP),
        option("--until", help="The same; its end counts."),
        option("--actor", help="Only what this person or token did."),
        option("--action", help="Such as alias-set."),
        options.limit(),
        JSON,
    ]
)
def history(json: bool, **filters: Any) -> None:
    """List who changed what, the newest first."""
    show_list(
        Client().history(**filters),
        {
            "TIME": lambda event: moment(event["at"]),
            "BY": lambda event: event["actor"],
            "ACTION": lambda event: event["action"],
            "OF": subject,
            "CHANGES": lambda event: [_change(*change) for change in event["changes"].items()],
        },
        "Nothing happened.",
        json,
    )


def subject(event: Body) -> str:
    """What an event is about."""
    if event["alias"]:
        return f"{event['model']}@{event['alias']}"
    if event["version"]:
        return reference(event)
    return event["model"] or event.get("person") or ""


def _change(field: str, change: dict[str, Any]) -> str:
    before, after = (cell(change[side]) for side in ("before", "after"))
    return f"{field}: {before} -> {after or 'none'}" if before else f"{field}: {after}"


@click.command(params=[STORED, JSON])
def lineage(model: str, json: bool) -> None:
    """List what a version was derived from, and what was derived from it."""
    show(Client().lineage(model), _show_lineage, json)


def _show_lineage(body: Body) -> None:
    own, ancestors = reference(body), body["ancestors"]
    below = [own, *map(reference, ancestors)]
    rows = [
        _row("ancestor" if place else "parent", each, f"{reference(each)} {below[place]}")
        for place, each in enumerate(ancestors)
    ][::-1]
    rows += [_row("child", each, f"{own} {reference(each)}") for each in body["items"]]
    if rows:
        show_table(["RELATION", "VERSION", "STATUS", "TO COMPARE"], rows)
    else:
        note(f"{own} has no parent and no children. `submit` and `publish` take --parent.")


def _row(relation: str, relative: Body, pair: str) -> list[str]:
    status = relative["status"] + (", archived" if relative["archived"] else "")
    command = f"catalog diff {pair}" if relative["status"] == "ready" else ""
    return [relation, reference(relative), status, command]


alias = click.Group(
    "alias", help="Set, list, look up and remove aliases such as ranker@production."
)
ALIASED = Argument(["aliased"], metavar="NAME@ALIAS")


@alias.command("set", params=[STORED, Argument(["name"], metavar="ALIAS"), JSON])
def set_alias(model: str, name: str, json: bool) -> None:
    """Point an alias at a version: catalog alias set ranker:3 production"""
    show(Client().set_alias(model, name), _show_alias, json)


@alias.command("get", params=[ALIASED, option("--at", help=f"{TIME_HELP} Its end counts."), JSON])
def get_alias(aliased: str, at: str | None, json: bool) -> None:
    """Say where an alias points, now or at a date."""
    show(Client().alias(*_split_alias(aliased), at), _show_alias, json)


@alias.command("list", params=[Argument(["name"], required=False, help="One model."), JSON])
def list_aliases(name: str | None, json: bool) -> None:
    """List aliases, and where they point."""
    show_list(
        Client().aliases(name),
        {
            "ALIAS": lambda item: f"{item['model']}@{item['alias']}",
            ">VERSION": lambda item: item["version"],
            "SINCE": lambda item: moment(item["since"]),
            "SET BY": lambda item: item["set_by"],
        },
        "No aliases. Set one with `catalog alias set MODEL ALIAS`.",
        json,
    )


@alias.command("remove", params=[ALIASED])
def remove_alias(aliased: str) -> None:
    """Remove an alias. Its version stays."""
    Client().remove_alias(*_split_alias(aliased))
    say(f"Removed {aliased}.")


def _split_alias(text: str) -> tuple[str, str]:
    if "@" not in text:
        raise InvalidInput(f"{text!r} names no alias. Write it like ranker@production.")
    return parse_reference(text)


def _show_alias(found: Body) -> None:
    model, until = found["model"], found["until"]
    period = f"from {moment(found['since'])} to {moment(until)}" if until else ""
    say(
        f"{model}@{found['alias']} {'was' if until else 'is'} {model}:{found['version']} "
        f"{period or 'since ' + moment(found['since'])}, set by {cell(found['set_by'])}."
    )


TARGET = Argument(["target"], help="A bare name is the model; name:3 or name@alias a version.")
ARCHIVED = flag("--archived", help="Include what is archived.")
# What `models` and `search` both take.
FILTERS = [
    Argument(["text"], required=False, help="Text in the name or description."),
    repeated("--tag", read=split_commas, help="It has this tag. Repeat it to require more."),
    option("--owner", help="It has this owner."),
    option("--team", help="It belongs to this team."),
    ARCHIVED,
    flag("--desc", help="Largest or newest first."),
    options.limit(),
]


@click.command(
    params=[
        *FILTERS,
        option("--sort", default="name", help="name, updated, created, params, flops or layers."),
        JSON,
    ]
)
def models(text: str | None, json: bool, **filters: Any) -> None:
    """List the catalog's models."""
    show_list(
        Client().models(text, **filters),
        {
            "MODEL": lambda model: model["name"],
            ">LATEST": lambda model: model.get("current", model["latest"]),
            "STATUS": _state,
            ">PARAMS": lambda model: _count(model["params"]),
            ">FLOPS": lambda model: _count(model["flops"]),
            "TEAM": lambda model: model["team"],
            "UPDATED": lambda model: moment(model["updated_at"]),
            "ALIASES": lambda model: model["aliases"],
            "TAGS": lambda model: model["tags"],
        },
        "No models. Add one with: catalog submit torchvision:resnet18",
        json,
    )


@click.command(params=[Argument(["name"], help="A model's name."), ARCHIVED, options.limit(), JSON])
def versions(name: str, archived: bool, limit: int | None, json: bool) -> None:
    """List a model's versions, the newest first."""
    show_list(
        Client().versions(name, archived=archived, limit=limit),
        {
            ">VERSION": lambda version: version["number"],
            "STATUS": _state,
            ">PARAMS": lambda version: _count(version["params"]),
            ">FLOPS": lambda version: _count(version["flops"]),
            ">BLIND SPOTS": lambda version: version["blind_spots"] or None,
            "CREATED": lambda version: moment(version["created_at"]),
            "BY": lambda version: version["created_by"],
            "COMMIT": lambda version: (version["git_commit"] or "")[:12],
            "ALIASES": lambda version: version["aliases"],
            "TAGS": lambda version: version["tags"],
        },
        "No versions. --archived includes the archived ones.",
        json,
    )


@click.command("show", params=[TARGET, JSON])
def describe(target: str, json: bool) -> None:
    """Show a model, or one of its versions."""
    client = Client()
    body = client.version(target) if names_a_version(target) else client.model(target)
    if json:
        show_json(body)
    else:
        _show_record(body)
    if body.get("blind_spots"):
        warn_of_blind_spots(client.tree(_label(body), depth=0)["blind_spots"])


@click.command(
    params=[
        TARGET,
        DESCRIPTION,
        option("--owner", help="The model's owner; '' for none."),
        option("--team", help="The model's team; '' for none."),
        JSON,
    ]
)
def edit(
    target: str, description: str | None, owner: str | None, team: str | None, json: bool
) -> None:
    """Change a description, an owner or a team."""
    people = {"owner": owner, "team": team}
    changes = {name: value or None for name, value in people.items() if value is not None}
    if changes and names_a_version(target):
        raise InvalidInput("The owner and the team are the model's. Give its name alone.")
    if description is not None:
        changes["description"] = description
    if not changes:
        raise InvalidInput("Say what to change, with --description, --owner or --team.")
    body = Client().update(target, **changes)
    confirm(body, f"Changed the {' and the '.join(changes)} of {_label(body)}.", json)


@click.command(
    params=[
        TARGET,
        Argument(["tags"], nargs=-1, required=True),
        flag("--remove", help="Remove these tags."),
        JSON,
    ]
)
def tag(target: str, tags: tuple[str, ...], remove: bool, json: bool) -> None:
    """Add tags to a model or a version, or remove them."""
    client, names = Client(), split_commas(tags) or []
    body = client.tag(target, remove=names) if remove else client.tag(target, *names)
    confirm(body, f"Tags of {_label(body)}: {cell(body['tags']) or 'none'}", json)


@click.command(params=[TARGET, flag("--undo", help="Bring it back."), JSON])
def archive(target: str, undo: bool, json: bool) -> None:
    """Hide a model or a version from lists and searches."""
    body = Client().update(target, archived=not undo)
    confirm(body, f"{_label(body)} is {'no longer ' if undo else ''}archived.", json)


@click.command(params=[TARGET, flag("--yes", "-y", help="Do not ask first.")])
def delete(target: str, yes: bool) -> None:
    """Delete a version, or a model with all its versions."""
    client = Client()
    if names_a_version(target):
        # By number, so that what is deleted is what was asked about.
        what = target = _label(client.version(target))
    else:
        what = f"{target} and its {counted(client.model(target)['versions'], 'version')}"
    if not yes:
        if not sys.stdin.isatty():
            raise InvalidInput(f"This would delete {what} for good. Add --yes to do so.")
        click.confirm(f"Delete {what} for good?", abort=True, err=True)
    client.delete(target)
    say(f"Deleted {what}.")


def _show_record(record: Body) -> None:
    """A model or a version: each has only some of these fields."""
    show_fields(
        {
            "Version" if "number" in record else "Model": _label(record),
            "Status": _state(record),
            "Versions": record.get("versions"),
            "Latest": record.get("latest"),
            "Aliases": record["aliases"],
            "Tags": record["tags"],
            "Owner": record.get("owner"),
            "Team": record.get("team"),
            "Created": f"{moment(record['created_at'])} by {record['created_by']}",
            "Source": record.get("source"),
            "Git commit": record.get("git_commit"),
            "Weights": record.get("weights_uri"),
            "Parent": record.get("parent"),
            "Layers": record["layers"],
            "Ops": record.get("ops"),
            "Parameters": _count(record["params"]),
            "FLOPs": _count(record["flops"]),
            **{name.title(): record.get(name) for name in _VERSION_FACTS},
        }
    )
    for text in (record.get("error"), record["description"]):
        if text:
            say(f"\n{text}")


_VERSION_FACTS = (
    "mode",
    "inputs",
    "device",
    "libraries",
    "revision",
    "graph",
    "fingerprint",
    "job",
)


def _label(record: Body) -> str:
    return f"{record['model']}:{record['number']}" if "number" in record else str(record["name"])


def _state(record: Body) -> str:
    status = record["status"]
    if record.get("latest") and status != "ready":  # The rest of the row is about a ready version.
        status = f"ready, a newer one {status}"
    return ", ".join(filter(None, (status, "archived" if record["archived"] else "")))


def _count(number: int | None) -> str:
    return "" if number is None else count_text(number)
