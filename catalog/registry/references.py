"""Which records refer to files. The collector, backups and `catalog verify` all go by this."""

from typing import NamedTuple


class FileReference(NamedTuple):
    """Nodes with `label` hold a digest in `property`, and name their version in two more."""

    kind: str
    label: str
    property: str
    model: str = "model"
    version: str = "version"


DOCUMENT = FileReference("document", "Version", "graph", version="number")

# Whoever puts a file holds the lease of its digest until the reference is committed. Each property
# needs an index, made by a migration step.
FILE_REFERENCES = [
    DOCUMENT,
    FileReference("upload", "Job", "upload"),
]
