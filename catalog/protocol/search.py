"""The answers about the whole catalog. These are also the bodies of their HTTP routes."""

from datetime import date, datetime
from typing import Literal

from pydantic import ConfigDict

from catalog.protocol.registry import Answer, Status

Period = Literal["day", "week", "month", "year"]


class Place(Answer):
    """Where in a model a search matched."""

    path: str
    """The module, the op's module, or where the chain starts."""
    op: int | None = None
    """The op's index, or that of the chain's first op. Null for a module."""
    steps: list[str] = []
    """For a chain: each module's path, or each op as `name #index`."""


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


class SearchAnswer(Answer):
    items: list[Match]
    next: str | None = None
    """Null on the last page. A slow search for a chain may give a short page that is not last."""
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
    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    model: str
    version: int
    team: str | None
    params: int
    flops: int
    uncounted_ops: int = 0
    """How many ops `flops` leaves out, since their count is unknown. Absent if there are none."""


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
    """The model with the most findings first."""
