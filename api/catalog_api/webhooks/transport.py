"""One signed POST, as the Standard Webhooks specification describes it."""

import base64
import hmac
import ssl
import time
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

import anyio
import httpx

from catalog.registry.webhooks import Endpoint


class Outcome(NamedTuple):
    status: int | None
    # None for a success. It is stored where readers can see it, so it never quotes the receiver
    # or a library's message, which may hold the address.
    error: str | None
    retry_after: int = 0


def post(endpoint: Endpoint, delivery_id: str, body: str, timeout: float) -> Outcome:
    try:
        response = anyio.run(_post, endpoint, delivery_id, body.encode(), timeout)
    except (TimeoutError, httpx.TimeoutException):
        return Outcome(None, f"No answer within {timeout:g} s.")
    except (httpx.ConnectError, httpx.ProxyError) as error:
        is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        return Outcome(None, "Untrusted certificate." if is_untrusted else "Could not connect.")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        return Outcome(None, f"The request failed ({type(error).__name__}).")
    status = response.status_code
    if response.is_success:
        return Outcome(status, None)
    if response.is_redirect:
        return Outcome(status, f"Answered {status}. Redirects are not followed.")
    wait = response.headers.get("retry-after", "")[:9]
    return Outcome(status, f"Answered {status}.", int(wait) if wait.isdecimal() else 0)


async def _post(endpoint: Endpoint, delivery_id: str, body: bytes, limit: float) -> httpx.Response:
    timestamp = str(int(time.time()))
    key = base64.b64decode(endpoint.secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{delivery_id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "content-type": "application/json",
        "user-agent": f"torch-catalog/{version('torch-catalog')}",
        "webhook-id": delivery_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    client = httpx.AsyncClient(verify=_certificates(), timeout=limit, follow_redirects=False)
    # httpx's own timeout starts again with every byte that arrives. The body is never read.
    with anyio.fail_after(limit):
        async with client, client.stream("POST", endpoint.url, content=body, headers=headers) as it:
            return it


@cache
def _certificates() -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    context.load_default_certs()  # An organisation's own authority is in the system's store.
    return context
