"""Each parser of typed text gives a value or a clear error, whatever the text."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from catalog.cli.options import amount
from catalog.client.manifest import read_manifest
from catalog.errors import InvalidInput
from catalog.graph.analysis.diff.budgets import check_budgets, read_limits
from catalog.graph.profiles.memory import parse_bytes
from catalog.projection.search.chains import parse_chain
from catalog.projection.search.usage import parse_settings
from catalog.sources.input_specs import format_inputs, parse_inputs
from catalog.sources.spec import parse_source
from catalog.textfiles import decode_text, typed_value

SEEDED = settings(derandomize=True, max_examples=100, deadline=None, database=None)
ODD = [*" \t\n\0\"'\\“٣²\ufeff\ud800", "0", "1", "16", "1.5", "1e999", "nan", "-", "9" * 5000]


def texts(*words):
    """A parser's own words, in any order, among odd ones."""
    word = st.one_of(
        st.sampled_from(words), st.sampled_from(words), st.sampled_from(ODD), st.text()
    )
    return st.lists(word, max_size=6).map("".join)


def source(text):
    spec = parse_source(text)
    assert parse_source(str(spec)) == spec
    assert spec.stays_inside in (True, False)
    assert isinstance(spec.title(Path()), str)


def inputs(text):
    written = format_inputs(parse_inputs([text]))
    assert format_inputs(parse_inputs(written)) == written


def chain(text):
    names = parse_chain(text)
    assert parse_chain(" -> ".join(names)) == names


def size(text):
    count = parse_bytes(text)
    assert 0 < count < 2**63


def count(text):
    assert 0 <= amount(text, "--min-params") < 2**63


def budget(text):
    totals = {name: {"before": 100, "after": 110} for name in ("flops", "memory", "time")}
    for judged in check_budgets(totals, read_limits([text])):
        assert judged["exceeded"] == (judged["allowed"] < 110)


def setting(text):
    assert parse_settings([text])


def value(text):
    assert isinstance(typed_value(text), str | int | float | list | dict | None)


NUMBERS = ["24", "0.5", ",000", "_", "e9", "k", "M", "G", "GiB", "B", "+", "%", "ms"]
PARSERS = {
    source: [
        *("torchvision:", "timm:", "hf:", "mlflow:", "models:/", "org/net", "a.b", "~x", "C:"),
        *("net.py", "net.pt2", "net.pt", "all.zip", ":build", ":", "/", "./", "..", "@main"),
    ],
    inputs: [*"x×,:=()[]{}", "1x3", "ids=", "k:=", ":int64", '"a": ', '"1x3"', "None", "NaN"],
    chain: ["Conv2d", "relu", " -> ", "->", "→", ">", "*"],
    size: NUMBERS,
    count: NUMBERS,
    budget: ["flops=", "memory=", "time=", "params=", ",", "=", *NUMBERS],
    setting: [*"=,()[]{}", "bias=", "true", "None", "3"],
    value: [*",:()[]{}j", "True", "None", "b''", "...", "0x" + "f" * 5000],
}


@pytest.mark.parametrize("read", PARSERS, ids=lambda read: read.__name__)
@SEEDED
@given(data=st.data())
def test_any_text_gives_a_value_or_a_clear_error(read, data):
    try:
        read(data.draw(texts(*PARSERS[read])))
    except InvalidInput as error:
        assert str(error).endswith((".", "?"))


@pytest.mark.parametrize("read", PARSERS, ids=lambda read: read.__name__)
def test_long_text_never_makes_a_parser_backtrack_for_ever(read):
    for word in [*PARSERS[read], " ", "1 ", "1"]:
        try:
            read(word[:20] * 2000 + "!")
        except InvalidInput as error:
            assert str(error).endswith((".", "?"))


@SEEDED
@given(
    texts(
        *("models:\n", "defaults:\n  ", "version: ", "- ", "- {source: a.py:f, ", "\n  ", "}"),
        *("source: ", "tags: ", "inputs: ", "arguments: ", "trust: ", "<<: ", "&a ", "*a", "? "),
        *("[1, 3]", "{a: b}", "{[a]: b}", "!!binary ", "---\n", "a"),
    )
)
def test_any_manifest_gives_entries_or_a_clear_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_bytes(text.encode(errors="surrogatepass"))
    try:
        entries = read_manifest(path)
    except InvalidInput as error:
        assert str(path) in str(error)
    else:
        assert all(entry.error or entry.options["source"] is not None for entry in entries)


@SEEDED
@given(st.binary())
def test_any_bytes_give_text_or_a_clear_error(data):
    try:
        assert "\r" not in decode_text(data, "notes.md")
    except InvalidInput as error:
        assert "notes.md is not text" in str(error)
