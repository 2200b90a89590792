from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from catalog.errors import Conflict
from catalog.protocol.registry import Identity, Metadata
from catalog.registry.lifecycle import accept_version, set_status
from catalog.registry.lookup import resolve
from tests.registry.support import all_pages, document, ok, publish, refused, unique

ADMIN = Identity(name="admin", role="admin")


def queue(store, name, **options):
    return store.db.transaction(lambda tx: accept_version(tx, name, ADMIN, Metadata(), **options))


def nodes_of(store, graph):
    return store.db.read("MATCH (n:Module {graph: $g}) RETURN count(n) AS n", g=graph)[0]["n"]


def test_a_version_records_what_was_said_and_what_was_traced(http, name):
    said = {
        "description": "# Ranker\n\nIt's `v1` <b>é</b>",
        "tags": ["b", "a", "b"],
        "git_commit": "4f2a9c1",
        "weights_uri": "s3://weights/ranker.pt",
        "source": "net.py:build",
    }
    facts = {"device": "cuda:0", "libraries": {"torch": "2.6.0"}, "mode": "train"}
    published = publish(http, name, document(8), facts=facts, owner="ana", team="ads", **said)

    version = ok(http.get(f"/models/{name}/versions/latest"))
    expected = {
        **said,
        "tags": ["a", "b"],
        "number": 1,
        "status": "ready",
        "graph": published["graph"],
        "mode": "eval",  # The graph's own word counts, not the sender's.
        "inputs": ["x=1x8:float32"],
        "device": "cuda:0",
        "libraries": {"torch": "2.6.0"},
        "params": 128,
        "layers": 2,
        "created_by": "admin",
    }
    assert version.items() >= expected.items()
    model = ok(http.get(f"/models/{name}"))
    assert (model["owner"], model["team"], model["tags"]) == ("ana", "ads", ["a", "b"])
    assert (model["latest"], model["versions"], model["flops"]) == (1, 1, 256)


def test_the_public_labels_lead_from_a_name_to_its_graph(http, store, name):
    published = publish(http, name)
    rows = store.db.read(
        "MATCH (:Model {name: $name})-[:HAS_VERSION]->(v:Version)-[:HAS_GRAPH]->(g:Graph) "
        "RETURN [v.number, v.status, g.id, g.fingerprint] AS row",
        name=name,
    )
    assert rows == [{"row": [1, "ready", published["graph"], published["fingerprint"]]}]


def test_the_query_in_the_docs_finds_a_new_version(http, store, name):
    publish(http, name, document(8), team="ads")
    page = (Path(__file__).parents[2] / "docs/registry.md").read_text()
    rows = store.db.read(page.partition("```cypher")[2].partition("```")[0])
    assert ["ads", name, 1, 128] in [list(row.values()) for row in rows]


def test_no_number_is_reused_after_deleting_a_version_or_the_model(http, name):
    graph = document()
    assert [publish(http, name, graph)["version"] for _ in range(2)] == [1, 2]
    ok(http.delete(f"/models/{name}/versions/2"))
    assert ok(http.get(f"/models/{name}/versions/latest"))["number"] == 1
    assert publish(http, name, graph)["version"] == 3
    ok(http.delete(f"/models/{name}"))
    refused(http.get(f"/models/{name}"), 404)
    assert publish(http, name, graph)["version"] == 4


def test_a_model_whose_last_version_is_deleted_has_no_latest(http, name):
    publish(http, name)
    ok(http.delete(f"/models/{name}/versions/1"))
    model = ok(http.get(f"/models/{name}"))
    assert (model["latest"], model["params"], model["versions"]) == (None, None, 0)
    assert "no versions" in refused(http.get(f"/models/{name}/versions/latest"), 404)


def test_versions_share_a_graph_until_the_last_one_goes(http, store, name):
    graph, other = document(), unique()
    shared = publish(http, name, graph)["graph"]
    assert publish(http, other, graph)["graph"] == shared
    assert nodes_of(store, shared) == 3

    ok(http.delete(f"/models/{name}"))
    assert resolve(store.db, other).graph == shared
    assert nodes_of(store, shared) == 3
    assert store.files.exists(shared)

    ok(http.delete(f"/models/{other}/versions/1"))
    assert nodes_of(store, shared) == 0
    assert not store.files.exists(shared)


def test_concurrent_submissions_get_distinct_numbers(http, store, name):
    graphs = [document(), document()]

    def add(index):
        if index % 2:
            return publish(http, name, graphs[index % 4 // 2])["version"]
        return queue(store, name).number

    with ThreadPoolExecutor(16) as pool:
        assert sorted(pool.map(add, range(24))) == list(range(1, 25))
    versions = all_pages(http, f"/models/{name}/versions", limit=7)
    assert [version["number"] for version in versions] == list(range(24, 0, -1))
    highest = max(version["number"] for version in versions if version["status"] == "ready")
    assert resolve(store.db, name).version == highest


def test_latest_is_the_highest_ready_version_and_others_get_409(http, store, name):
    queue(store, name, job="j1")
    with pytest.raises(Conflict, match="Wait for its job j1"):
        resolve(store.db, name)
    publish(http, name)
    queue(store, name, job="j3")
    store.db.transaction(lambda tx: set_status(tx, name, 3, "failed", "boom"))

    assert resolve(store.db, name).version == 2
    with pytest.raises(Conflict, match="failed"):
        resolve(store.db, name, 3)
    assert ok(http.get(f"/models/{name}/versions/3"))["error"] == "boom"
    assert ok(http.get(f"/models/{name}"))["status"] == "failed"
    refused(http.put(f"/models/{name}/aliases/production", json={"version": 3}), 409)
    assert "Cancel its job j1" in refused(http.delete(f"/models/{name}"), 409)
    ok(http.delete(f"/models/{name}/versions/3"))


def test_a_ready_version_is_immutable(http, store, name):
    publish(http, name, weights_uri="s3://a")
    for field in ("weights_uri", "git_commit", "graph", "number", "status"):
        assert field in refused(http.patch(f"/models/{name}/versions/1", json={field: "x"}), 422)
    with pytest.raises(Conflict, match="never changes"):
        store.db.transaction(lambda tx: set_status(tx, name, 1, "failed"))
    changed = ok(http.patch(f"/models/{name}/versions/1", json={"tags": ["good"]}))
    assert changed == ok(http.get(f"/models/{name}/versions/1"))
    assert (changed["tags"], changed["weights_uri"]) == (["good"], "s3://a")


def test_racing_retries_with_one_key_make_one_version(http, name):
    def send(body, key="once"):
        return http.post(f"/models/{name}/publish", json=body, headers={"Idempotency-Key": key})

    body = {"graph": document()}
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(send, [body] * 6))
    assert sorted(response.status_code for response in responses) == [200] * 5 + [201]
    assert {response.json()["version"] for response in responses} == {1}
    assert "different request" in refused(send({**body, "tags": ["other"]}), 422)
    assert ok(send(body, key="twice"))["version"] == 2


def test_racing_submissions_with_one_key_share_a_job(http, name):
    def send(source):
        body = {"source": source, "queue": name}  # No worker serves this queue.
        return http.post(f"/models/{name}/versions", json=body, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(6) as pool:
        first, *others = map(ok, pool.map(send, ["torchvision:resnet18"] * 6))
    assert others == [first] * 5
    assert "different request" in refused(send("torchvision:resnet34"), 422)
    assert ok(http.get(f"/models/{name}"))["versions"] == 1

    ok(http.post(f"/jobs/{first['job']}/cancel"))
    ok(http.delete(f"/models/{name}"))
    refused(http.get(f"/jobs/{first['job']}"), 404)


def test_if_changed_goes_by_the_latest_fingerprint_and_weights(http, store, name):
    def version(graph, weights=None):
        published = publish(http, name, graph, if_changed=True, weights_uri=weights)
        return published["version"], published["created"]

    assert version(document(5)) == (1, True)
    assert version(document(5, source="moved.py:9")) == (1, False)
    assert version(document(5), "s3://new") == (2, True)
    assert version(document(5), "s3://new") == (2, False)
    assert version(document(6), "s3://new") == (3, True)
    # Going back is a change too, or `latest` would not be what was just published.
    assert version(document(5), "s3://new") == (4, True)


def test_racing_if_changed_publishes_make_one_version(http, name):
    graph = document()
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: publish(http, name, graph, if_changed=True), range(4))
        assert {answer["version"] for answer in answers} == {1}


def test_archived_things_leave_lists_and_still_answer(http, store, name):
    graph = document()
    publish(http, name, graph)
    publish(http, name, graph)
    ok(http.patch(f"/models/{name}/versions/1", json={"archived": True}))
    path = f"/models/{name}/versions"
    assert [version["number"] for version in all_pages(http, path)] == [2]
    assert len(all_pages(http, path, archived=True)) == 2
    assert "archived" in refused(http.put(f"/models/{name}/aliases/a", json={"version": 1}), 409)

    ok(http.patch(f"/models/{name}", json={"archived": True}))
    assert all_pages(http, "/models", q=name) == []
    assert len(all_pages(http, "/models", q=name, archived=True)) == 1
    assert resolve(store.db, name, 1).version == 1
    assert "Unarchive" in refused(http.post(f"/models/{name}/publish", json={"graph": graph}), 409)
    ok(http.patch(f"/models/{name}", json={"archived": False}))
    assert publish(http, name, graph)["version"] == 3


def test_unknown_names_come_with_the_nearest(http, name):
    publish(http, name)
    ok(http.put(f"/models/{name}/aliases/production", json={"version": 1}))
    assert f"Nearest: {name}" in refused(http.get(f"/models/{name}x/versions/1"), 404)
    assert f"Nearest: {name}" in refused(http.get(f"/models/{name}x/versions"), 404)
    assert "Nearest: production" in refused(http.get(f"/models/{name}/versions/prodution"), 404)
    assert "Its newest: 1" in refused(http.get(f"/models/{name}/versions/7"), 404)
    refused(http.get(f"/models/{name}/versions/{'9' * 30}"), 404)
