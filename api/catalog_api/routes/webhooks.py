"""Webhooks and their deliveries, for admins."""

from fastapi import APIRouter

from catalog.protocol.access import CreatedWebhook, Delivery, DeliveryStatus, NewWebhook, Webhook
from catalog.registry import deliveries, webhooks
from catalog_api.deps import Admin, Page, SenderDep, StoreDep
from catalog_api.paging import Paged

router = APIRouter(prefix="/webhooks", tags=["webhooks"])


@router.post("", status_code=201)
def create_webhook(
    body: NewWebhook, actor: Admin, store: StoreDep, sender: SenderDep
) -> CreatedWebhook:
    """Have the history's events sent to an address."""
    return webhooks.create(store, body, actor.name, sender.settings.max_webhooks)


@router.get("")
def list_webhooks(_: Admin, store: StoreDep, page: Page) -> Paged[Webhook]:
    """List the webhooks, without their secrets."""
    return page.cut(webhooks.list_webhooks(store)[page.offset :])


@router.delete("/{webhook}", status_code=204)
def delete_webhook(webhook: str, actor: Admin, store: StoreDep) -> None:
    """Delete a webhook and its deliveries."""
    webhooks.delete(store, webhook, actor.name)


@router.post("/{webhook}/pause")
def pause_webhook(webhook: str, actor: Admin, store: StoreDep) -> Webhook:
    """Send nothing until it is resumed. Its deliveries wait."""
    webhooks.set_paused(store.db, webhook, actor.name, f"Paused by {actor.name}.")
    return webhooks.describe(store, webhook)


@router.post("/{webhook}/resume")
def resume_webhook(webhook: str, actor: Admin, store: StoreDep) -> Webhook:
    """Send again, starting with the deliveries that waited."""
    webhooks.set_paused(store.db, webhook, actor.name, None)
    return webhooks.describe(store, webhook)


@router.post("/{webhook}/test")
def test_webhook(webhook: str, actor: Admin, sender: SenderDep) -> Delivery:
    """Send a delivery of the type `test`, once and even while paused, and say how it went."""
    return sender.test(webhook, actor.name)


@router.get("/{webhook}/deliveries")
def list_deliveries(
    webhook: str, _: Admin, store: StoreDep, page: Page, status: DeliveryStatus | None = None
) -> Paged[Delivery]:
    """List a webhook's deliveries, the newest first."""
    webhooks.find(store.db, webhook)
    rows = deliveries.list_deliveries(store.db, webhook, status, page.after(str), page.limit + 1)
    return page.cut(rows, lambda delivery: delivery.id)


@router.post("/{webhook}/deliveries/{delivery}/retry", status_code=202)
def retry_delivery(webhook: str, delivery: str, _: Admin, store: StoreDep) -> Delivery:
    """Send a delivery again, with the same id and body."""
    return webhooks.retry_delivery(store.db, webhook, delivery)
