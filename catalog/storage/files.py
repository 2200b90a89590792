"""The content-addressed file store: a folder, or a bucket. A file's name is its SHA-256."""

import hashlib
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem

from catalog.errors import CatalogError, InvalidInput, NotFound, Unavailable

# The layout's version. Files are at `v1/ab/abcdef…`.
_LAYOUT = "v1"
_DIGEST = re.compile(r"[0-9a-f]{64}")


class Files:
    """Graph documents and uploads. A reader sees a whole file or none."""

    def __init__(self, url: str) -> None:
        try:
            self._fs, root = fsspec.core.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InvalidInput(
                f"CATALOG_FILES_URL cannot be used: {error}. For S3, install torch-catalog[s3]."
            ) from None
        self._root = f"{root.rstrip('/')}/{_LAYOUT}"

    def put(self, data: bytes | IO[bytes]) -> str:
        """Store bytes, or all of a seekable file, and return the digest. It counts as new again."""
        source = io.BytesIO(data) if isinstance(data, bytes) else data
        digest = digest_of(source)
        with _outages():
            if isinstance(self._fs, LocalFileSystem):
                _write_atomically(source, Path(self._path(digest)))
            else:
                # A bucket shows an object only once it is whole.
                with self._fs.open(self._path(digest), "wb") as target:
                    shutil.copyfileobj(source, target)
        return digest

    def get(self, digest: str) -> bytes:
        with self.open(digest) as file, _outages():
            return file.read()

    def open(self, digest: str) -> IO[bytes]:
        with _outages():
            try:
                return cast("IO[bytes]", self._fs.open(self._path(digest), "rb"))
            except FileNotFoundError:
                raise NotFound(f"The file store has no file {digest}. Upload it again.") from None

    def exists(self, digest: str) -> bool:
        # fsspec's own `exists` answers False to every error, an outage too.
        return self.stored_at(digest) is not None

    def delete(self, digest: str) -> None:
        with _outages(), suppress(FileNotFoundError):
            self._fs.rm_file(self._path(digest))

    def stored_at(self, digest: str) -> float | None:
        """Return when a file was last put, in seconds since the epoch, or None if it is absent."""
        with _outages(), suppress(FileNotFoundError):
            return _modified(self._fs.info(self._path(digest)))
        return None

    def listing(self) -> dict[str, float]:
        """Return every digest, with the time when it was last put."""
        return {name: time for name, _, time in self._walk() if _DIGEST.fullmatch(name)}

    def delete_partial(self, before: float) -> None:
        """Remove what writers that died before that time left behind."""
        for name, path, time in self._walk():
            if name.endswith(".partial") and time < before:
                with _outages(), suppress(FileNotFoundError):
                    self._fs.rm_file(path)

    def check(self) -> None:
        """Raise Unavailable unless the store answers."""
        self.exists("0" * 64)

    def _walk(self) -> list[tuple[str, str, float]]:
        with _outages():
            found = self._fs.find(self._root, detail=True)
        return [(path.rpartition("/")[2], path, _modified(info)) for path, info in found.items()]

    def _path(self, digest: str) -> str:
        if not _DIGEST.fullmatch(digest):
            raise InvalidInput(f"{digest[:80]!r} is not a SHA-256 digest.")
        return f"{self._root}/{digest[:2]}/{digest}"


def digest_of(file: IO[bytes]) -> str:
    """Return the name that a seekable file would be stored under, and rewind it."""
    file.seek(0)
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


def _write_atomically(source: IO[bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as target:
            shutil.copyfileobj(source, target)
            target.flush()
            os.fsync(target.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _modified(info: dict[str, Any]) -> float:
    time = info.get("mtime") or info.get("LastModified") or info.get("created") or 0
    return time.timestamp() if isinstance(time, datetime) else float(time)


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except CatalogError:
        raise
    except Exception as error:  # Each fsspec backend raises its own client library's errors.
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise Unavailable(
            f"The file store is not available ({cause}). Check CATALOG_FILES_URL and free space."
        ) from error
