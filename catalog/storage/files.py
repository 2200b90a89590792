"""The content-addressed file store: a folder, or a bucket. A file's name is its SHA-256.

v1/ab/abcdef…           a file in use
set-aside/ab/abcdef…    a file that the database no longer knew. It can still be read
owner.json              the catalog that the store belongs to
"""

import hashlib
import io
import json
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from catalog.errors import CatalogError, Damaged, DiskFull, InvalidInput, NotFound, Unavailable
from catalog.storage.disk import NO_ROOM, RESUMES, Disk

# This folder's name is the layout's version.
_IN_USE = "v1"
_SET_ASIDE = "set-aside"
_OWNER = "owner.json"
_DIGEST = re.compile(r"[0-9a-f]{64}")
# How long a write that worked is taken to show that the next one will.
_WRITABLE_SECONDS = 10


class Files:
    """Graph documents and uploads. A reader gets a whole file that has its digest, or an error."""

    def __init__(self, url: str, min_free_bytes: int = 0, *, private: bool = False) -> None:
        """On a local disk, `private` files can be read by this user alone."""
        try:
            self._fs, root = fsspec.core.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InvalidInput(
                f"CATALOG_FILES_URL cannot be used: {error}. For S3, install torch-catalog[s3]."
            ) from None
        self._base = root.rstrip("/")
        self._root = f"{self._base}/{_IN_USE}"
        self._mode = 0o600 if private else 0o666
        is_local = isinstance(self._fs, LocalFileSystem)
        self.disk = Disk("the file store", Path(self._root), min_free_bytes) if is_local else None
        self._writable_until = 0.0

    def put(self, data: bytes | IO[bytes]) -> str:
        """Store bytes, or all of a seekable file, and return the digest.

        This replaces a damaged copy, and the file counts as new again.
        """
        source = io.BytesIO(data) if isinstance(data, bytes) else data
        size = source.seek(0, os.SEEK_END)
        digest = digest_of(source)
        with self._writing():
            if self.disk:
                self.disk.require_room(size)
            self._write(source, self._path(digest))
        return digest

    def get(self, digest: str) -> bytes:
        data: bytes = self._read(digest, self._fs.cat_file)
        if hashlib.sha256(data).hexdigest() != digest:
            raise _damaged(digest)
        return data

    def open(self, digest: str) -> IO[bytes]:
        """Return a seekable file, having read it through once to check it."""
        with _outages(), ExitStack() as on_error:
            file: IO[bytes] = on_error.enter_context(self._read(digest, self._fs.open))
            if digest_of(file) != digest:
                raise _damaged(digest)
            on_error.pop_all()
        return file

    def is_intact(self, digest: str) -> bool:
        """Say whether a file is in use and has its digest."""
        with _outages(), suppress(FileNotFoundError), self._fs.open(self._path(digest)) as file:
            return digest_of(file) == digest
        return False

    def exists(self, digest: str) -> bool:
        # fsspec's own `exists` answers False to every error, an outage too.
        return self.stored_at(digest) is not None

    def set_aside(self, digest: str) -> None:
        """Take a file out of use. The collector deletes it weeks later, or brings it back."""
        self._move(self._path(digest), self._path(digest, aside=True))

    def bring_back(self, digest: str) -> None:
        """Undo `set_aside`, unless the file has been put again since."""
        if self.is_intact(digest):
            self.delete(digest, aside=True)
        else:
            self._move(self._path(digest, aside=True), self._path(digest))

    def delete(self, digest: str, *, aside: bool = False) -> None:
        with _outages(), suppress(FileNotFoundError):
            self._fs.rm_file(self._path(digest, aside=aside))

    def stored_at(self, digest: str, *, aside: bool = False) -> float | None:
        """Return when a file was put or moved, in seconds since the epoch. None if it is absent."""
        with _outages(), suppress(FileNotFoundError):
            return _modified(self._fs.info(self._path(digest, aside=aside)))
        return None

    def listing(self, *, aside: bool = False) -> dict[str, float]:
        """Return every digest, with its `stored_at`."""
        return {name: stored for name, _, stored in self._walk(aside) if _DIGEST.fullmatch(name)}

    def owner(self) -> str | None:
        """Return the id of the catalog that has claimed this store."""
        with _outages():
            try:
                return str(json.loads(self._fs.cat_file(f"{self._base}/{_OWNER}"))["catalog"])
            except (FileNotFoundError, ValueError, KeyError, TypeError):  # Absent, or damaged.
                return None

    def set_owner(self, catalog: str) -> None:
        mark = json.dumps({"format": 1, "catalog": catalog}).encode()
        with self._writing():
            self._write(io.BytesIO(mark), f"{self._base}/{_OWNER}")

    def make_private(self) -> None:
        """Keep other users of this machine from reading the files that are stored already."""
        if self.disk:
            for _, path, _ in self._walk():
                with _outages(), suppress(FileNotFoundError):
                    Path(path).chmod(0o600)

    def delete_partial(self, before: float) -> None:
        """Remove what writers that died before that time left behind."""
        for name, path, stored in self._walk():
            if name.endswith(".partial") and stored < before:
                with _outages(), suppress(FileNotFoundError):
                    self._fs.rm_file(path)

    def check(self) -> None:
        """Raise Unavailable unless the store answers."""
        self.exists("0" * 64)

    def check_writable(self) -> None:
        """Raise Unavailable unless the store takes a write. Only trying shows that of a bucket."""
        with self._writing():
            if self.disk:
                self.disk.require_room()
            if time.monotonic() < self._writable_until:
                return
            if self.disk:
                with tempfile.TemporaryFile(dir=self.disk.folder()) as probe:
                    probe.write(b"probe")
            else:
                with suppress(PermissionError):  # The keys may be for one prefix of the bucket.
                    self._fs.info(self._root.partition("/")[0])
                path = f"{self._root}/{uuid.uuid4().hex}.partial"
                self._fs.pipe_file(path, b"probe")
                self._fs.rm_file(path)
            self._writable_until = time.monotonic() + _WRITABLE_SECONDS

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with _outages():
                yield
        except Unavailable:
            self._writable_until = 0
            raise

    def _read(self, digest: str, read: Callable[[str], Any]) -> Any:
        # The third try is for a file that was brought back between the first two.
        for aside in (False, True, False):
            with _outages(), suppress(FileNotFoundError):
                return read(self._path(digest, aside=aside))
        raise NotFound(f"The file store has no file {digest}. Upload it again.")

    def _move(self, source: str, target: str) -> None:
        with _outages(), suppress(FileNotFoundError):
            if self.disk:
                os.utime(source)  # As in a bucket, where a move is a new copy.
                Path(target).parent.mkdir(parents=True, exist_ok=True)
                Path(source).replace(target)
            else:
                self._fs.cp_file(source, target)
                self._fs.rm_file(source)

    def _write(self, source: IO[bytes], path: str) -> None:
        if self.disk:
            _write_locally(source, Path(path), self._mode)
            return
        # Left to itself, fsspec commits on closing, even what an interrupted copy has written.
        target = self._fs.open(path, "wb", autocommit=False)
        try:
            with target:
                shutil.copyfileobj(source, target)
        except BaseException:
            with suppress(Exception):
                target.discard()
            raise
        target.commit()

    def _walk(self, aside: bool = False) -> list[tuple[str, str, float]]:
        with _outages():
            found = self._fs.find(self._folder(aside), detail=True)
        return [(path.rpartition("/")[2], path, _modified(info)) for path, info in found.items()]

    def _folder(self, aside: bool) -> str:
        return f"{self._base}/{_SET_ASIDE}" if aside else self._root

    def _path(self, digest: str, *, aside: bool = False) -> str:
        if not _DIGEST.fullmatch(digest):
            raise InvalidInput(f"{digest[:80]!r} is not a SHA-256 digest.")
        return f"{self._folder(aside)}/{digest[:2]}/{digest}"


def digest_of(file: IO[bytes]) -> str:
    """Return the name that a seekable file would be stored under, and rewind it."""
    file.seek(0)
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


def replace_durably(draft: Path, path: Path) -> None:
    """Rename a file, so that after a power cut `path` is either all of it or as it was."""
    _sync(draft)
    draft.replace(path)
    with suppress(OSError):  # Some network file systems cannot sync a folder.
        _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write_locally(source: IO[bytes], path: Path, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        partial.touch(mode)
        with partial.open("wb") as target:
            shutil.copyfileobj(source, target)
        replace_durably(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _modified(info: dict[str, Any]) -> float:
    moment = info.get("mtime") or info.get("LastModified") or info.get("created") or 0
    return moment.timestamp() if isinstance(moment, datetime) else float(moment)


def _damaged(digest: str) -> Damaged:
    return Damaged(
        f"The stored file {digest} is damaged. Publish or upload it again, or run "
        "`catalog verify --from BACKUP` on the server."
    )


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except CatalogError:
        raise
    except Exception as error:  # Each fsspec backend raises its own client library's errors.
        cause = getattr(error, "strerror", None) or type(error).__name__
        if getattr(error, "errno", None) in NO_ROOM:
            raise DiskFull(f"The disk of the file store is full ({cause}). {RESUMES}") from error
        if isinstance(error, FileNotFoundError):
            cause = "its bucket or folder does not exist"
        raise Unavailable(
            f"The file store is not available ({cause}). Check CATALOG_FILES_URL and free space."
        ) from error
