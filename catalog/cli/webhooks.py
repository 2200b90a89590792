"""Commands for webhooks."""

from typing import Annotated

import typer

from catalog.cli.answers import Body, show, show_list
from catalog.cli.commands import group
from catalog.cli.history import subject
from catalog.cli.options import Json, Limit, split_commas
from catalog.cli.tables import cell, moment, show_fields
from catalog.cli.terminal import note, say
from catalog.client import Client

webhook = group("Send the history's events to other systems. For admins.")
Id = Annotated[str, typer.Argument(metavar="ID", help="As `catalog webhook list` shows it.")]


@webhook.command("create")
def create(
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
        },
        "No webhooks.",
        json,
    )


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
