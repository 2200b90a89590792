"""Reaching a catalog's stores for commands that run on its server, and rescuing its database."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from catalog.errors import Conflict, InvalidInput, NotFound
from catalog.settings.connections import ConnectionSettings, connection_settings
from catalog.stack import control, processes
from catalog.stack.cache import say
from catalog.stack.control import try_lock
from catalog.stack.state import connection_env, read_state
from catalog.storage.store import Store

_TRUNCATE_LOG = "internal.dbms.tx_log.fail_on_corrupted_log_files=false"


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


def rescue(home: Path, copy_to: Path | None) -> Path:
    """Copy the database, and let Neo4j cut its log at a half-written entry. Return the copy."""
    data = home / "neo4j/data"
    if not data.is_dir():
        raise NotFound(f"There is no database in {home}. Check CATALOG_HOME.")
    copy = (copy_to or home / "neo4j") / time.strftime("data-before-rescue-%Y%m%d-%H%M%S")
    with control.maintenance(home):
        with try_lock(home) as locked:
            if not locked:
                raise Conflict(f"The stack in {home} is running. Run `catalog down` first.")
            _copy(data, copy)
        settings = {
            "CATALOG_STACK_ROLES": "none",
            "CATALOG_NEO4J_URL": "",
            "CATALOG_REDIS_URL": "",
            "CATALOG_NEO4J_SETTINGS": _TRUNCATE_LOG,
        }
        control.detach(home, None, None, settings, temporary=True)
    return copy


def _copy(data: Path, copy: Path) -> None:
    if copy.resolve().is_relative_to(data.resolve()):
        raise InvalidInput(f"--copy-to must name a folder outside {data}.")
    say(f"Copying the database to {copy}")
    try:
        copy.mkdir(mode=0o700, parents=True)
        try:
            shutil.copytree(data, copy / "data")
        except BaseException:
            shutil.rmtree(copy, ignore_errors=True)
            raise
    except OSError as error:
        raise InvalidInput(
            f"The database could not be copied to {copy}, and is unchanged: "
            f"{error.strerror or str(error)[:300]}. Name a folder with room in --copy-to."
        ) from None
