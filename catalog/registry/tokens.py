"""Tokens, browser sessions, and who a secret stands for.

Any reader can read all of Neo4j, so it holds only the SHA-256 digests of random 256-bit secrets.
A session stands for a token, or for a person who signed in at the provider.
"""

import hashlib
import math
import secrets
import time
from typing import Literal, NamedTuple

from catalog.errors import Conflict, InvalidInput, unknown
from catalog.protocol.access import CreatedToken, Me
from catalog.protocol.registry import Identity, Token
from catalog.registry import history
from catalog.registry.access import outranks
from catalog.storage.database import Database, Reads, Transaction

# The name of the token in CATALOG_ADMIN_TOKEN.
ADMIN = "admin"
# An API process may go on trusting a lookup for this long, counted from before it asked. Revoking
# waits as long before it returns, so from then on no process accepts the token. All processes
# must agree on it, which is why it is no setting.
TRUST_SECONDS = 1.0
# The length of 256 bits in URL-safe base 64.
_SHORTEST_SECRET = 43

IS_LIVE = "t.revoked_at IS NULL AND coalesce(t.expires_at > datetime(), true)"
_COLUMNS = """
RETURN t {
    .id, .name, .role, .team, .created_by, .person, created_at: toString(t.created_at),
    revoked_at: toString(t.revoked_at), expires_at: toString(t.expires_at)
} AS token
"""
# `digest` and `live_name` are unique, and a revoked token has neither.
_CREATE = f"""
CREATE (t:Token {{
    id: $id, name: $name, live_name: $name, role: $role, team: $team, digest: $digest,
    created_at: datetime(), created_by: $actor, person: $person,
    expires_at: CASE WHEN $seconds IS NOT NULL THEN datetime() + duration({{seconds: $seconds}}) END
}})
{_COLUMNS}
"""
_FREE_EXPIRED_NAME = """
MATCH (t:Token {live_name: $name}) WHERE t.expires_at <= datetime() SET t.live_name = null
"""
_IS_NAME_TAKEN = f"""
RETURN EXISTS {{ (:Person {{name: $name}}) }}
    OR EXISTS {{ MATCH (t:Token {{live_name: $name}}) WHERE {IS_LIVE} }} AS taken
"""
_REVOKE = """
MATCH (t:Token {id: $id})
SET t.revoked_at = datetime(), t.digest = null, t.live_name = null
FOREACH (session IN [(s:Session)-[:OF]->(t) | s] | DETACH DELETE session)
"""
# `t` is a token or, for a session, possibly a person.
_HOLDER = """
OPTIONAL MATCH (p:Person {name: CASE WHEN t:Person THEN t.name ELSE t.person END})
RETURN CASE WHEN t:Token THEN t.id END AS token_id, CASE WHEN t:Token THEN t.name END AS token,
    coalesce(t.person, t.name) AS name, t.role AS role, t.team AS team, p.role AS person_role,
    t:Person OR t.person IS NOT NULL AS person, toString(expires_at) AS expires_at,
    duration.inSeconds(coalesce(p.confirmed_at, p.signed_in_at), datetime()).seconds AS unconfirmed
"""
_BY_TOKEN = f"""
MATCH (t:Token {{digest: $digest}}) WHERE {IS_LIVE}
WITH t, t.expires_at AS expires_at {_HOLDER}
"""
_BY_SESSION = f"""
MATCH (s:Session {{digest: $digest}})-[:OF]->(t)
WHERE s.expires_at > datetime() AND t.role IS NOT NULL AND {IS_LIVE}
WITH t, CASE WHEN t.expires_at < s.expires_at THEN t.expires_at ELSE s.expires_at END AS expires_at
{_HOLDER}
"""
_OPEN_SESSION = """
MATCH (holder:{label} {{id: $id}})
CREATE (:Session {{digest: $digest, expires_at: datetime() + duration({{seconds: $seconds}})}})
    -[:OF]->(holder)
"""


class Holder(NamedTuple):
    """Whoever showed a live token or session."""

    # None for a session that single sign-on opened.
    token_id: str | None
    me: Me
    # Since the provider last gave the person a role. 0 for a token that an admin made.
    unconfirmed_seconds: float


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def authenticate(db: Reads, secret_digest: str, *, session: bool) -> Holder | None:
    for row in db.read(_BY_SESSION if session else _BY_TOKEN, digest=secret_digest):
        unconfirmed = row["unconfirmed"] or 0
        if row["person"] and row["person_role"] is None:
            unconfirmed = math.inf
        elif row["person"] and outranks(row["role"], row["person_role"]):
            row["role"] = row["person_role"]
        return Holder(row["token_id"], Me.model_validate(row), unconfirmed)
    return None


def lock_names(tx: Transaction) -> None:
    """Tokens and people share one set of names, which no constraint can keep distinct."""
    tx.run("MATCH (schema:Schema) SET schema.locked = true")


def is_name_taken(db: Reads, name: str) -> bool:
    return bool(db.read(_IS_NAME_TAKEN, name=name)[0]["taken"])


def issue(
    tx: Transaction,
    identity: Identity,
    actor: str,
    *,
    person: str | None = None,
    seconds: float | None = None,
) -> CreatedToken:
    """Return a new token with its secret, which is kept nowhere."""
    if identity.name == ADMIN:
        raise Conflict(f"The name {ADMIN!r} is kept for CATALOG_ADMIN_TOKEN. Pick another name.")
    lock_names(tx)
    if is_name_taken(tx, identity.name):
        raise Conflict(
            f"A token or a person is already named {identity.name!r}. Revoke the token, or pick "
            "another name."
        )
    tx.run(_FREE_EXPIRED_NAME, name=identity.name)
    # The prefix lets secret scanners find one, and keeps it from starting with "-".
    secret = f"tcat_{secrets.token_urlsafe(32)}"
    token = _create(tx, identity, secret, actor, person, seconds)
    return CreatedToken(**token.model_dump(), token=secret)


def list_tokens(db: Reads, *, revoked: bool, person: str | None = None) -> list[Token]:
    """Return the live tokens by name; with `revoked`, also the revoked and expired ones."""
    rows = db.read(
        f"MATCH (t:Token) WHERE ($revoked OR {IS_LIVE}) AND ($person IS NULL OR t.person = $person)"
        f" WITH t ORDER BY t.name, t.created_at {_COLUMNS}",
        revoked=revoked,
        person=person,
    )
    return [Token.model_validate(row["token"]) for row in rows]


def revoke_token(db: Database, name_or_id: str, actor: str, admin_secret: str) -> None:
    """End a token and its sessions. When this returns, no API process accepts them."""

    def work(tx: Transaction) -> None:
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
            revoke(tx, token.id, token.name, actor)

    db.transaction(work)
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
        lock_names(tx)  # Replicas start together.
        known = authenticate(tx, digest(secret), session=False)
        if known is not None and known.me.token != ADMIN:
            raise InvalidInput(
                f"CATALOG_ADMIN_TOKEN is the secret of the token {known.me.token!r}. Make a "
                "new one with `openssl rand -hex 32`."
            )
        for row in tx.run("MATCH (t:Token {live_name: $slot}) RETURN t.id AS id", slot=slot):
            if known is None or row["id"] != known.token_id:
                revoke(tx, row["id"], ADMIN, ADMIN)
        admin = Identity(name=ADMIN, role="admin")
        token_id = known.token_id if known else _create(tx, admin, secret, ADMIN).id
        tx.run("MATCH (t:Token {id: $id}) SET t.live_name = $slot", id=token_id, slot=slot)

    db.transaction(ensure)


def revoke(tx: Transaction, token_id: str, name: str, actor: str) -> None:
    """The caller waits TRUST_SECONDS after the commit."""
    tx.run(_REVOKE, id=token_id)
    history.record(tx, "token-revoked", actor, changes={"name": (name, None)})


def _create(
    tx: Transaction,
    identity: Identity,
    secret: str,
    actor: str,
    person: str | None = None,
    seconds: float | None = None,
) -> Token:
    fields = identity.model_dump()
    own = {"id": secrets.token_hex(8), "digest": digest(secret), "person": person}
    created = tx.run(_CREATE, **fields, **own, actor=actor, seconds=seconds)[0]["token"]
    changes = {field: (None, value) for field, value in fields.items() if value is not None}
    history.record(tx, "token-created", actor, changes=changes)
    return Token.model_validate(created)


def open_session(
    tx: Transaction, label: Literal["Token", "Person"], holder_id: str, seconds: int
) -> str:
    """Return a secret that stands for a token or a person, for `seconds` at most."""
    secret = secrets.token_urlsafe(32)
    tx.run(_OPEN_SESSION.format(label=label), id=holder_id, digest=digest(secret), seconds=seconds)
    return secret


def close_session(db: Database, secret: str) -> None:
    db.write("MATCH (s:Session {digest: $digest}) DETACH DELETE s", digest=digest(secret))
    time.sleep(TRUST_SECONDS)


def delete_expired_sessions(db: Database) -> None:
    db.write("MATCH (s:Session) WHERE s.expires_at < datetime() DETACH DELETE s")
