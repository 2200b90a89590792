"""The Python client."""

from typing import Self

from catalog.client.access import Access
from catalog.client.batches import Batches
from catalog.client.connection import Connection
from catalog.client.imports import Imports
from catalog.client.queries import Queries
from catalog.client.registry import Registry
from catalog.client.search import Search
from catalog.client.webhooks import Webhooks

__all__ = ["Client"]


class Client(Access, Batches, Imports, Queries, Registry, Search, Webhooks):
    """A catalog's HTTP API. Methods return the response's JSON body, with all pages joined.

    `url` and `token` default to CATALOG_URL and CATALOG_TOKEN, and then to the local stack's.
    A model is `name`, `name:3` or `name@alias`. A question also takes a `Graph` or a saved graph's
    path, and then needs no server. Failures raise `CatalogError`.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float | None = None
    ) -> None:
        self._connection = Connection(url, token, timeout)

    def close(self) -> None:
        """Close the open connections. A later call opens new ones."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
