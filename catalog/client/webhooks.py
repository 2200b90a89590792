"""Webhooks and their deliveries. All of it is for admins."""

from collections.abc import Iterable

from catalog.client.connection import Body, Connected, route


class Webhooks(Connected):
    def create_webhook(self, url: str, events: Iterable[str] = (), format: str = "json") -> Body:
        """Send these actions of the history, or all, to `url`. `secret` is given this once."""
        wanted = [events] if isinstance(events, str) else list(events)
        body = {"url": url, "events": wanted, "format": format}
        return self._connection.call("POST", "/webhooks", json=body)

    def webhooks(self) -> Body:
        """The webhooks, with how many of their deliveries are pending or failed."""
        return self._connection.pages("/webhooks")

    def delete_webhook(self, webhook: str) -> None:
        """Delete a webhook and its deliveries."""
        self._connection.call("DELETE", route("webhooks", webhook))

    def test_webhook(self, webhook: str) -> Body:
        """Send a test, and return its delivery. `status` and `error` say how it went."""
        return self._connection.call("POST", route("webhooks", webhook, "test"))

    def deliveries(
        self, webhook: str, *, status: str | None = None, limit: int | None = None
    ) -> Body:
        """A webhook's deliveries, the newest first."""
        path = route("webhooks", webhook, "deliveries")
        return self._connection.pages(path, status=status, limit=limit)

    def retry_delivery(self, webhook: str, delivery: str) -> Body:
        """Send a delivery again."""
        path = route("webhooks", webhook, "deliveries", delivery, "retry")
        return self._connection.call("POST", path)
