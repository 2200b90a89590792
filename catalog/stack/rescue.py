"""Starts a Neo4j whose transaction log ends in a half-written transaction."""

import shutil
import time
from pathlib import Path

from catalog.errors import Conflict, InvalidInput, NotFound
from catalog.stack import control
from catalog.stack.cache import say
from catalog.stack.control import try_lock

_TRUNCATE_LOG = "internal.dbms.tx_log.fail_on_corrupted_log_files=false"


def rescue(home: Path, copy_to: Path | None) -> Path:
    """Copy the database, then let Neo4j cut its log at the damage. Return the copy."""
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
