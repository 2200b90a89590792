"""Tokens and the browser sessions made from them.

Any reader can read all of Neo4j, so it holds only the SHA-256 digests of random 256-bit secrets.
"""

import hashlib
import secrets
import time
from typing import NamedTuple

from neo4j.exceptions import ConstraintError

from catalog.errors import Conflict, InvalidInput, unknown
from catalog.protocol.registry import Identity, Token
from catalog.registry import history
from catalog.storage.database import Database, Reads, Transaction

# The name of the token in CATALOG_ADMIN_TOKEN.
ADMIN = "admin"
# An API process may go on trusting a lookup for this long, counted from before it asked. Revoking
# waits as long before it returns, so from then on no process accepts the token. All processes
# must agree on it, which is why it is no setting.
TRUST_SECONDS = 1.0
# The length of 256 bits in URL-safe base 64.
_SHORTEST_SECRET = 43

_COLUMNS = """
RETURN t {
    .id, .name, .role, .team, .created_by,
    created_at: toString(t.created_at), revoked_at: toString(t.revoked_at)
} AS token
"""
# Only a live token has `digest` and `live_name`, and both are unique.
_CREATE = f"""
CREATE (t:Token {{
    id: $id, name: $name, live_name: $name, role: $role, team: $team, digest: $digest,
    created_at: datetime(), created_by: $actor
}})
{_COLUMNS}
"""
_REVOKE = """
MATCH (t:Token {id: $id})
SET t.revoked_at = datetime(), t.digest = null, t.live_name = null
FOREACH (session IN [(s:Session)-[:OF]->(t) | s] | DETACH DELETE session)
"""
_IDENTITY = "RETURN t.id AS id, t.name AS name, t.role AS role, t.team AS team"
_BY_TOKEN = f"MATCH (t:Token {{digest: $digest}}) {_IDENTITY}"
_BY_SESSION = f"""
MATCH (s:Session {{digest: $digest}})-[:OF]->(t)
WHERE s.expires_at > datetime() AND t.revoked_at IS NULL
{_IDENTITY}
"""
_OPEN_SESSION = """
MATCH (t:Token {id: $id})
CREATE (:Session {digest: $digest, expires_at: datetime() + duration({seconds: $seconds})})
    -[:OF]->(t)
"""


class Holder(NamedTuple):
    """Whoever showed a live token, or a session made from one."""

    token_id: str
    identity: Identity


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def authenticate(db: Reads, secret_digest: str, *, session: bool) -> Holder | None:
    for row in db.read(_BY_SESSION if session else _BY_TOKEN, digest=secret_digest):
        return Holder(row["id"], Identity.model_validate(row))
    return None


def create_token(db: Database, identity: Identity, actor: str) -> tuple[Token, str]:
    """Return the new token and its secret, which is kept nowhere."""
    # The prefix lets secret scanners find one, and keeps it from starting with "-".
    secret = f"tcat_{secrets.token_urlsafe(32)}"
    taken = Conflict(
        f"A token is already named {identity.name!r}. Revoke it, or pick another name."
    )
    if identity.name == ADMIN:
        raise Conflict(f"The name {ADMIN!r} is kept for CATALOG_ADMIN_TOKEN. Pick another name.")
    try:
        return db.transaction(lambda tx: _create(tx, identity, secret, actor)), secret
    except ConstraintError:
        raise taken from None


def list_tokens(db: Reads, *, revoked: bool) -> list[Token]:
    """Return the live tokens by name; with `revoked`, those too."""
    rows = db.read(
        "MATCH (t:Token) WHERE $revoked OR t.revoked_at IS NULL "
        f"WITH t ORDER BY t.name, t.created_at {_COLUMNS}",
        revoked=revoked,
    )
    return [Token.model_validate(row["token"]) for row in rows]


def revoke_token(db: Database, name_or_id: str, actor: str, admin_secret: str) -> None:
    """End a token and its sessions. When this returns, no API process accepts them."""

    def revoke(tx: Transaction) -> None:
        live = list_tokens(tx, revoked=False)
        own = authenticate(tx, digest(admin_secret), session=False)
        chosen = [token for token in live if name_or_id in (token.name, token.id)]
        if not chosen:
            raise unknown("live token", name_or_id, [token.name for token in live])
        for token in chosen:
            if own is not None and token.id == own.token_id:
                raise Conflict(
                    f"The token {ADMIN!r} is this server's own. To replace it, restart with a new "
                    "CATALOG_ADMIN_TOKEN or, for the local stack, without CATALOG_HOME/token."
                )
            _revoke(tx, token.id, token.name, actor)

    db.transaction(revoke)
    time.sleep(TRUST_SECONDS)


def check_admin_secret(secret: str) -> None:
    if len(secret) < _SHORTEST_SECRET or len(set(secret)) < 10 or not secret.isascii():
        raise InvalidInput(
            "CATALOG_ADMIN_TOKEN must hold 256 random bits, since any reader can see its digest. "
            "Make one with `openssl rand -hex 32`."
        )


def ensure_admin(db: Database, secret: str, deployment: str) -> None:
    """Make `secret` a token named admin, and revoke the one that `deployment` had before."""
    slot = f"{ADMIN}\n{digest(deployment)}"  # No other token's name has a line break.

    def ensure(tx: Transaction) -> None:
        tx.run("MATCH (schema:Schema) SET schema.locked = true")  # Replicas start together.
        known = authenticate(tx, digest(secret), session=False)
        if known is not None and known.identity.name != ADMIN:
            raise InvalidInput(
                f"CATALOG_ADMIN_TOKEN is the secret of the token {known.identity.name!r}. Make a "
                "new one with `openssl rand -hex 32`."
            )
        for row in tx.run("MATCH (t:Token {live_name: $slot}) RETURN t.id AS id", slot=slot):
            if known is None or row["id"] != known.token_id:
                _revoke(tx, row["id"], ADMIN, ADMIN)
        admin = Identity(name=ADMIN, role="admin")
        token_id = known.token_id if known else _create(tx, admin, secret, ADMIN).id
        tx.run("MATCH (t:Token {id: $id}) SET t.live_name = $slot", id=token_id, slot=slot)

    db.transaction(ensure)


def open_session(db: Database, token_id: str, seconds: int) -> str:
    """Return a secret that stands for the token until it expires or the token is revoked."""
    secret = secrets.token_urlsafe(32)
    db.write("MATCH (s:Session) WHERE s.expires_at < datetime() DETACH DELETE s")
    db.write(_OPEN_SESSION, id=token_id, digest=digest(secret), seconds=seconds)
    return secret


def close_session(db: Database, secret: str) -> None:
    db.write("MATCH (s:Session {digest: $digest}) DETACH DELETE s", digest=digest(secret))
    time.sleep(TRUST_SECONDS)


def _create(tx: Transaction, identity: Identity, secret: str, actor: str) -> Token:
    fields = identity.model_dump()
    rows = tx.run(_CREATE, id=secrets.token_hex(8), digest=digest(secret), actor=actor, **fields)
    changes = {field: (None, value) for field, value in fields.items() if value is not None}
    history.record(tx, "token-created", actor, changes=changes)
    return Token.model_validate(rows[0]["token"])


def _revoke(tx: Transaction, token_id: str, name: str, actor: str) -> None:
    tx.run(_REVOKE, id=token_id)
    history.record(tx, "token-revoked", actor, changes={"name": (name, None)})
