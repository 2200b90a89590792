"""Asks the OpenID Connect provider who someone is: at a sign-in, and from time to time after it.

Each step reads the provider's discovery document and keys afresh. Steps are rare, and this way a
rotated key works at once and a withdrawn one is never trusted.
"""

import base64
import hmac
import json
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from threading import Event
from typing import Any

import anyio
import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import InvalidIDTokenError, OAuthError
from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App
from cryptography.fernet import Fernet, InvalidToken
from joserfc import jws
from joserfc.errors import JoseError
from pydantic import BaseModel, TypeAdapter, ValidationError

from catalog.errors import CatalogError, Forbidden, Unauthorized, Unavailable
from catalog.jobs import background
from catalog.protocol.registry import Label
from catalog.registry import people
from catalog.registry.people import Account
from catalog.settings.api import SsoSettings
from catalog.storage.database import Database

logger = logging.getLogger(__name__)

Claims = Mapping[str, Any]

_NAME = TypeAdapter(Label)
# Entra has the second, as an optional claim, in place of the first.
_VERIFIED = ("email_verified", "xms_edov")
# By default, Keycloak puts these in the access token alone.
_KEYCLOAK_ROLES = ("realm_access", "resource_access")


class PendingSignIn(BaseModel):
    """What a browser keeps between leaving for the provider and coming back."""

    state: str
    nonce: str
    code_verifier: str
    redirect_uri: str
    next: str


class Provider:
    """Refresh tokens are kept in Neo4j, encrypted with a key that comes from the admin token.

    So neither a reader nor a backup has one, and a restored copy cannot spend those of the real
    catalog. A server with no admin token keeps none.
    """

    def __init__(self, settings: SsoSettings, admin_secret: str) -> None:
        self.settings = settings
        key = hmac.digest(admin_secret.encode(), b"refresh tokens", "sha256")
        self._cipher = Fernet(base64.urlsafe_b64encode(key)) if admin_secret else None

    async def begin(self, redirect_uri: str, next: str) -> tuple[str, PendingSignIn]:
        """Return the provider's sign-in address, and what `finish` needs."""
        scopes, extra = dict.fromkeys(["openid", *self.settings.oidc_scopes.split()]), {}
        async with self._client() as client:
            supported = (await client.load_server_metadata()).get("scopes_supported", ())
            if "offline_access" in scopes and "offline_access" not in supported:
                del scopes["offline_access"]  # Google refuses the scope, and takes this instead.
                extra["access_type"] = "offline"
            started = await client.create_authorization_url(
                redirect_uri, scope=" ".join(scopes), **extra
            )
        return started["url"], PendingSignIn(**started, redirect_uri=redirect_uri, next=next)

    async def finish(self, attempt: PendingSignIn, code: str) -> Account:
        """Trade the code for an ID token, check it, and say whom it names."""
        async with self._client() as client:
            token = await client.fetch_access_token(
                attempt.redirect_uri, code=code, code_verifier=attempt.code_verifier
            )
            if "id_token" not in token:
                raise Unauthorized(
                    "The provider sent no ID token. Is it an OpenID Connect provider?"
                )
            account = await self._account(client, token, attempt.nonce)
        return account._replace(refresh_token=self._encrypted(token))

    def start_rechecking(self, db: Database, prepared: Event, stopping: Event) -> None:
        """Ask again about everyone with a live token or session, so that access follows changes."""
        seconds = self.settings.oidc_recheck_seconds

        def recheck_due() -> None:
            while due := people.claim_recheck(db, seconds):
                anyio.run(self._recheck, db, *due)

        if self.settings.oidc_issuer:
            background.repeat(recheck_due, seconds / 60, stopping, after=prepared)

    async def _recheck(self, db: Database, person_id: str, encrypted: str) -> None:
        """A refusal revokes nothing, since a refresh token can also just expire."""
        if self._cipher is None:
            return
        keep = partial(people.replace_refresh_token, db, person_id, encrypted)
        try:
            async with self._client() as client:
                refresh_token = self._cipher.decrypt(encrypted).decode()
                try:
                    token = await client.fetch_access_token(
                        grant_type="refresh_token", refresh_token=refresh_token
                    )
                except OAuthError as error:
                    if error.error == "invalid_grant":
                        keep(None)
                    raise
                # The old one may be spent, so keep the new one before anything else can fail.
                keep(self._encrypted(token) or encrypted)
                account = await self._account(client, token, None)
        except (CatalogError, InvalidToken) as error:
            reason = str(error) or "The refresh token was kept under another admin token."
            fields = {"person": person_id, "reason": reason}
            logger.warning("a person was not confirmed", extra=fields)
        else:
            people.confirm(db, person_id, account, self.settings)

    def _encrypted(self, token: Claims) -> str | None:
        if self._cipher is None or not token.get("refresh_token"):
            return None
        return self._cipher.encrypt(token["refresh_token"].encode()).decode()

    async def _account(
        self, client: StarletteOAuth2App, token: Claims, nonce: str | None
    ) -> Account:
        """Read the ID token, and the userinfo endpoint if something is still unknown."""
        settings = self.settings
        leeway = settings.oidc_clock_skew_seconds
        identity: Claims = await client.parse_id_token(token, nonce, leeway=leeway) or {}
        sources = [identity, _keycloak_roles(token.get("access_token", ""))]
        needed = (settings.oidc_name_claim, settings.oidc_groups_claim)
        is_complete = all(_claim(sources, name) is not None for name in needed)
        if "email" in needed and not any(name in identity for name in _VERIFIED):
            is_complete = False
        if not is_complete and "userinfo_endpoint" in client.server_metadata:
            # Given `userinfo`, Authlib checks that both answers are about the same subject.
            about = {"userinfo": identity} if identity else {}
            sources.append(await client.userinfo(token={**token, **about}))
        issuer = identity.get("iss") or client.server_metadata["issuer"]
        name = _name(sources, settings)
        return Account(issuer, _claim(sources, "sub"), name, _groups(sources, name, settings))

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[StarletteOAuth2App]:
        """Yield Authlib's client, and turn its failures into errors that a person can act on."""
        settings = self.settings
        issuer = settings.oidc_issuer
        client = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret.get_secret_value() or None,
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "code_challenge_method": "S256",
                "timeout": settings.oidc_timeout_seconds,
            },
        )
        try:
            with anyio.fail_after(settings.oidc_timeout_seconds):
                yield client
        except (InvalidIDTokenError, JoseError) as error:
            raise Unauthorized(
                f"The provider's ID token is not valid ({error}). Try again, or ask an admin to "
                "check CATALOG_OIDC_CLIENT_ID and this server's clock."
            ) from None
        except AuthlibBaseError as error:
            raise Unauthorized(f"The provider refused the sign-in ({error}). Try again.") from None
        except (httpx2.HTTPError, TimeoutError, ValueError, RuntimeError) as error:
            logger.warning("the sign-in provider failed", extra={"reason": repr(error)})
            raise Unavailable(
                f"The sign-in provider at {issuer} cannot be reached, or does not answer as one. "
                "Try again shortly."
            ) from None


def _name(sources: list[Claims], settings: SsoSettings) -> str:
    claim = settings.oidc_name_claim
    try:
        name = _NAME.validate_python(_claim(sources, claim))
    except ValidationError:
        raise Forbidden(
            f"The provider sent no usable name in the claim {claim!r}. Ask an admin to check "
            "CATALOG_OIDC_NAME_CLAIM and CATALOG_OIDC_SCOPES."
        ) from None
    verdicts = {str(source.get(key)).lower() for source in sources for key in _VERIFIED}
    if "email" in (claim, settings.oidc_groups_claim) and "false" in verdicts:
        raise Forbidden(f"The provider has not verified the address of {name}. Verify it there.")
    return name


def _groups(sources: list[Claims], name: str, settings: SsoSettings) -> list[str]:
    """An empty list says that the person is in no group. A missing claim says nothing."""
    claim = settings.oidc_groups_claim
    groups = _claim(sources, claim)
    if isinstance(groups, str):  # A lone group, or a claim such as Google's `hd`.
        return [groups]
    if isinstance(groups, list):
        return [group for group in groups if isinstance(group, str)]
    if _claim(sources, f"_claim_names.{claim}") or _claim(sources, f"has{claim}"):
        raise Forbidden(
            f"{name} is in too many groups for the provider to list. Ask an admin to have it send "
            "only the groups that are assigned to this application, or to use its app roles."
        )
    raise Forbidden(
        f"The provider sent no list of groups for {name} in the claim {claim!r}. Ask an admin to "
        "check your groups there, CATALOG_OIDC_GROUPS_CLAIM and CATALOG_OIDC_SCOPES."
    )


def _claim(sources: list[Claims], path: str) -> Any:
    """Return the first value at `path`, or None. A dot goes into an object, or is part of a key.

    "realm_access.roles" finds ["a"] in {"realm_access": {"roles": ["a"]}}, and
    "https://example.com/roles" finds it in {"https://example.com/roles": ["a"]}.
    """
    for source in sources:
        if source.get(path) is not None:
            return source[path]
        for key, inner in source.items():
            if isinstance(inner, dict) and path.startswith(f"{key}."):
                found = _claim([inner], path.removeprefix(f"{key}."))
                if found is not None:
                    return found
    return None


def _keycloak_roles(access_token: str) -> Claims:
    """The token came straight from the provider, as userinfo does, so it needs no signature."""
    with suppress(JoseError, ValueError, TypeError):  # Most access tokens are opaque.
        claims = json.loads(jws.extract_compact(access_token.encode()).payload)
        return {key: claims[key] for key in _KEYCLOAK_ROLES if key in claims}
    return {}
