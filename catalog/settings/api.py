"""The HTTP API's limits, single sign-on and webhooks."""

import json
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    StringConstraints,
    field_validator,
)
from pydantic_settings import NoDecode

from catalog.errors import InvalidInput
from catalog.settings.base import Section, comma_separated

# Decoded here and not by pydantic-settings, whose error would not name the variable.
_FROM_JSON = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)
_Team = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=128)]


class SsoSettings(Section):
    """Single sign-on"""

    oidc_issuer: str = ""
    """The OpenID Connect provider's issuer URL. Setting it turns single sign-on on."""
    oidc_client_id: str = ""
    """The catalog's client id at the provider."""
    oidc_client_secret: SecretStr = SecretStr("")
    """The client's secret. A public client has none."""
    oidc_scopes: str = "openid profile email offline_access"
    """The scopes to ask for. `offline_access` lets the catalog ask about a person again."""
    oidc_name_claim: str = "email"
    """The claim that names a person in the history. Pick one that people cannot edit."""
    oidc_groups_claim: str = "groups"
    """The claim that lists a person's groups. A dot goes into an object."""
    oidc_roles: Annotated[
        dict[str, Literal["reader", "submitter", "admin"]], NoDecode, _FROM_JSON
    ] = {}
    """A JSON object from group to role. A person gets the highest that matches, or no access."""
    oidc_teams: Annotated[dict[str, _Team], NoDecode, _FROM_JSON] = {}
    """A JSON object from group to team. A person gets the first that matches, or no team."""
    oidc_session_hours: PositiveInt = 12
    """How long a single sign-on lasts."""
    oidc_recheck_seconds: PositiveFloat = 3600
    """How often the provider is asked about a person who has a live token or session."""
    oidc_trust_hours: PositiveFloat = 24
    """How long a person's tokens and sessions work after the provider last vouched for them."""
    oidc_sign_in_seconds: PositiveInt = 600
    """How long a person has to finish signing in at the provider."""
    oidc_timeout_seconds: PositiveFloat = 10
    """How long to wait for the provider during a sign-in."""
    oidc_clock_skew_seconds: NonNegativeInt = 60
    """How far the provider's clock may be from this one."""
    personal_token_days: PositiveInt = 30
    """How long a person's own token lasts, unless they choose."""
    personal_token_max_days: PositiveInt = 90
    """The longest that a person's own token can last."""

    @field_validator("oidc_issuer")
    @classmethod
    def _require_tls(cls, issuer: str) -> str:
        parts = urlsplit(issuer)
        is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        if issuer and not is_local and not (parts.scheme == "https" and parts.hostname):
            raise ValueError("must start with https://, unless the provider is on this machine")
        return issuer

    @classmethod
    def load(cls) -> Self:
        settings = super().load()
        missing = [
            f"CATALOG_{name.upper()}"
            for name in ("oidc_client_id", "oidc_roles")
            if settings.oidc_issuer and not getattr(settings, name)
        ]
        if missing:
            raise InvalidInput(f"CATALOG_OIDC_ISSUER also needs {' and '.join(missing)}.")
        return settings


class WebhookSettings(Section):
    """Webhooks"""

    webhook_timeout_seconds: PositiveFloat = 10
    """How long a receiver has to answer, from connecting to the end of its headers."""
    webhook_retry_seconds: Annotated[tuple[PositiveFloat, ...], NoDecode, comma_separated] = (
        *(5, 30, 300, 1800),
        *(7200, 18_000, 36_000, 86_400, 86_400),
    )
    """The pauses between attempts, as in `5,30,300`. After the last, a delivery has failed."""
    webhook_poll_seconds: PositiveFloat = 1
    """How often the API looks for deliveries that are due."""
    webhook_kept_days: PositiveFloat = 30
    """How long the record of a finished delivery is kept."""
    webhook_diff_lines: PositiveInt = 20
    """The most lines of a diff in one delivery. It says how many were left out."""
    max_webhooks: PositiveInt = 100
    """How many webhooks a catalog can have. Each may take a thread of every API process."""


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
    publish_slots: PositiveInt = 4
    """How many published graphs one API process checks and writes at once. Others wait."""
    page_size: PositiveInt = 100
    """How many items a page of a list has when `limit` is not given."""
    max_page_size: PositiveInt = 1000
    """The most items that a page has. A larger `limit` gives this many, and `next`."""
    max_edges_page_size: PositiveInt = 100_000
    """The same for `edges`, whose items are small and many."""
    warm_up: bool = True
    """Ask Neo4j a question before `/ready` passes, so that the first answer is quick."""
    api_threads: PositiveInt = 64
    """How many requests one API process works on at once. Others wait."""

    @field_validator("public_url")
    @classmethod
    def _without_slash(cls, url: str) -> str:
        return url.rstrip("/")
