"""Commands about people: who you are, and who else has signed in."""

from typing import Annotated

import typer

from catalog.cli.answers import Body, show, show_list
from catalog.cli.commands import group
from catalog.cli.options import Json
from catalog.cli.tables import cell, moment, show_fields
from catalog.cli.terminal import note, say
from catalog.client import Client

people = group("List and revoke the people who use single sign-on. For admins.")
Person = Annotated[str, typer.Argument(metavar="NAME", help="As `catalog people list` shows it.")]


def whoami(json: Json = False) -> None:
    """Say whom your token speaks for, and with which role."""

    def as_text(me: Body) -> None:
        fields = {"Name": me["name"], "Role": me["role"], "Team": me["team"], "Token": me["token"]}
        show_fields({**fields, "Expires": moment(me["expires_at"]) or "never"})

    show(Client().whoami(), as_text, json)


@people.command("list")
def list_people(json: Json = False) -> None:
    """List everyone who has signed in, with their role at that time."""
    show_list(
        Client().people(),
        {
            "NAME": lambda person: person["name"],
            "ROLE": lambda person: person["role"] or "none",
            "TEAM": lambda person: person["team"],
            ">TOKENS": lambda person: person["tokens"],
            "LAST SIGN-IN": lambda person: moment(person["signed_in_at"]),
            "REVOKED": lambda person: moment(person["revoked_at"]),
        },
        "Nobody has used single sign-on.",
        json,
    )


@people.command("revoke")
def revoke(name: Person, json: Json = False) -> None:
    """End all of a person's sessions and tokens, and refuse their sign-ins."""

    def as_text(person: Body) -> None:
        say(f"Revoked {cell(person['name'])}. `catalog people reset` lets them sign in again.")
        if shared := person["shared_tokens"]:
            note(f"These tokens, which they made as an admin, still work: {cell(shared)}.")

    show(Client().revoke_person(name), as_text, json)


@people.command("reset")
def reset(name: Person) -> None:
    """Forget a person, so that they, or a new account with their name, can sign in."""
    Client().reset_person(name)
    say(f"Reset {cell(name)}. Their next sign-in starts afresh.")
