"""Signing in through an OpenID Connect provider."""

import json
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    StringConstraints,
    field_validator,
)
from pydantic_settings import NoDecode

from catalog.errors import InvalidInput
from catalog.settings.base import Section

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
    oidc_scopes: str = "openid profile email"
    """The scopes to ask for. Some providers send groups only for the scope `groups`."""
    oidc_name_claim: str = "email"
    """The claim that names a person in the history. Pick one that people cannot edit."""
    oidc_groups_claim: str = "groups"
    """The claim that lists a person's groups."""
    oidc_roles: Annotated[
        dict[str, Literal["reader", "submitter", "admin"]], NoDecode, _FROM_JSON
    ] = {}
    """A JSON object from group to role. A person gets the highest that matches, or no access."""
    oidc_teams: Annotated[dict[str, _Team], NoDecode, _FROM_JSON] = {}
    """A JSON object from group to team. A person gets the first that matches, or no team."""
    oidc_session_hours: PositiveInt = 12
    """How long a single sign-on lasts. Groups are read again at each one."""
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
