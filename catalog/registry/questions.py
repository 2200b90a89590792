"""Asks a model's version, where `catalog.projection.questions` asks a graph by its id."""

from collections.abc import Sequence
from typing import NamedTuple

from catalog.graph.analysis.flow import Relation
from catalog.graph.answers import By
from catalog.projection.questions.stored import StoredGraph, Window, related_in_one_trip
from catalog.registry.lookup import resolve, version_match
from catalog.storage.database import Reads, Record


class StoredVersion(NamedTuple):
    """A model's version, by number, `latest` or an alias."""

    db: Reads
    name: str
    version: str
    window: Window = Window()

    def graph(self) -> StoredGraph:
        return StoredGraph(self.db, resolve(self.db, self.name, self.version).graph, self.window)

    def related(
        self,
        question: Relation,
        layer: str,
        depth: int | None = None,
        types: Sequence[str] | None = None,
        by: By = "module",
        grad: bool = False,
    ) -> Record:
        """These are asked most, so one round trip both finds the graph and walks it."""
        answer = None
        if types is None and by == "module":
            version = version_match(self.name, self.version)
            answer = related_in_one_trip(
                self.db, version, self.window, question, layer, depth, grad
            )
        # The slower way says what is missing, and knows all other names.
        return answer or self.graph().related(question, layer, depth, types, by, grad)
