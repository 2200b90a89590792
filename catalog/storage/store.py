"""All of a catalog's data."""

from dataclasses import dataclass
from typing import Self

from catalog.home import catalog_home
from catalog.settings.connections import ConnectionSettings, StoreSettings
from catalog.storage.database import Database
from catalog.storage.disk import Disk
from catalog.storage.files import Files


@dataclass(frozen=True)
class Store:
    """Neo4j and the file store. One serves every thread of a process."""

    db: Database
    files: Files
    settings: StoreSettings
    # What no reader may see, since any reader can query Neo4j. The collector leaves these alone.
    secrets: Files

    @classmethod
    def open(cls, connection: ConnectionSettings | None = None) -> Self:
        """Use `connection`, or the environment. Nothing is contacted until it is used."""
        connection = connection or ConnectionSettings.load()
        settings = StoreSettings.load()
        url = connection.files_url or str(catalog_home() / "files")
        files = Files(url, settings.min_free_bytes)
        secrets = Files(f"{url.rstrip('/')}/secrets", settings.min_free_bytes)
        return cls(Database(connection, settings), files, settings, secrets)

    def disks(self) -> dict[str, Disk]:
        """Return the disks that this machine can see, by service."""
        found = {"neo4j": self.db.disk, "files": self.files.disk}
        return {service: disk for service, disk in found.items() if disk}

    def require_room(self) -> None:
        """Raise DiskFull unless there is room to add something."""
        for disk in self.disks().values():
            disk.require_room()

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
