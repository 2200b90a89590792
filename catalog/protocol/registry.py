"""What the registry takes and gives. These are also the bodies of its HTTP routes."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
)

from catalog.graph.document import Mode
from catalog.redaction import public_uri

MAX_TAGS = 100

Status = Literal["queued", "running", "ready", "failed", "cancelled"]
AccessRole = Literal["reader", "submitter", "admin"]
Action = Literal[
    "model-created",
    "model-changed",
    "model-deleted",
    "version-added",
    "version-ready",
    "version-failed",
    "version-cancelled",
    "version-changed",
    "version-deleted",
    "profile-added",
    "profile-deleted",
    "alias-set",
    "alias-removed",
    "token-created",
    "token-revoked",
    "person-added",
    "person-changed",
    "person-revoked",
    "person-reset",
    "webhook-created",
    "webhook-paused",
    "webhook-resumed",
    "webhook-deleted",
]


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line, without control characters")
    return text


def _distinct(tags: list[str]) -> list[str]:
    return sorted(set(tags))


def _without_zone_name(time: object) -> object:
    """A Neo4j that is set to a named zone writes `…+01:00[Europe/Paris]`."""
    return time.partition("[")[0] if isinstance(time, str) else time


def _line(longest: int) -> StringConstraints:
    return StringConstraints(strip_whitespace=True, min_length=1, max_length=longest)


Time = Annotated[datetime, BeforeValidator(_without_zone_name)]
Label = Annotated[str, _line(128), AfterValidator(_one_line)]
Line = Annotated[str, _line(2048), AfterValidator(_one_line)]
Tags = Annotated[list[Label], Field(max_length=MAX_TAGS), AfterValidator(_distinct)]
Markdown = Annotated[str, StringConstraints(max_length=65_536)]


class Request(BaseModel):
    """A body that a client sends. A misspelt field is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Answer(BaseModel):
    """A body that the server sends. Every field is always there."""

    model_config = ConfigDict(
        json_schema_serialization_defaults_required=True, use_attribute_docstrings=True
    )


class Metadata(Request):
    """What a person says about a new version."""

    description: Markdown | None = None
    """Markdown. Also the model's, if it has none."""
    tags: Tags = []
    """Also added to the model's."""
    owner: Label | None = None
    """The model's owner. For a new model, the token's name by default."""
    team: Label | None = None
    """The model's team. For a new model, the token's team by default."""
    git_commit: Label | None = None
    weights_uri: Annotated[Line, AfterValidator(public_uri)] | None = None
    """Where the weights are. It is stored without any password or signature."""
    parent: Line | None = None
    """The version that it was derived from: `name`, `name:3` or `name@alias`."""


class Environment(BaseModel):
    """Where a graph was traced. Its mode and inputs are read from the graph itself."""

    device: Label | None = None
    libraries: Annotated[dict[Label, Label], Field(max_length=100)] = {}
    revision: Label | None = None


class VersionChanges(Request):
    """Fields that are left out stay as they are."""

    description: Markdown = ""
    tags: Tags = []
    """Replaces them all."""
    add_tags: Tags = []
    remove_tags: Tags = []
    archived: bool = False


class ModelChanges(VersionChanges):
    """Fields that are left out stay as they are; null clears the owner or the team."""

    owner: Label | None = None
    team: Label | None = None


class Model(Answer):
    name: str
    description: str = ""
    tags: list[str] = []
    owner: str | None = None
    team: str | None = None
    archived: bool = False
    created_at: Time
    created_by: str
    updated_at: Time
    versions: int
    """How many versions it has."""
    latest: int | None = None
    """The highest ready version."""
    current: int | None = None
    """The highest ready version that is not archived. Lists and searches go by it."""
    status: Status | None = None
    """The status of the highest version that is not archived, ready or not."""
    aliases: dict[str, int] = {}
    params: int | None = None
    """Of the current version, as are `flops` and `layers`."""
    flops: int | None = None
    uncounted_ops: int | None = None
    """How many ops `flops` leaves out, since their count is unknown."""
    layers: int | None = None
    can_manage: bool
    """Whether the caller may change it, its versions and its aliases."""


class Version(Answer):
    model: str
    number: int
    status: Status
    error: str | None = None
    aliases: list[str] = []
    description: str = ""
    tags: list[str] = []
    archived: bool = False
    git_commit: str | None = None
    weights_uri: str | None = None
    parent: str | None = None
    """The version that it was derived from, as `name:3`. That may since have been deleted."""
    source: str | None = None
    job: str | None = None
    """The job that traces it. A published version has none."""
    created_at: Time
    created_by: str
    graph: str | None = None
    """The graph's id, once the version is ready."""
    fingerprint: str | None = None
    params: int | None = None
    flops: int | None = None
    uncounted_ops: int | None = None
    """How many ops `flops` leaves out, since their count is unknown."""
    layers: int | None = None
    ops: int | None = None
    blind_spots: int | None = None
    mode: Mode | None = None
    inputs: list[str] = []
    """As `name=1x3x224x224:float32`."""
    device: str | None = None
    libraries: dict[str, str] = {}
    revision: str | None = None
    """The commit of a hub model, or when an MLflow version was registered, in milliseconds."""


class Alias(Answer):
    model: str
    alias: str
    version: int
    graph: str | None = None
    set_by: str
    since: Time
    until: Time | None = None
    """When it was next moved or removed."""


class Change(Answer):
    before: Any = None
    after: Any = None


class Event(Answer):
    id: str
    at: Time
    actor: str
    """The name of the person or token that did it."""
    action: Action
    model: str | None = None
    version: int | None = None
    alias: str | None = None
    person: str | None = None
    changes: dict[str, Change] = {}


class Identity(Answer):
    """Whom a token or a session speaks for."""

    name: str
    role: AccessRole
    team: str | None = None


class Token(Identity):
    id: str
    created_at: Time
    created_by: str
    revoked_at: Time | None = None
    person: str | None = None
    """Whose own token it is. Null for one that an admin made."""
    expires_at: Time | None = None


class Relative(Answer):
    model: str
    version: int
    status: Status | Literal["deleted"]
    archived: bool = False


class Lineage(Answer):
    model: str
    version: int
    ancestors: list[Relative]
    """The parent first. A deleted one is the last, as its own parent is no longer known."""
    items: list[Relative]
    """The versions whose parent this is."""
    next: str | None = None
