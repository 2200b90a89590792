"""Browser sessions. Each stands for a token, or for a person who signed in at the provider."""

import secrets
import time

from catalog.registry.tokens import TRUST_SECONDS, digest
from catalog.storage.database import Database, Transaction

_OPEN = """
MATCH (holder:{label} {{id: $id}})
CREATE (:Session {{digest: $digest, expires_at: datetime() + duration({{seconds: $seconds}})}})
    -[:OF]->(holder)
"""


def open_for_token(db: Database, token_id: str, seconds: int) -> str:
    """Return a secret that stands for the token until it expires or the token ends."""
    delete_expired(db)
    return db.transaction(lambda tx: _open(tx, "Token", token_id, seconds))


def open_for_person(tx: Transaction, person_id: str, seconds: int) -> str:
    return _open(tx, "Person", person_id, seconds)


def close(db: Database, secret: str) -> None:
    db.write("MATCH (s:Session {digest: $digest}) DETACH DELETE s", digest=digest(secret))
    time.sleep(TRUST_SECONDS)


def delete_expired(db: Database) -> None:
    db.write("MATCH (s:Session) WHERE s.expires_at < datetime() DETACH DELETE s")


def _open(tx: Transaction, label: str, holder_id: str, seconds: int) -> str:
    secret = secrets.token_urlsafe(32)
    tx.run(_OPEN.format(label=label), id=holder_id, digest=digest(secret), seconds=seconds)
    return secret
