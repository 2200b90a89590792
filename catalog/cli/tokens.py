"""Commands for access tokens."""

from enum import StrEnum
from typing import Annotated

import typer

from catalog.cli.answers import show_list
from catalog.cli.commands import group
from catalog.cli.options import Json
from catalog.cli.tables import moment, show_json
from catalog.cli.terminal import note, say
from catalog.client import Client

token = group("Create, list and revoke access tokens.")
Own = Annotated[
    bool, typer.Option("--own", help="Among your own tokens, which needs no admin's role.")
]


class Role(StrEnum):
    reader = "reader"
    submitter = "submitter"
    admin = "admin"


@token.command("create")
def create(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="Who uses it, as the history will show.")
    ],
    role: Annotated[Role, typer.Option(help="What it may do.")] = Role.reader,
    team: Annotated[str | None, typer.Option(help="The team whose models it may change.")] = None,
    json: Json = False,
) -> None:
    """Make a token and print its secret, which is shown this once. For admins."""
    body = Client().create_token(name, role.value, team)
    if json:
        show_json(body)
    else:
        say(body["token"])
        note(f"That is the {role} token for {name}, shown this once. It goes in CATALOG_TOKEN.")


@token.command("list")
def list_tokens(
    revoked: Annotated[bool, typer.Option("--revoked", help="Include those that ended.")] = False,
    own: Own = False,
    json: Json = False,
) -> None:
    """List the tokens, without their secrets."""
    show_list(
        Client().tokens(revoked=revoked, own=own),
        {
            "NAME": lambda item: item["name"],
            "ROLE": lambda item: item["role"],
            "TEAM": lambda item: item["team"],
            "ID": lambda item: item["id"],
            "CREATED": lambda item: moment(item["created_at"]),
            "BY": lambda item: item["created_by"],
            "EXPIRES": lambda item: moment(item.get("expires_at")),
            "REVOKED": lambda item: moment(item["revoked_at"]),
        },
        "No tokens.",
        json,
    )


@token.command("revoke")
def revoke(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its name or id.")], own: Own = False
) -> None:
    """End a token and its dashboard sessions."""
    Client().revoke_token(name, own=own)
    say(f"Revoked {name}.")
