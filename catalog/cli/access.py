"""Commands for working in a team: tokens, people and webhooks."""

import click
from click import Argument
from click.exceptions import Exit

from catalog.cli import options
from catalog.cli.options import JSON, flag, option, repeated, split_commas
from catalog.cli.output import (
    EXIT_FOUND,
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

token = click.Group("token", help="Create, list and revoke access tokens.")
OWN = flag("--own", help="Among your own tokens, which needs no admin's role.")


@token.command(
    "create",
    params=[
        Argument(["name"], help="Who uses it, as the history will show."),
        options.choice("--role", among=["reader", "submitter", "admin"], help="What it may do."),
        option("--team", help="The team whose models it may change."),
        JSON,
    ],
)
def create_token(name: str, role: str, team: str | None, json: bool) -> None:
    """Make a token and print its secret, which is shown this once. For admins."""
    body = Client().create_token(name, role, team)
    if json:
        show_json(body)
    else:
        say(body["token"])
        note(f"That is the {role} token for {name}, shown this once. It goes in CATALOG_TOKEN.")


@token.command("list", params=[flag("--revoked", help="Include those that ended."), OWN, JSON])
def list_tokens(revoked: bool, own: bool, json: bool) -> None:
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


@token.command("revoke", params=[Argument(["name"], help="Its name or id."), OWN])
def revoke_token(name: str, own: bool) -> None:
    """End a token and its dashboard sessions."""
    Client().revoke_token(name, own=own)
    say(f"Revoked {name}.")


people = click.Group(
    "people", help="List and revoke the people who use single sign-on. For admins."
)
PERSON = Argument(["name"], help="As `catalog people list` shows it.")


@click.command(params=[JSON])
def whoami(json: bool) -> None:
    """Say whom your token speaks for, and with which role."""

    def as_text(me: Body) -> None:
        fields = {"Name": me["name"], "Role": me["role"], "Team": me["team"], "Token": me["token"]}
        show_fields({**fields, "Expires": moment(me["expires_at"]) or "never"})

    show(Client().whoami(), as_text, json)


@people.command("list", params=[JSON])
def list_people(json: bool) -> None:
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


@people.command("revoke", params=[PERSON, JSON])
def revoke_person(name: str, json: bool) -> None:
    """End all of a person's sessions and tokens, and refuse their sign-ins."""

    def as_text(person: Body) -> None:
        say(f"Revoked {cell(person['name'])}. `catalog people reset` lets them sign in again.")
        if shared := person["shared_tokens"]:
            note(f"These tokens, which they made as an admin, still work: {cell(shared)}.")

    show(Client().revoke_person(name), as_text, json)


@people.command("reset", params=[PERSON])
def reset(name: str) -> None:
    """Forget a person, so that they, or a new account with their name, can sign in."""
    Client().reset_person(name)
    say(f"Reset {cell(name)}. Their next sign-in starts afresh.")


webhook = click.Group("webhook", help="Send the history's events to other systems. For admins.")
WEBHOOK = Argument(["webhook_id"], metavar="ID", help="As `catalog webhook list` shows it.")
STATUS = option("--status", help="pending, delivered or failed.")


@webhook.command(
    "create",
    params=[
        Argument(["url"], help="Where to POST."),
        repeated("--event", "--events", "events", help="Such as alias-set. By default, all."),
        option("--format", default="json", help="json, or slack for plain text."),
        JSON,
    ],
)
def create_webhook(url: str, events: list[str] | None, format: str, json: bool) -> None:
    """Make a webhook and print its signing secret, which is shown this once."""

    def as_text(created: Body) -> None:
        show_fields({"Id": created["id"], "Secret": created["secret"]})
        note(f"The secret is shown this once. Try it with: catalog webhook test {created['id']}")

    show(Client().create_webhook(url, split_commas(events or ()) or (), format), as_text, json)


@webhook.command("list", params=[JSON])
def list_webhooks(json: bool) -> None:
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


@webhook.command("pause", params=[WEBHOOK])
def pause(webhook_id: str) -> None:
    """Send nothing until it is resumed. Its deliveries wait."""
    Client().pause_webhook(webhook_id)
    say(f"Paused the webhook {cell(webhook_id)}.")


@webhook.command("resume", params=[WEBHOOK])
def resume(webhook_id: str) -> None:
    """Send again, after a pause, a restore or an answer of 410."""
    pending = Client().resume_webhook(webhook_id)["pending"]
    say(f"Resumed the webhook {cell(webhook_id)}, with {pending} pending.")


@webhook.command("test", params=[WEBHOOK, JSON])
def test(webhook_id: str, json: bool) -> None:
    """Send a test. The exit status is 1 if the receiver did not take it."""

    def as_text(sent: Body) -> None:
        error = sent["error"]
        say(f"Not delivered. {error}" if error else f"Delivered: {sent['response_status']}.")

    sent = Client().test_webhook(webhook_id)
    show(sent, as_text, json)
    if sent["error"]:
        raise Exit(EXIT_FOUND)


@webhook.command("deliveries", params=[WEBHOOK, STATUS, options.limit(50), JSON])
def deliveries(webhook_id: str, status: str | None, limit: int, json: bool) -> None:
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


@webhook.command("retry", params=[WEBHOOK, Argument(["delivery"])])
def retry(webhook_id: str, delivery: str) -> None:
    """Send a delivery again."""
    Client().retry_delivery(webhook_id, delivery)
    say(f"{cell(delivery)} is due now.")


@webhook.command("delete", params=[WEBHOOK])
def delete(webhook_id: str) -> None:
    """Delete a webhook and its deliveries, sent or not."""
    Client().delete_webhook(webhook_id)
    say(f"Deleted the webhook {cell(webhook_id)}.")
