"""The graph document: what it refuses, and that a stored one stays readable."""

import json
from pathlib import Path

import pytest

import catalog

# Written by the first release of format version 1. Never regenerate it: users hold such files.
STORED = (Path(__file__).parent / "stored" / "graph-v1.json").read_text()


def test_a_stored_document_keeps_its_answers_id_and_fingerprint():
    graph = catalog.Graph.from_json(STORED)
    assert graph.to_json() == STORED
    assert graph.edges() == {("stem", "gate"), ("stem", "taken"), ("taken", "head")}
    assert graph.grad_edges() == {("head", "taken"), ("taken", "stem")}
    assert [spot.kind for spot in graph.blind_spots] == ["escape"]
    assert graph.id == "07f9d48a731d52df37c4bb3738f8f7a8fe489db31bfb94f6f979c7362c3f10b4"
    assert graph.fingerprint == "6f9f963a8abf7af3a4f54cf8b25688eda658ab7979abebf95b46cf5255fb4f57"


def test_whole_numbers_that_lose_their_point_keep_the_fingerprint():
    document = json.loads(STORED)
    fingerprints = []
    for two in (2.0, 2, 2.5):
        document["modules"][1]["settings"] = document["ops"][0]["arguments"] = {"p": [two]}
        fingerprints.append(catalog.Graph.from_json(json.dumps(document)).fingerprint)
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_document_that_was_reformatted_on_windows_is_the_same_graph(encoding):
    text = json.dumps(json.loads(STORED), indent=2, sort_keys=True).replace("\n", "\r\n")
    assert catalog.Graph.from_json(text.encode(encoding)).to_json() == STORED


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.update(version=99), "Upgrade torch-catalog"),
        (lambda d: d.pop("format"), "not a graph document"),
        (lambda d: d.update(extra=1), "unknown field"),
        (lambda d: d["ops"].reverse(), "does not exist before it"),
        (lambda d: d["ops"][0].update(module="ghost"), "unknown module"),
        (lambda d: d["ops"][0].update(flops=2**70), "impossible count"),
        (lambda d: d["ops"][0].update(via="head"), "no name of its module"),
        (lambda d: d["ops"].append(d["ops"][-1]), "made twice"),
        (lambda d: d["tensors"].append(d["tensors"][0]), "two tensors"),
        (lambda d: d["modules"].pop(0), "not the root"),
        (lambda d: d["modules"][1].update(aliases=["a." * 200 + "a"]), "levels deep"),
        (lambda d: d["modules"][1].update(aliases=["head"]), "two modules"),
        (lambda d: d["modules"][1].update(aliases=["no.parent"]), "has no parent"),
        (lambda d: d["modules"][1].update(settings={"a": [[[[[[[[[1]]]]]]]]]}), "nested"),
        (lambda d: d["backward"]["ops"][0].update(feeds=[0]), "does not come after"),
        (lambda d: d["blind_spots"][0].update(module="ghost"), "blind spot"),
    ],
)
def test_a_document_that_contradicts_itself_is_refused(spoil, message):
    document = json.loads(STORED)
    spoil(document)
    with pytest.raises(catalog.CatalogError, match=message):
        catalog.Graph.from_json(json.dumps(document))


@pytest.mark.parametrize(
    "text", ["", "[]", "{", STORED[:-9], "[" * 100_000, b"\xff\x00\x80"], ids=len
)
def test_what_is_no_document_is_refused(text):
    with pytest.raises(catalog.CatalogError, match="not a graph document"):
        catalog.Graph.from_json(text)
