"""Who may do what."""

from collections.abc import Callable

from pydantic import BaseModel

from catalog.errors import Forbidden
from catalog.protocol.registry import AccessRole, Identity
from catalog.storage.database import Record

# A request's `If-Match` and `If-None-Match`. It raises to refuse a write, given the locked record,
# or None if there is none yet.
Check = Callable[[BaseModel | None], None]
# Each includes the ones before it.
ROLES: list[AccessRole] = ["reader", "submitter", "admin"]


def outranks(role: AccessRole, other: AccessRole) -> bool:
    return ROLES.index(role) > ROLES.index(other)


def has_role(actor: Identity, role: AccessRole) -> bool:
    return not outranks(role, actor.role)


def require_role(actor: Identity, role: AccessRole) -> None:
    if not has_role(actor, role):
        raise Forbidden(
            f"This needs the role {role}, and {actor.name!r} has the role {actor.role}. "
            f"An admin can make another with `catalog token create NAME --role {role}`."
        )


def manages(actor: Identity, model: Record) -> bool:
    """A model belongs to its team or, while it has none, to whoever created it."""
    if actor.role != "submitter":
        return actor.role == "admin"
    if model.get("team") is not None:
        return bool(actor.team == model["team"])
    return bool(actor.name == model["created_by"])


def require_manager(actor: Identity, model: Record, doing: str) -> None:
    if manages(actor, model):
        return
    team = model.get("team")
    who = f"the team {team!r}" if team else f"its creator {model['created_by']!r}"
    yours = f"is in the team {actor.team!r}" if actor.team else "has no team"
    raise Forbidden(
        f"Only {who} or an admin can {doing} {model['name']!r}. {actor.name!r} {yours}."
    )


def require_contributor(actor: Identity, model: Record) -> None:
    """A new version moves `latest`, so a team's model takes versions from that team alone."""
    require_role(actor, "submitter")
    if model.get("team") is not None:
        require_manager(actor, model, "add versions to")
