"""Opening a catalog's stores directly, for commands that run on a server."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from catalog.errors import NotFound
from catalog.settings.connections import ConnectionSettings, connection_settings
from catalog.stack import control, processes
from catalog.stack.state import connection_env, read_state
from catalog.storage.store import Store


@contextmanager
def opened_store(home: Path, *, create: bool) -> Iterator[Store]:
    """Yield the stores that the environment names, else the local stack's, started if need be."""
    connection = ConnectionSettings.load()
    with ExitStack() as cleanup:
        if not connection.neo4j_url:
            if not (create or (home / "neo4j/data").exists() or _runs(home)):
                raise NotFound(
                    f"There is no catalog in {home}. Run this on the catalog's own machine "
                    "with its CATALOG_HOME, or set CATALOG_NEO4J_URL."
                )
            cleanup.enter_context(control.maintenance(home))
            if not _runs(home):
                control.detach(home, None, None, {"CATALOG_STACK_ROLES": "none"}, temporary=True)
            connection = connection_settings(connection_env(home))
        yield cleanup.enter_context(Store.open(connection))


def _runs(home: Path) -> bool:
    state = read_state(home)
    if state is None or state["phase"] != "running":
        return False
    return any(map(processes.find, [state["supervisor"], state["services"]["neo4j"]]))
