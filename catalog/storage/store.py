"""All of a catalog's data, and the rule that a file store belongs to one catalog."""

import json
import tempfile
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

from catalog.errors import Conflict, Damaged, NotFound
from catalog.home import catalog_home
from catalog.settings.connections import ConnectionSettings, StoreSettings
from catalog.storage.database import Database
from catalog.storage.disk import Disk
from catalog.storage.files import Files

_CREATED_AT = "OPTIONAL MATCH (s:Schema) RETURN toString(min(s.created_at)) AS created_at"
# Stands for the owner of a store from before there were marks.
_UNMARKED = "unmarked"


@dataclass(frozen=True)
class Store:
    """Neo4j and the file store. One serves every thread of a process."""

    db: Database
    files: Files
    settings: StoreSettings
    # What no reader may see, since any reader can query Neo4j.
    secrets: Files

    @classmethod
    def open(cls, connection: ConnectionSettings | None = None) -> Self:
        """Use `connection`, or the environment. Nothing is contacted until it is used."""
        connection = connection or ConnectionSettings.load()
        settings = StoreSettings.load()
        url = connection.files_url or str(catalog_home() / "files")
        files = Files(url, settings.min_free_bytes)
        secrets = Files(f"{url.rstrip('/')}/secrets", private=True)
        return cls(Database(connection, settings), files, settings, secrets)

    def disks(self) -> dict[str, Disk]:
        """Return the disks that this machine can see, by service."""
        found = {"neo4j": self.db.disk, "files": self.files.disk}
        return {service: disk for service, disk in found.items() if disk}

    def require_room(self) -> None:
        """Raise DiskFull unless there is room to add something."""
        for disk in self.disks().values():
            disk.require_room()

    def keep_arguments(self, hidden: Mapping[str, Any]) -> str | None:
        """Store the arguments of a job that Neo4j must not hold, and return the file's digest."""
        # Readers see the digest, and without the salt could test guesses against it.
        content = {"format": 1, "salt": uuid.uuid4().hex, "arguments": hidden}
        return self.secrets.put(json.dumps(content).encode()) if hidden else None

    def kept_arguments(self, digest: str | None) -> dict[str, Any]:
        """Read them back. There are none if the file is gone, as it is after a restore."""
        with suppress(NotFound, Damaged):
            return dict(json.loads(self.secrets.get(digest))["arguments"]) if digest else {}
        return {}

    def temporary_disk(self) -> Disk:
        """Return the disk of temporary files. It keeps the reserve if the catalog is on it too."""
        disk = Disk("temporary files", Path(tempfile.gettempdir()), 0)
        if any(map(disk.is_same, self.disks().values())):
            return replace(disk, min_free_bytes=self.settings.min_free_bytes)
        return disk

    def created_at(self) -> str | None:
        """Return when the database was created, which is the catalog's id. None for an empty one.

        Every copy of a database has the same id, however old. A restore gives a new one.
        """
        return cast(str | None, self.db.read(_CREATED_AT)[0]["created_at"])

    def require_own_files(self) -> None:
        """Raise Conflict if the file store belongs to another catalog.

        | Database                   | Store                  | Outcome                     |
        |----------------------------|------------------------|-----------------------------|
        | Any copy of the owner's    | Marked                 | Its own                     |
        | Any other, such as a trial | Marked                 | Refused                     |
        | Of an earlier release      | Not marked             | Its own: this is an upgrade |
        | Empty                      | Not marked, with files | Refused                     |
        """
        catalog, owner = self.created_at(), self.files.owner()
        if owner is None and catalog is None and self.files.listing():
            owner = _UNMARKED  # The files are some catalog's, and this one has yet to store any.
        if owner not in (None, catalog, self.settings.take_over_store):
            whose = "another catalog" if owner == _UNMARKED else f"the catalog created at {owner}"
            raise Conflict(
                f"The file store belongs to {whose}, and was left as it is. Give this catalog a "
                "store of its own in CATALOG_FILES_URL, or unset that, or check CATALOG_NEO4J_URL. "
                "If the other catalog is gone for good, and this one takes its place, run this "
                f"once with CATALOG_TAKE_OVER_STORE={owner}"
            )

    def claim_files(self) -> None:
        """Mark the file store as this catalog's, unless it is another's."""
        catalog = self.created_at()
        if catalog and self.files.owner() != catalog:
            self.require_own_files()
            self.files.set_owner(catalog)

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
