"""Which records refer to files. The collector, backups and `catalog verify` all go by this."""

from typing import NamedTuple

from catalog.storage.database import Record
from catalog.storage.files import Files
from catalog.storage.store import Store


class FileReference(NamedTuple):
    """Nodes with `label` hold a digest in `property`, and name their version in two more."""

    kind: str
    label: str
    property: str
    model: str = "model"
    version: str = "version"
    secret: bool = False

    def files(self, store: Store) -> Files:
        return store.secrets if self.secret else store.files

    def owner(self, node: Record) -> str:
        """Name what needs the file, for a person."""
        if node.get(self.model) is None:
            return f"a {self.label.lower()}"
        return f"{node[self.model]}:{node[self.version]}"


DOCUMENT = FileReference("document", "Version", "graph", version="number")

# Whoever puts a file holds the lease of its digest until the reference is committed. Each property
# needs an index, made by a migration step.
FILE_REFERENCES = [
    DOCUMENT,
    FileReference("upload", "Job", "upload"),
    FileReference("profile", "Profile", "file"),
    FileReference("secret", "Webhook", "secret_file", secret=True),
]
