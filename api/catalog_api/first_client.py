"""Answers for the first release's client, which reads only what it knew and cannot say so.

It is told by httpx's `User-Agent` and its query. Later clients send a name of their own.
"""

from fastapi import Request

from catalog.graph.format.baseline import SINCE_VERSION_2
from catalog.storage.database import Record


def asks_for_document(request: Request) -> bool:
    return _is_httpx(request) and request.url.query == "format=json"


def asks_for_findings(request: Request) -> bool:
    # Its later pages add a cursor.
    return _is_httpx(request) and request.query_params.get("limit") == "1000"


def known_findings(body: Record) -> Record:
    """Turn findings that its baselines cannot hold into notes, which it prints and passes."""
    known = [item for item in body["items"] if item["kind"] not in SINCE_VERSION_2]
    notes = [
        f"This client is too old to check for {item['kind']}: {item['message']}"
        for item in body["items"]
        if item["kind"] in SINCE_VERSION_2
    ]
    return body | {"items": known, "unchecked": body["unchecked"] + notes}


def _is_httpx(request: Request) -> bool:
    return request.headers.get("user-agent", "").startswith("python-httpx/")
