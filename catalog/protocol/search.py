"""The HTTP bodies of questions about the whole catalog: search, totals and raw Cypher."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from catalog.protocol.registry import Answer, Markdown, Request, Status

Display = Literal["table", "graph", "chart"]


class CypherRequest(Request):
    query: Annotated[str, Field(min_length=1)]
    parameters: dict[str, Any] = {}
    model: str | None = None
    """`name`, `name:3` or `name@alias`. Its graph's id becomes `$graph`."""


class CypherResult(Answer):
    columns: list[str]
    rows: list[list[Any]]
    """A node is `{"$kind": "node", id, labels, properties}`, a relationship
    `{"$kind": "relationship", id, type, start, end, properties}` and a path
    `{"$kind": "path", nodes, relationships}`. Times are ISO 8601 text."""
    truncated: bool
    """True if rows were left out, for the limit on rows or on bytes."""


class QueryToSave(CypherRequest):
    description: Markdown = ""
    display: Display = "table"
    pinned: bool = False
    """Whether the dashboard shows its result on the overview."""


class QueryChanges(Request):
    """Fields that are left out stay as they are."""

    description: Markdown = ""
    display: Display = "table"
    pinned: bool = False


class QueryArguments(Request):
    """What to use in place of the values that a query was saved with."""

    parameters: dict[str, Any] = {}
    model: str | None = None


class SavedQuery(Answer):
    name: str
    query: str
    parameters: dict[str, Any] = {}
    model: str | None = None
    description: str = ""
    display: Display = "table"
    pinned: bool = False
    team: str | None = None
    """Who may change it. With no team, that is whoever created it."""
    created_by: str
    updated_by: str
    updated_at: datetime
    can_manage: bool
    """Whether the caller may change it."""


class LabelGuide(Answer):
    label: str
    description: str
    properties: list[str]


class RelationshipGuide(Answer):
    start: str
    type: str
    end: str
    description: str
    properties: list[str] = []


class Example(Answer):
    title: str
    query: str
    parameters: dict[str, Any] = {}
    needs_model: bool
    """Whether it uses `$graph`."""
    display: Display = "table"


class Guide(Answer):
    """The public schema, and queries to start from."""

    labels: list[LabelGuide]
    relationships: list[RelationshipGuide]
    examples: list[Example]


Period = Literal["day", "week", "month", "year"]


class Place(Answer):
    """Where in a model a search matched."""

    path: str
    """The module, the op's module, or where the chain starts."""
    op: int | None = None
    """The op's index, or that of the chain's first op. Null for a module."""
    steps: list[str] = []
    """For a chain or `op_outside`: each module's path, or each op as `name #index`."""


class Peak(Answer):
    """The profile by which a version fits, and the size at which it was judged."""

    device: str
    batch: int | None = None
    length: int | None = None
    peak_bytes: int
    is_upper_bound: bool = False


class Match(Answer):
    """A version that fits a search. A model with no ready version has none of its figures."""

    model: str
    version: int | None = None
    status: Status | None = None
    """Of the model's highest version, or of this one when all versions are searched."""
    tags: list[str] = []
    owner: str | None = None
    team: str | None = None
    archived: bool = False
    version_archived: bool = False
    aliases: list[str] = []
    updated_at: datetime
    params: int | None = None
    flops: int | None = None
    uncounted_ops: int | None = None
    """How many ops `flops` leaves out, since their count is unknown."""
    layers: int | None = None
    matches: int = 0
    """How many places there are. `places` holds the first of them."""
    places: list[Place] = []
    peak: Peak | None = None
    """Null unless the search has `fits`."""


class SearchAnswer(Answer):
    items: list[Match]
    next: str | None = None
    """Null on the last page."""
    incomplete: bool = False
    """The search ran out of time before the page was full. `next` goes on from there."""
    hint: str | None = None
    """With no match: a name that no model uses, and the nearest ones."""


class SimilarModel(Answer):
    model: str
    version: int
    similarity: float
    """1 for the same structure, and about 0 for nothing in common."""
    team: str | None = None
    params: int
    flops: int
    uncounted_ops: int | None = None
    """How many ops `flops` leaves out, since their count is unknown."""
    layers: int


class Totals(Answer):
    """Archived models are left out. Sums are over each model's current version."""

    models: int
    versions: int
    params: int
    flops: int
    findings: int
    """Errors alone. Notes are not counted."""


class TeamTotals(Totals):
    team: str | None


class PeriodTotals(Answer):
    """What was added in one period, in UTC, and how much of it there was by its end."""

    start: date
    new_models: int
    new_versions: int
    models: int
    versions: int


class Point(Answer):
    model: str
    version: int
    team: str | None
    params: int
    flops: int
    uncounted_ops: int = 0
    """How many ops `flops` leaves out, since their count is unknown."""


class LayerType(Answer):
    type: str
    models: int
    layers: int


class OpenFindings(Answer):
    model: str
    version: int
    count: int


class Overview(Answer):
    """The catalog without its archived models, each at its newest version that is not."""

    totals: Totals
    teams: list[TeamTotals]
    """The team with the most models first."""
    over_time: list[PeriodTotals]
    """Only periods in which something was added."""
    points: list[Point]
    """The most recently changed models."""
    layer_types: list[LayerType]
    """The type in the most models first."""
    findings: list[OpenFindings]
    """Each model's number of errors, the most first."""
