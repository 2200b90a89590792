"""Programs and files from each release still work. tests/stack/test_upgrade.py has its stores."""

import hashlib
import runpy
from importlib.util import find_spec

import pytest

import catalog
from catalog.client.manifest import read_manifest
from catalog.graph.format.equivalence import same_graph
from tests.stored.releases import HERE, each_release, recorded, within
from tests.stored.surface import surface

# Removed on purpose. A program that still sends or sets one is not refused.
DROPPED = {"query document_version", "query permissions", "cypher_call_ops"}


@each_release
def test_names_arguments_flags_routes_settings_and_the_cypher_schema_stay(release):
    then = recorded(release, "surface.json")
    unshown = ("catalog.graph.answers:", "catalog.graph.document:", "catalog:Profile.stage_costs")
    then = {name: facts for name, facts in then.items() if not name.startswith(unshown)}
    now = surface([name for name in then if name.startswith("catalog") and _is_top_level(name)])
    broken = dict.fromkeys(then.keys() - now.keys(), "gone")
    for name in then.keys() & now.keys():
        old, new = set(then[name]), set(now[name])
        lost = {fact for fact in old - new - DROPPED if not fact.startswith("requires ")}
        demanded = {fact for fact in new - old if fact.startswith("requires ")}
        if lost or demanded:
            broken[name] = sorted(lost | demanded)
    assert broken == {}


def _is_top_level(name):
    return ":" in name and "." not in name.partition(":")[2]


@pytest.mark.parametrize("module", ["catalog_api.__main__", "catalog.stack.worker_probe"])
def test_the_entry_points_that_deployments_name_stay(module):
    assert find_spec(module)


@each_release
def test_a_saved_graph_keeps_its_bytes_id_and_answers(release):
    data = (release / "graph.json").read_bytes()
    graph = catalog.Graph.from_json(data)
    assert graph.to_json().encode() == data
    assert graph.id == hashlib.sha256(data).hexdigest()
    answers, client = recorded(release, "answers.json"), catalog.Client()
    for question, answer in {
        "feeders?of=head": client.feeders(graph, "head"),
        "consumers?of=stem&grad=true": client.consumers(graph, "stem", grad=True),
        "edges": client.edges(graph),
        "tree?depth=1": client.tree(graph, depth=1),
        "ops": client.ops(graph),
    }.items():
        then = answers[f"/models/ranker/versions/production/{question}"]
        assert within(answer, then) == then, question


@each_release
def test_an_upgrade_alone_is_no_change(release):
    old = catalog.Graph.from_json((release / "graph.json").read_bytes())
    new = catalog.trace(*runpy.run_path(str(HERE / "ranker.py"))["build"]())
    assert old.diff(new)["identical"] and new.diff(old)["identical"]
    assert same_graph(old.document, new.document)
    checked = catalog.Client().check(new, release / "baseline.json")
    assert (len(checked["items"]), checked["unaccepted"], checked["stale"]) == (1, [], [])


@each_release
def test_a_manifest_means_the_same(release):
    shared = {"source": "ranker.py:build", "team": "search", "tags": ["nightly"]}
    ranker = {"description": "Ranks `things` × 2", "weights_uri": "s3://models/ranker/1"}
    assert [entry.options for entry in read_manifest(release / "models.yaml")] == [
        {**shared, "name": "ranker", **ranker, "if_changed": True},
        {**shared, "name": "wide", "arguments": {"width": 5}, "backward": False},
    ]
