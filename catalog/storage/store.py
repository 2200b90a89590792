"""All of a catalog's data."""

from dataclasses import dataclass
from typing import Self

from catalog.home import catalog_home
from catalog.settings.connections import ConnectionSettings
from catalog.settings.store import StoreSettings
from catalog.storage.database import Database
from catalog.storage.files import Files


@dataclass(frozen=True)
class Store:
    """Neo4j and the file store. One serves every thread of a process."""

    db: Database
    files: Files
    settings: StoreSettings

    @classmethod
    def open(cls, connection: ConnectionSettings | None = None) -> Self:
        """Use `connection`, or the environment. Nothing is contacted until it is used."""
        connection = connection or ConnectionSettings.load()
        settings = StoreSettings.load()
        files = Files(connection.files_url or str(catalog_home() / "files"))
        return cls(Database(connection, settings), files, settings)

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
