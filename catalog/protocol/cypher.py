"""What raw Cypher takes and gives. These are also the bodies of its HTTP routes."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from catalog.protocol.registry import Answer, Markdown, Request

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
    can_manage: bool | None = None
    """Whether the caller may change it. Null except in a list that asks for `permissions`."""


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
