"""The HTTP API's limits, and its first token."""

from pydantic import Field, PositiveInt, SecretStr, field_validator

from catalog.settings.base import Section


class ApiSettings(Section):
    """API"""

    admin_token: SecretStr = SecretStr("")
    """The secret of the token named `admin`: 256 random bits. `catalog up` makes its own."""
    public_url: str = Field("", pattern=r"^(https?://[^/?#\s]+/?)?$")
    """The address that people open, as in `https://catalog.example.com`, for sign-in and links."""
    session_hours: PositiveInt = 24 * 14
    """How long a sign-in to the dashboard with a token lasts."""
    header_bytes: PositiveInt = 128 << 10
    """How much of a request's URL and headers is read before giving up on their end."""
    request_bytes: PositiveInt = 1 << 20
    """The largest request body, other than an upload or a published graph."""
    publish_bytes: PositiveInt = 64 << 20
    """The largest body of a publish request, which is nearly all graph document."""
    json_nesting: PositiveInt = 32
    """How deep arrays and objects can be nested in a request body."""
    cypher_call_ops: PositiveInt = 20_000
    """Ops in the largest graph whose questions by call are answered in Cypher."""
    publish_slots: PositiveInt = 4
    """How many published graphs one API process checks and writes at once. Others wait."""
    page_size: PositiveInt = 100
    """How many items a page of a list has when `limit` is not given."""
    max_page_size: PositiveInt = 1000
    """The most items that a page has. A larger `limit` gives this many, and `next`."""
    max_edges_page_size: PositiveInt = 100_000
    """The same for `edges`, whose items are small and many."""
    warm_up: bool = True
    """Have Neo4j plan a job's statements before `/ready` passes, so that the first job is quick."""
    api_threads: PositiveInt = 64
    """How many requests one API process works on at once. Others wait."""

    @field_validator("public_url")
    @classmethod
    def _without_slash(cls, url: str) -> str:
        return url.rstrip("/")
