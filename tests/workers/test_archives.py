import io
import random
import stat
import warnings
import zipfile
from pathlib import PurePosixPath

import pytest

from catalog.errors import CatalogError, InvalidInput, NotFound, TooLarge
from catalog.jobs import uploads
from catalog.settings.worker import UploadSettings
from catalog.sources.spec import parse_source
from tests.workers.jobs import zip_of

LIMITS = UploadSettings(archive_bytes=10_000, archive_files=10, archive_depth=3)


def unpack(data, folder):
    uploads.unpack(io.BytesIO(data), folder, LIMITS)
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def one_entry(**attributes):
    entry = zipfile.ZipInfo("entry")
    for name, value in attributes.items():
        setattr(entry, name, value)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(entry, "target")
    return buffer.getvalue()


def test_zips_from_windows_and_macos_unpack_like_others(tmp_path):
    files = {"pkg\\": "", "pkg\\a.py": "a", "./b.py": "b", "__MACOSX/._b.py": "", ".DS_Store": ""}
    assert unpack(zip_of(files), tmp_path) == {"pkg/a.py": "a", "b.py": "b"}


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (zip_of({"../a.py": ""}), InvalidInput, "outside the upload"),
        (zip_of({"a/../../a.py": ""}), InvalidInput, "outside the upload"),
        (zip_of({"..\\a.py": ""}), InvalidInput, "outside the upload"),
        (zip_of({"/a.py": ""}), InvalidInput, "outside the upload"),
        (zip_of({"C:\\a.py": ""}), InvalidInput, "outside the upload"),
        (zip_of({"a" * 300: ""}), InvalidInput, "too long"),
        (zip_of({"a.py": "", "./a.py": ""}), InvalidInput, "twice"),
        (zip_of({"a": "", "a/b": ""}), InvalidInput, "file and as a folder"),
        (zip_of({".": "x"}), InvalidInput, "file and as a folder"),
        (one_entry(external_attr=stat.S_IFLNK << 16), InvalidInput, "link"),
        (one_entry(compress_type=zipfile.ZIP_BZIP2), InvalidInput, "compression"),
        (zip_of({"a.py": "x"})[:-30], InvalidInput, "damaged"),
        (zip_of({"big": "0" * 10_001}), TooLarge, "CATALOG_ARCHIVE_BYTES"),
        (zip_of({"a/b/c/d/e": ""}), TooLarge, "CATALOG_ARCHIVE_DEPTH"),
        (zip_of({str(n): "" for n in range(11)}), TooLarge, "CATALOG_ARCHIVE_FILES"),
        (zip_of({f"{n}/b/c/d": "" for n in range(5)}), TooLarge, "CATALOG_ARCHIVE_FILES"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_zip_is_refused_before_anything_is_written(tmp_path, data, error, message):
    (tmp_path / "into").mkdir()
    with pytest.raises(error, match=message):
        unpack(data, tmp_path / "into")
    assert list(tmp_path.rglob("*")) == [tmp_path / "into"]


@pytest.mark.parametrize("entries", [1000, 2**16 + 1], ids=["plain", "zip64"])
def test_a_huge_index_is_refused_unread(entries):
    data = zip_of({str(n): "" for n in range(entries)})
    unreadable = data.replace(b"PK\x01\x02", b"????")
    with pytest.raises(TooLarge, match="CATALOG_ARCHIVE_FILES"):
        uploads.list_files(io.BytesIO(unreadable), LIMITS)


def test_a_false_size_does_not_get_past_the_limit(tmp_path):
    size = 5_000_000
    data = zip_of({"big": "0" * size}).replace(size.to_bytes(4, "little"), b"\x10\0\0\0")
    with pytest.raises(InvalidInput, match="damaged"):
        unpack(data, tmp_path)
    assert (tmp_path / "big").stat().st_size <= 16


def test_any_damage_gives_a_clear_error_or_files_inside_the_folder(tmp_path):
    sound, generator = zip_of({"pkg/a.py": "a" * 50, "b.py": "b"}), random.Random(0)
    refused = 0
    for attempt in range(600):
        data = bytearray(sound)
        for _ in range(3):
            data[generator.randrange(len(data))] = generator.randrange(256)
        folder = tmp_path / str(attempt)
        with warnings.catch_warnings(action="ignore"):
            try:
                paths = uploads.unpack(io.BytesIO(data), folder, LIMITS)
            except CatalogError:
                refused += 1
                continue
        assert all((folder / path).resolve().is_relative_to(folder.resolve()) for path in paths)
    assert refused > 100


@pytest.mark.parametrize(
    ("source", "files", "root"),
    [
        ("model.py:f", ["model.py", "data/x"], "."),
        ("model.py:f", ["project/model.py", "project/data/x"], "project"),
        ("project/model.py:f", ["project/model.py"], "."),
        ("pkg.model:f", ["pkg/model.py"], "."),
        ("pkg.model:f", ["project/src/pkg/model.py"], "project"),
        ("installed:f", ["data/x"], "."),
        ("hf:.", ["tiny/config.json"], "tiny"),
    ],
)
def test_a_zipped_folder_may_wrap_the_source(source, files, root):
    found = uploads.root_of(parse_source(source), list(map(PurePosixPath, files)))
    assert str(found) == root


def test_a_missing_file_gets_the_nearest_names():
    with pytest.raises(NotFound, match=r"Nearest: model\.py"):
        uploads.root_of(parse_source("modle.py:f"), [PurePosixPath("model.py")])
