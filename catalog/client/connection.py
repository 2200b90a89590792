"""Requests to a server: finding it, retrying, joining pages, and turning problems into errors."""

import os
import ssl
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote

import httpx
import msgspec

from catalog.errors import Busy, CatalogError, DiskFull, InvalidInput, TimedOut, Unavailable
from catalog.settings import CLIENT_CONNECT_SECONDS, CLIENT_TIMEOUT_SECONDS
from catalog.stack.state import local_token, local_url

Body = dict[str, Any]
Progress = Callable[[str], None]
_Positive = Annotated[float, msgspec.Meta(gt=0)]

# A server with a smaller cap sends what it allows, and a cursor.
_PAGE_SIZE = 100_000
# Enough to get past a dropped keep-alive connection, and too short to keep anyone waiting.
_BRIEF_SECONDS = 0.5


class Server(NamedTuple):
    url: str
    token: str | None
    is_local_stack: bool

    def __repr__(self) -> str:
        return f"Server({self.url!r})"

    @property
    def is_loopback(self) -> bool:
        return httpx.URL(self.url).host in ("127.0.0.1", "::1", "localhost")

    @property
    def advice(self) -> str:
        if self.is_local_stack:
            return "See `catalog status`, and start it with `catalog up`."
        return "Check CATALOG_URL, and that the server is up."

    @property
    def token_advice(self) -> str:
        if not self.token:
            return "No token was sent: set CATALOG_TOKEN."
        return "Check CATALOG_TOKEN."


def find_server(url: str | None, token: str | None) -> Server:
    """Take what was given, else CATALOG_URL and CATALOG_TOKEN, else the local stack's."""
    own = local_url()
    url = _cleaned(url or os.environ.get("CATALOG_URL")) or own
    if not url:
        raise Unavailable(
            "No catalog is running here. Start one with `catalog up`, or set CATALOG_URL and "
            "CATALOG_TOKEN to use your team's."
        )
    url = _checked(url)
    is_local_stack = own is not None and _same_server(url, own)
    token = _cleaned(token or os.environ.get("CATALOG_TOKEN"))
    # The local admin token is never offered to another server.
    if not token and is_local_stack:
        token = local_token()
    if token and not (token.isascii() and token.isprintable()):
        raise InvalidInput("The token holds characters that no token has. Check CATALOG_TOKEN.")
    return Server(url, token, is_local_stack)


def _cleaned(value: str | None) -> str:
    # Files of variables leave quotes and carriage returns behind.
    return (value or "").strip().strip("\"'")


def _checked(url: str) -> str:
    try:
        parts = httpx.URL(url)
    except httpx.InvalidURL:
        parts = httpx.URL()
    if parts.scheme not in ("http", "https") or not parts.host or parts.userinfo:
        raise InvalidInput(
            "The server's address must look like https://catalog.example.com or "
            "http://127.0.0.1:8474, with no user name or password. Check CATALOG_URL."
        )
    # People paste the sign-in link, or the API's own address.
    path = parts.path.rstrip("/").removesuffix("/api/v1").removesuffix("/login")
    return f"{parts.scheme}://{parts.netloc.decode()}{path}"


def _same_server(a: str, b: str) -> bool:
    return a.replace("//localhost:", "//127.0.0.1:") == b.replace("//localhost:", "//127.0.0.1:")


class Connection:
    """Nothing is looked up or opened before the first request, so saved graphs need no server."""

    def __init__(self, url: str | None, token: str | None, timeout: float | None) -> None:
        self._url, self._token, self._timeout = url, token, timeout
        self._has_answered = False

    @cached_property
    def server(self) -> Server:
        return find_server(self._url, self._token)

    def close(self) -> None:
        if (http := self.__dict__.pop("_http", None)) is not None:
            http.close()

    def check(self) -> None:
        """Raise now if the server is down or refuses the token."""
        self.get("/models", limit=1)

    def get(self, path: str, **query: Any) -> Body:
        return self.call("GET", path, query=query)

    def pages(self, path: str, *, limit: int | None = None, **query: Any) -> Body:
        """Return a list's body with all its pages joined, or with its first `limit` items."""
        if limit is not None and limit < 1:
            raise InvalidInput(f"The limit must be 1 or more, not {limit}.")
        wanted = limit or sys.maxsize
        body = self.get(path, **query, limit=min(wanted, _PAGE_SIZE))
        while body["next"] and (left := wanted - len(body["items"])) > 0:
            page = self.get(path, **query, limit=min(left, _PAGE_SIZE), cursor=body["next"])
            body["items"] += page["items"]
            body["next"] = page["next"]
        return body

    def call(self, method: str, path: str, **options: Any) -> Body:
        """Send a request and return its JSON body."""
        response = self.send(method, path, **options)
        if not response.content:
            return {}
        try:
            body: Body = response.json()
        except ValueError:
            raise self._not_a_catalog(response) from None
        return body

    def send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        retry_seconds: float = 0,
        progress: Progress | None = None,
        **options: Any,
    ) -> httpx.Response:
        """Send a request. One that is safe to repeat may be retried for `retry_seconds`."""
        given = {name: value for name, value in (query or {}).items() if value is not None}
        request = partial(self._send_once, method, path, params=given, **options)
        try:
            return request()
        except (Unavailable, Busy) as error:
            _raise_if_lasting(error)
            # A server that was never there is more likely a wrong address than an outage.
            seconds = retry_seconds if self._has_answered else min(retry_seconds, _BRIEF_SECONDS)
            if method == "GET":
                seconds = max(seconds, _BRIEF_SECONDS)
            if seconds <= 0:
                raise
        from catalog.retry import retry  # Imported late, to keep the command's start quick.

        if progress and seconds > _BRIEF_SECONDS:
            progress(f"The server is not answering. Trying again for {seconds:g} s.")
        return retry(
            request,
            (Unavailable, Busy),
            seconds=seconds,
            first_delay=0.2,
            max_delay=2,
            before_retry=_raise_if_lasting,
        )

    def _send_once(self, method: str, path: str, **options: Any) -> httpx.Response:
        http = self._http
        try:
            response = http.request(method, path, **options)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            server = self.server
            self._follow_local_stack()
            raise Unavailable(
                f"Cannot reach the catalog at {server.url}: {error}. {server.advice}"
            ) from None
        except httpx.TimeoutException:
            raise TimedOut(
                f"{self.server.url} gave no answer in {http.timeout.read:g} s. "
                "Try again, or raise CATALOG_CLIENT_TIMEOUT_SECONDS."
            ) from None
        except httpx.HTTPError as error:
            self._has_answered = True
            raise Unavailable(
                f"The connection to {self.server.url} broke ({error}). {self.server.advice}"
            ) from None
        except (httpx.InvalidURL, ValueError, TypeError) as error:
            raise InvalidInput(f"This cannot be sent to the server: {error}.") from None
        self._has_answered = True
        if not response.is_success:
            raise self._error(response)
        return response

    def _follow_local_stack(self) -> None:
        """A notebook's client outlives `catalog down`, and `up` may take another port."""
        if self.server.is_local_stack:
            with suppress(Unavailable):
                if (now := find_server(self._url, self._token)) != self.server:
                    self.server = now
                    self.close()

    @cached_property
    def _http(self) -> httpx.Client:
        from importlib.metadata import version

        server = self.server
        read = _seconds("CATALOG_CLIENT_TIMEOUT_SECONDS", CLIENT_TIMEOUT_SECONDS)
        connect = _seconds("CATALOG_CLIENT_CONNECT_SECONDS", CLIENT_CONNECT_SECONDS)
        authorization = {"Authorization": f"Bearer {server.token}"} if server.token else {}
        return httpx.Client(
            base_url=f"{server.url}/api/v1",
            headers={"User-Agent": f"torch-catalog/{version('torch-catalog')}", **authorization},
            timeout=httpx.Timeout(self._timeout or read, connect=connect),
            # Loading certificates takes longer than a question, and plain HTTP has no use for them.
            verify=_trusted_certificates() if server.url.startswith("https:") else False,
            # A proxy could not reach this machine's loopback, and would be handed the token.
            trust_env=not server.is_loopback,
        )

    def _error(self, response: httpx.Response) -> CatalogError:
        try:
            problem = response.json()
            code, detail = problem["code"], str(problem["detail"])
        except (ValueError, LookupError, TypeError):
            return self._not_a_catalog(response)
        if response.status_code == 401 and self.server.token_advice[:-1] not in detail:
            detail = f"{detail} {self.server.token_advice}"
        return _error_classes(CatalogError).get(code, CatalogError)(detail)

    def _not_a_catalog(self, response: httpx.Response) -> CatalogError:
        answered = f"{self.server.url} answered {response.status_code} {response.reason_phrase}"
        if response.status_code in (502, 503, 504):
            return Unavailable(f"{answered}: the catalog behind it is down. Try again shortly.")
        if response.status_code == 413:
            return CatalogError(f"{answered}. Raise the size limit of the proxy in front of it.")
        if response.has_redirect_location:
            return CatalogError(f"{answered}, to {response.headers['location']}. Fix CATALOG_URL.")
        return CatalogError(f"{answered}, and not as a catalog would. Check CATALOG_URL.")


def route(*parts: object) -> str:
    """Join parts into a path in which no part, such as "a/b" or "..", can name another route."""
    texts = [str(part) for part in parts]
    if bad := [text for text in texts if text in ("", ".", "..")]:
        raise InvalidInput(f"{bad[0]!r} is not a name.")
    return "".join(f"/{quote(text, safe='', errors='replace')}" for text in texts)


def _raise_if_lasting(error: CatalogError) -> None:
    """A full disk needs a person, so waiting would only delay the message."""
    if isinstance(error, DiskFull):
        raise error


def _error_classes(base: type[CatalogError]) -> dict[str, type[CatalogError]]:
    found = {base.code: base}
    for child in base.__subclasses__():
        found = _error_classes(child) | found
    return found


def _seconds(variable: str, default: float) -> float:
    """Read a setting without pydantic, which takes longer to load than a question to answer."""
    try:
        value: float = msgspec.convert(os.environ.get(variable) or default, _Positive, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"A setting is wrong. {variable}: {error}.") from None
    return value


def _trusted_certificates() -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    # A team's own authority is in the system's store, which httpx does not read.
    context.load_default_certs()
    return context
