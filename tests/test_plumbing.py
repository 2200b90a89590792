"""Decoding text, and trying again."""

from pathlib import Path

import pytest

from catalog.errors import Busy, InvalidInput, Unavailable
from catalog.retry import retry
from catalog.textfiles import decode_text

DOCUMENT = (Path(__file__).parent / "stored/graph-v1.json").read_text()


@pytest.mark.parametrize("word", ["1×3", "°C", "±1", "ÉÀ", "€5", "→", "模型", "😀", "a\ufeffb"])
def test_utf8_is_read_exactly(word):
    named = DOCUMENT.replace('"name":"', f'"name":"{word}')
    for text in (word, f"{word} ", f"RETURN '{word}'", f"# coding: cp1252\n{word}", named):
        assert decode_text(text.encode(), "it") == text


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "cp1252"]
)
def test_other_encodings_read_like_utf8(encoding):
    for text in ("description: café, €5\nname: a\n", "RETURN '1×3'\n", DOCUMENT):
        assert decode_text(text.replace("\n", "\r\n").encode(encoding), "it") == text


def test_joined_empty_and_binary_files():
    assert decode_text("\ufeffa\r\n\ufeffb\r\x1a".encode(), "it") == "a\nb\n"
    assert decode_text(b"", "it") == ""
    with pytest.raises(InvalidInput, match=r"logo\.png is not text"):
        decode_text(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\0", "logo.png")


def failing(*errors):
    left = list(errors)

    def work():
        if left:
            raise left.pop(0)
        return "done"

    return work


def test_only_the_named_errors_are_retried():
    seen = []
    assert retry(failing(Busy("a"), Busy("b")), Busy, before_retry=seen.append) == "done"
    assert list(map(str, seen)) == ["a", "b"]
    with pytest.raises(Unavailable):
        retry(failing(Busy(), Unavailable()), Busy)


@pytest.mark.parametrize(("limit", "last"), [({"attempts": 2}, "b"), ({"seconds": 0}, "a")])
def test_the_last_error_is_raised_at_the_limit(limit, last):
    with pytest.raises(Busy, match=last):
        retry(failing(Busy("a"), Busy("b"), Busy("c")), Busy, **limit)
