"""Commands for working in a team: tokens, people and webhooks."""

from enum import StrEnum
from typing import Annotated

import typer

from catalog.cli.options import Json, Limit, group, split_commas
from catalog.cli.output import (
    Body,
    cell,
    moment,
    note,
    say,
    show,
    show_fields,
    show_json,
    show_list,
)
from catalog.cli.registry import subject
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
def create_token(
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
def revoke_token(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its name or id.")], own: Own = False
) -> None:
    """End a token and its dashboard sessions."""
    Client().revoke_token(name, own=own)
    say(f"Revoked {name}.")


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
    """List everyone who has signed in, with the role that the provider last confirmed."""
    show_list(
        Client().people(),
        {
            "NAME": lambda person: person["name"],
            "ROLE": lambda person: person["role"] or "none",
            "TEAM": lambda person: person["team"],
            ">TOKENS": lambda person: person["tokens"],
            "LAST SIGN-IN": lambda person: moment(person["signed_in_at"]),
            "CONFIRMED": lambda person: moment(person["confirmed_at"]),
            "REVOKED": lambda person: moment(person["revoked_at"]),
        },
        "Nobody has used single sign-on.",
        json,
    )


@people.command("revoke")
def revoke_person(name: Person, json: Json = False) -> None:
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


webhook = group("Send the history's events to other systems. For admins.")
Id = Annotated[str, typer.Argument(metavar="ID", help="As `catalog webhook list` shows it.")]


@webhook.command("create")
def create_webhook(
    url: Annotated[str, typer.Argument(metavar="URL", help="Where to POST.")],
    events: Annotated[
        list[str] | None,
        typer.Option("--event", "--events", help="Such as alias-set. By default, every action."),
    ] = None,
    format: Annotated[str, typer.Option(help="json, or slack for plain text.")] = "json",
    json: Json = False,
) -> None:
    """Make a webhook and print its signing secret, which is shown this once."""

    def as_text(created: Body) -> None:
        show_fields({"Id": created["id"], "Secret": created["secret"]})
        note(f"The secret is shown this once. Try it with: catalog webhook test {created['id']}")

    show(Client().create_webhook(url, split_commas(events), format), as_text, json)


@webhook.command("list")
def list_webhooks(json: Json = False) -> None:
    """List the webhooks, without their secrets."""
    show_list(
        Client().webhooks(),
        {
            "ID": lambda hook: hook["id"],
            "FORMAT": lambda hook: hook["format"],
            ">PENDING": lambda hook: hook["pending"],
            ">FAILED": lambda hook: hook["failed"],
            "EVENTS": lambda hook: hook["events"] or "all",
            "URL": lambda hook: hook["url"] or "lost from the file store",
            "STATE": lambda hook: hook["state"],
            "WHY": lambda hook: hook["reason"],
        },
        "No webhooks.",
        json,
    )


@webhook.command("pause")
def pause(webhook_id: Id) -> None:
    """Send nothing until it is resumed. Its deliveries wait."""
    Client().pause_webhook(webhook_id)
    say(f"Paused the webhook {cell(webhook_id)}.")


@webhook.command("resume")
def resume(webhook_id: Id) -> None:
    """Send again, after a pause, a restore or an answer of 410."""
    pending = Client().resume_webhook(webhook_id)["pending"]
    say(f"Resumed the webhook {cell(webhook_id)}, with {pending} pending.")


@webhook.command("test")
def test(webhook_id: Id, json: Json = False) -> None:
    """Send a test. The exit status is 1 if the receiver did not take it."""

    def as_text(sent: Body) -> None:
        error = sent["error"]
        say(f"Not delivered. {error}" if error else f"Delivered: {sent['response_status']}.")

    sent = Client().test_webhook(webhook_id)
    show(sent, as_text, json)
    if sent["error"]:
        raise typer.Exit(1)


@webhook.command("deliveries")
def deliveries(
    webhook_id: Id,
    status: Annotated[str | None, typer.Option(help="pending, delivered or failed.")] = None,
    limit: Limit = 50,
    json: Json = False,
) -> None:
    """List a webhook's deliveries, the newest first."""
    show_list(
        Client().deliveries(webhook_id, status=status, limit=limit),
        {
            "TIME": lambda sent: moment(sent["created_at"]),
            "EVENT": lambda sent: sent["action"],
            "OF": subject,
            "STATUS": lambda sent: sent["status"],
            ">ATTEMPTS": lambda sent: sent["attempts"],
            "NEXT": lambda sent: moment(sent["due_at"]),
            "ERROR": lambda sent: sent["error"],
            "ID": lambda sent: sent["id"],
        },
        "No deliveries.",
        json,
    )


@webhook.command("retry")
def retry(webhook_id: Id, delivery: Annotated[str, typer.Argument(metavar="DELIVERY")]) -> None:
    """Send a delivery again."""
    Client().retry_delivery(webhook_id, delivery)
    say(f"{cell(delivery)} is due now.")


@webhook.command("delete")
def delete(webhook_id: Id) -> None:
    """Delete a webhook and its deliveries, sent or not."""
    Client().delete_webhook(webhook_id)
    say(f"Deleted the webhook {cell(webhook_id)}.")
