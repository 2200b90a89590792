"""The OpenID Connect code flow, by Authlib.

Each step reads the provider's discovery document and keys afresh. Sign-ins are rare, and this way
a rotated key works at once and a withdrawn one is never trusted.
"""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import anyio
import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import InvalidIDTokenError
from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App
from joserfc.errors import JoseError
from pydantic import BaseModel, TypeAdapter, ValidationError

from catalog.errors import Forbidden, Unauthorized, Unavailable
from catalog.protocol.registry import Label
from catalog.registry.people import Account
from catalog.settings.api import SsoSettings

logger = logging.getLogger(__name__)

_NAME = TypeAdapter(Label)


class Attempt(BaseModel):
    """What a browser keeps between leaving for the provider and coming back."""

    state: str
    nonce: str
    code_verifier: str
    redirect_uri: str
    next: str


async def begin(settings: SsoSettings, redirect_uri: str, next: str) -> tuple[str, Attempt]:
    """Return the provider's sign-in address, and what `finish` needs."""
    async with _provider(settings) as provider:
        started = await provider.create_authorization_url(redirect_uri)
    return started["url"], Attempt(**started, redirect_uri=redirect_uri, next=next)


async def finish(settings: SsoSettings, attempt: Attempt, code: str) -> Account:
    """Trade the code for an ID token, check it, and say whom it names."""
    async with _provider(settings) as provider:
        token = await provider.fetch_access_token(
            attempt.redirect_uri, code=code, code_verifier=attempt.code_verifier
        )
        claims = await provider.parse_id_token(
            token, attempt.nonce, leeway=settings.oidc_clock_skew_seconds
        )
        if claims is None:
            raise Unauthorized("The provider sent no ID token. Is it an OpenID Connect provider?")
        is_complete = {settings.oidc_name_claim, settings.oidc_groups_claim} <= claims.keys()
        if not is_complete and "userinfo_endpoint" in provider.server_metadata:
            # Given `userinfo`, Authlib checks that both answers are about the same subject.
            more = await provider.userinfo(token={**token, "userinfo": claims})
            return _account(settings, {**more, **claims})
    return _account(settings, claims)


def _account(settings: SsoSettings, claims: Mapping[str, Any]) -> Account:
    claim = settings.oidc_name_claim
    try:
        name = _NAME.validate_python(claims.get(claim))
    except ValidationError:
        raise Forbidden(
            f"The provider sent no usable name in the claim {claim!r}. Ask an admin to check "
            "CATALOG_OIDC_NAME_CLAIM and CATALOG_OIDC_SCOPES."
        ) from None
    if claim == "email" and claims.get("email_verified") in (False, "false"):
        raise Forbidden(f"The provider has not verified the address {name}. Verify it there first.")
    groups = claims.get(settings.oidc_groups_claim) or []
    # Some providers send a lone group as text.
    listed = groups if isinstance(groups, list) else [groups]
    return Account(claims["iss"], claims["sub"], name, [g for g in listed if isinstance(g, str)])


@asynccontextmanager
async def _provider(settings: SsoSettings) -> AsyncIterator[StarletteOAuth2App]:
    """Yield a client, and turn its failures into errors that a person can act on."""
    issuer = settings.oidc_issuer
    provider = OAuth().register(
        "provider",
        client_id=settings.oidc_client_id,
        client_secret=settings.oidc_client_secret.get_secret_value() or None,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
            "code_challenge_method": "S256",
            "timeout": settings.oidc_timeout_seconds,
        },
    )
    try:
        with anyio.fail_after(settings.oidc_timeout_seconds):
            yield provider
    except (InvalidIDTokenError, JoseError) as error:
        raise Unauthorized(
            f"The provider's ID token is not valid ({error}). Try again, or ask an admin to check "
            "CATALOG_OIDC_CLIENT_ID and this server's clock."
        ) from None
    except AuthlibBaseError as error:
        raise Unauthorized(f"The provider refused the sign-in ({error}). Try again.") from None
    except (httpx2.HTTPError, TimeoutError, ValueError, RuntimeError) as error:
        logger.warning("the sign-in provider failed", extra={"reason": repr(error)})
        raise Unavailable(
            f"The sign-in provider at {issuer} cannot be reached, or does not answer as one. "
            "Try again shortly. Tokens and open sessions still work."
        ) from None
