"""People who sign in through the provider, and their own tokens.

A person is known by the provider's issuer and subject, and keeps the name of their first sign-in,
since the history and models without a team refer to it. A token of theirs has `person` set to that
name. Every change locks the person first, so no token is made in the middle of a revocation.
"""

import time
from typing import NamedTuple

from catalog.errors import Conflict, Forbidden, InvalidInput, unknown
from catalog.protocol.access import CreatedToken, NewPersonalToken, Person
from catalog.protocol.registry import AccessRole, Action, Identity
from catalog.registry import history, tokens
from catalog.registry.access import ROLES, outranks
from catalog.settings.api import SsoSettings
from catalog.storage.database import Database, Reads, Record, Transaction

_LOCK = "MATCH (p:Person {{{key}: $value}}) SET p.locked = true RETURN properties(p) AS person"
_CREATE = "CREATE (:Person {id: $id, name: $name, created_at: datetime()})"
_UPDATE = """
MATCH (p:Person {id: $id})
SET p.role = $role, p.team = $team, p.confirmed_at = datetime(), p.checked_at = datetime()
WITH p MATCH (t:Token {person: p.name}) WHERE t.revoked_at IS NULL SET t.team = $team
"""
# Google gives a refresh token at the first sign-in only.
_SIGNED_IN = """
MATCH (p:Person {id: $id})
SET p.signed_in_at = datetime(), p.refresh_token = coalesce($refresh_token, p.refresh_token)
"""
# The time is tested again under the lock: two processes must not spend one refresh token.
_IS_DUE = "p.checked_at < datetime() - duration({seconds: $seconds})"
_CLAIM_RECHECK = f"""
MATCH (p:Person) WHERE p.refresh_token IS NOT NULL AND {_IS_DUE} AND (
    EXISTS {{ MATCH (t:Token {{person: p.name}}) WHERE {tokens.IS_LIVE} }}
    OR EXISTS {{ MATCH (s:Session)-[:OF]->(p) WHERE s.expires_at > datetime() }}
)
WITH p ORDER BY p.checked_at LIMIT 1
SET p.locked = true
WITH p WHERE {_IS_DUE}
SET p.checked_at = datetime()
RETURN p.id AS id, p.refresh_token AS refresh_token
"""
_REPLACE_REFRESH_TOKEN = """
MATCH (p:Person {id: $id}) SET p.locked = true
WITH p WHERE p.refresh_token = $old SET p.refresh_token = $new
"""
_LIMIT_TOKENS = """
MATCH (t:Token {person: $name}) WHERE t.revoked_at IS NULL AND t.role IN $higher
SET t.role = $role
"""
_LIST = f"""
MATCH (p:Person) WHERE $name IS NULL OR p.name = $name
WITH p ORDER BY p.name
RETURN p {{
    .name, .role, .team, created_at: toString(p.created_at),
    signed_in_at: toString(p.signed_in_at), revoked_at: toString(p.revoked_at),
    confirmed_at: toString(coalesce(p.confirmed_at, p.signed_in_at)),
    tokens: COUNT {{ MATCH (t:Token {{person: p.name}}) WHERE {tokens.IS_LIVE} }},
    shared_tokens: COLLECT {{
        MATCH (t:Token {{created_by: p.name}}) WHERE t.person IS NULL AND {tokens.IS_LIVE}
        RETURN t.name ORDER BY t.name
    }}
}} AS person
"""


class Account(NamedTuple):
    """What the provider vouches for."""

    issuer: str
    subject: str
    name: str
    groups: list[str]
    # Encrypted.
    refresh_token: str | None = None

    @property
    def person_id(self) -> str:
        return tokens.digest(f"{self.issuer}\n{self.subject}")


def sign_in(db: Database, account: Account, settings: SsoSettings) -> str:
    """Give the person the role and team of their groups, and return a new session's secret."""
    (role, team), person_id = _role_and_team(account, settings), account.person_id

    def admit(tx: Transaction) -> str | None:
        tokens.lock_names(tx)
        person = _lock(tx, "id", person_id)
        if person is None and role is None:
            return None
        person = person or _create(tx, person_id, account.name)
        if "revoked_at" in person:
            raise Forbidden(f"An admin has ended the access of {person['name']}. Ask one about it.")
        tx.run(_SIGNED_IN, id=person_id, refresh_token=account.refresh_token)
        _update(tx, person, role, team)
        if role is None:
            _end_access(tx, person["name"], person["name"])
            return None
        higher = [other for other in ROLES if outranks(other, role)]
        tx.run(_LIMIT_TOKENS, name=person["name"], role=role, higher=higher)
        return tokens.open_session(tx, "Person", person_id, settings.oidc_session_hours * 3600)

    tokens.delete_expired_sessions(db)
    # The refusal comes after the commit, which takes away what a former member still had.
    if (secret := db.transaction(admit)) is None:
        why = (
            "none of their groups has a role here. Ask an admin to add one to CATALOG_OIDC_ROLES"
            if account.groups
            else f"the claim {settings.oidc_groups_claim!r} lists no groups. "
            "Ask an admin to add them to one, or to check CATALOG_OIDC_GROUPS_CLAIM"
        )
        raise Forbidden(f"{account.name} has no access: {why}.")
    return secret


def claim_recheck(db: Database, seconds: float) -> tuple[str, str] | None:
    """Take a person who was last asked about `seconds` ago. Return the id and refresh token."""
    rows = db.write(_CLAIM_RECHECK, seconds=seconds)
    return next(((row["id"], row["refresh_token"]) for row in rows), None)


def replace_refresh_token(db: Database, person_id: str, old: str, new: str | None) -> None:
    """One from a sign-in that came in between stays."""
    db.write(_REPLACE_REFRESH_TOKEN, id=person_id, old=old, new=new)


def confirm(db: Database, person_id: str, account: Account, settings: SsoSettings) -> None:
    """Record the role and team that the provider gives a person now, which bound their tokens.

    Unlike a sign-in, this revokes nothing, or a slip in CATALOG_OIDC_ROLES would cost everyone
    their tokens within the hour.
    """

    def work(tx: Transaction) -> None:
        person = _lock(tx, "id", person_id)
        if person and "revoked_at" not in person and account.person_id == person_id:
            _update(tx, person, *_role_and_team(account, settings))

    db.transaction(work)


def list_people(db: Reads, name: str | None = None) -> list[Person]:
    return [Person.model_validate(row["person"]) for row in db.read(_LIST, name=name)]


def revoke(db: Database, name: str, actor: str) -> Person:
    """End a person's sessions and tokens, and refuse their sign-ins until they are reset."""

    def work(tx: Transaction) -> Person:
        if "revoked_at" not in _lock_named(tx, name):
            _end_access(tx, name, actor)
            tx.run("MATCH (p:Person {name: $name}) SET p.revoked_at = datetime()", name=name)
            history.record(tx, "person-revoked", actor, person=name)
        return list_people(tx, name)[0]

    person = db.transaction(work)
    time.sleep(tokens.TRUST_SECONDS)
    return person


def reset(db: Database, name: str, actor: str) -> None:
    """Forget a person, so that they, or a new account with their name, can sign in afresh."""

    def work(tx: Transaction) -> None:
        _lock_named(tx, name)
        _end_access(tx, name, actor)
        tx.run("MATCH (p:Person {name: $name}) DETACH DELETE p", name=name)
        history.record(tx, "person-reset", actor, person=name)

    db.transaction(work)
    time.sleep(tokens.TRUST_SECONDS)


def create_token(
    db: Database, name: str, wanted: NewPersonalToken, settings: SsoSettings
) -> CreatedToken:
    """Make an expiring token that acts as the person `name`."""
    most = settings.personal_token_max_days
    days = wanted.days or min(settings.personal_token_days, most)
    if days > most:
        raise InvalidInput(f"A token lasts at most {most} days (CATALOG_PERSONAL_TOKEN_MAX_DAYS).")

    def work(tx: Transaction) -> CreatedToken:
        tokens.lock_names(tx)
        person = _lock(tx, "name", name)
        if person is None or "role" not in person or "revoked_at" in person:
            raise Forbidden(f"{name} no longer has access.")
        role = wanted.role or person["role"]
        if outranks(role, person["role"]):
            raise Forbidden(f"{name} has the role {person['role']}, and cannot grant {role}.")
        identity = Identity(name=f"{name}/{wanted.name}", role=role, team=person.get("team"))
        return tokens.issue(tx, identity, name, person=name, seconds=days * 86_400)

    return db.transaction(work)


def revoke_token(db: Database, name: str, name_or_id: str) -> None:
    """End one of a person's own tokens, given by its id, or its name with or without theirs."""
    own = tokens.list_tokens(db, revoked=False, person=name)
    for token in own:
        if name_or_id in (token.id, token.name) or f"{name}/{name_or_id}" == token.name:
            return tokens.revoke_token(db, token.id, name, admin_secret="")
    raise unknown("live token of yours", name_or_id, [token.name for token in own])


def _role_and_team(account: Account, settings: SsoSettings) -> tuple[AccessRole | None, str | None]:
    granted = {role for group, role in settings.oidc_roles.items() if group in account.groups}
    role = next((role for role in reversed(ROLES) if role in granted), None)
    team = next((t for group, t in settings.oidc_teams.items() if group in account.groups), None)
    return role, team if role else None


def _lock(tx: Transaction, key: str, value: str) -> Record | None:
    return next((row["person"] for row in tx.run(_LOCK.format(key=key), value=value)), None)


def _lock_named(tx: Transaction, name: str) -> Record:
    if person := _lock(tx, "name", name):
        return person
    known = [person.name for person in list_people(tx)]
    raise unknown("person", name[:200], known, "`catalog people list` shows who has signed in.")


def _create(tx: Transaction, person_id: str, name: str) -> Record:
    # Sharing a name would share the models that it created.
    if name == tokens.ADMIN or tokens.is_name_taken(tx, name):
        raise Conflict(
            f"The name {name!r} belongs to a token or to another account. An admin can free it "
            "with `catalog token revoke` or `catalog people reset`."
        )
    tx.run(_CREATE, id=person_id, name=name)
    return {"id": person_id, "name": name}


def _update(tx: Transaction, person: Record, role: AccessRole | None, team: str | None) -> None:
    name = person["name"]
    tx.run(_UPDATE, id=person["id"], role=role, team=team)
    now = {"role": role, "team": team}
    if changes := {key: (person.get(key), now[key]) for key in now if person.get(key) != now[key]}:
        action: Action = "person-changed" if "signed_in_at" in person else "person-added"
        history.record(tx, action, name, person=name, changes=changes)


def _end_access(tx: Transaction, name: str, actor: str) -> None:
    tx.run("MATCH (p:Person {name: $name}) SET p.refresh_token = null", name=name)
    tx.run("MATCH (s:Session)-[:OF]->(:Person {name: $name}) DETACH DELETE s", name=name)
    for token in tokens.list_tokens(tx, revoked=False, person=name):
        tokens.revoke(tx, token.id, token.name, actor)
