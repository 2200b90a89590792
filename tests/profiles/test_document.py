"""The profile as a file: it needs no torch, and nothing in it is trusted."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from catalog import Profile
from catalog.errors import CatalogError, InvalidDocument

STORED = Path(__file__).parent.parent / "stored" / "profile-v1.json"


def test_a_stored_profile_opens_without_torch_and_is_written_back_as_it_was():
    code = """
import sys, catalog
text = open(sys.argv[1]).read()
profile = catalog.Profile.from_json(text)
assert profile.to_json() == text and "torch" not in sys.modules
print(profile.saved_bytes("1", batch=1000), profile.graph.feeders("2"), profile.seconds("0") > 0)
"""
    printed = subprocess.check_output([sys.executable, "-c", code, STORED], text=True)
    # It is of Sequential(Linear(4, 8), ReLU(), Linear(8, 2)), whose ReLU keeps its 8 floats.
    assert printed.strip() == f"{1000 * 8 * 4} ['1'] True"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_another_program_saved_reads_the_same(encoding):
    indented = json.dumps(json.loads(STORED.read_text()), indent=2).replace("\n", "\r\n")
    found, clean = (
        Profile.from_json(indented.encode(encoding)),
        Profile.from_json(STORED.read_text()),
    )
    assert found.memory(9) == clean.memory(9) and found.graph.id == clean.graph.id


def test_version_1_answers_up_to_the_size_at_which_it_was_checked():
    profile = Profile.from_json(STORED.read_text())
    bases = [profile.memory(batch)["basis"] for batch in (2, 9, 16, 17)]
    assert bases == ["measured", "interpolated", "measured", "extrapolated"]
    assert profile.memory()["peak"]["parts"]["optimizer_state"] == 480
    assert profile.peak_bytes(optimizer=None) == profile.memory()["measured_bytes"]


def test_what_is_not_a_profile_is_named():
    document = json.loads(STORED.read_text())
    for text, message in [
        (b"\x00\xff\x01", "not a profile"),
        (json.dumps(document["graph"]), "torch-catalog-profile"),
        (json.dumps(document | {"version": 3}), "Upgrade"),
        (json.dumps(document | {"graph": {}}), "not a graph document"),
        (json.dumps(document | {"device": "cuda"}), "disagree"),
    ]:
        with pytest.raises(InvalidDocument, match=message):
            Profile.from_json(text)


@pytest.mark.parametrize("version", [1, 2])
@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.data())
def test_a_changed_field_is_refused_or_harmless(version, data):
    document = holder = json.loads(STORED.with_stem(f"profile-v{version}").read_text())
    key = data.draw(st.sampled_from(sorted(set(document) - {"graph"})))
    while isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 5)):
        holder = holder[key]
        key = data.draw(
            st.sampled_from(list(holder if type(holder) is dict else range(len(holder))))
        )
    holder[key] = data.draw(st.sampled_from([None, -1, 0, 1, 999, 2**59, 1e300, "x", [], {}]))
    try:
        profile = Profile.from_json(json.dumps(document))
        assert profile.costs()["summary"] == profile.summary()
        for train in (False, True):
            answer = profile.memory(5, train=train, fits="1MiB", gpus=version)
            assert answer["peak_bytes"] == sum(answer["peak"]["parts"].values())
    except CatalogError as error:
        assert str(error).endswith(".")
