"""Has Neo4j plan the usual queries ahead of time: a cold server takes seconds over each."""

from contextlib import suppress
from typing import get_args

from catalog.errors import NotFound
from catalog.graph.analysis.flow import Question
from catalog.names import LATEST
from catalog.projection import statements
from catalog.registry.questions import StoredVersion
from catalog.storage.store import Store


def warm_plans(store: Store) -> None:
    """Plan what a first job and its first questions need. Nothing is changed."""
    # A plan is kept for the types of its parameters, so these match those of real calls.
    store.db.write(f"EXPLAIN {statements.WHOLE}", graph="0" * 64, batch={})
    no_model = StoredVersion(store.db, "-", LATEST)
    for question in get_args(Question):
        with suppress(NotFound):
            no_model.related(question, "fc", None, grad=False)
