import json

from catalog.registry.publishing import Publication
from tests.registry.support import all_pages, document, ok, publish, refused, unique

EDGES = """
MATCH (child:Version {model: $name})-[:DERIVED_FROM]->(parent:Version)
RETURN child.number, parent.model, parent.number ORDER BY child.number
"""


def lineage(http, name, version):
    body = ok(http.get(f"/models/{name}/versions/{version}/lineage"))
    return [
        [(each["model"], each["version"], each["status"]) for each in body[side]]
        for side in ("ancestors", "items")
    ]


def edges(http, name):
    return ok(http.post("/cypher", json={"query": EDGES, "parameters": {"name": name}}))["rows"]


def test_a_parent_is_what_its_alias_meant_and_is_seen_from_both_ends(api, http, name):
    base = unique()
    publish(http, base)
    ok(http.put(f"/models/{base}/aliases/production", json={"version": 1}))
    other_team = api.person("submitter", "ads")
    publish(other_team, name, parent=f"{base}@production")
    publish(other_team, name, parent=name)
    publish(http, base)
    ok(http.put(f"/models/{base}/aliases/production", json={"version": 2}))

    assert ok(http.get(f"/models/{name}/versions/1"))["parent"] == f"{base}:1"
    assert lineage(http, name, 2) == [[(name, 1, "ready"), (base, 1, "ready")], []]
    assert lineage(http, base, 1) == [[], [(name, 1, "ready")]]
    assert lineage(http, base, 2) == [[], []]
    assert edges(http, name) == [[1, base, 1], [2, name, 1]]


def test_deleting_a_parent_harms_no_child(http, name):
    base, graph = unique(), document()
    publish(http, base, graph)
    publish(http, name, graph, parent=base)
    before = ok(http.get(f"/models/{name}/versions/1"))
    ok(http.delete(f"/models/{base}"))
    publish(http, base)

    assert ok(http.get(f"/models/{name}/versions/1")) == before
    assert ok(http.get(f"/models/{name}/versions/1/feeders?of=second"))["items"]
    assert lineage(http, name, 1) == [[(base, 1, "deleted")], []]
    assert lineage(http, base, 2) == [[], []]
    assert edges(http, name) == []


def test_an_unknown_parent_adds_nothing(http, name):
    for parent, status in ((unique(), 404), (name, 404), ("Not a name", 422)):
        body = {"graph": document(), "parent": parent}
        assert "parent" in refused(http.post(f"/models/{name}/publish", json=body), status)
    refused(http.get(f"/models/{name}"), 404)


def test_a_request_without_a_parent_has_the_digest_that_it_had_before_parents():
    assert "parent" not in Publication().identity()
    assert Publication(parent="base").identity()["parent"] == "base"


def test_the_commands(served, http, name, tmp_path):
    base = unique()
    publish(http, base)
    (tmp_path / "graph.json").write_text(json.dumps(document()))
    served("publish", "graph.json", "--name", name, "--parent", base)
    diff = ["catalog", "diff", f"{base}:1", f"{name}:1"]
    assert served("lineage", name).rows == [["parent", f"{base}:1", "ready", *diff]]
    assert served("lineage", base).rows == [["child", f"{name}:1", "ready", *diff]]
    assert f"{base}:1" in served("show", f"{name}:1").out

    for alias in ("production", "canary"):
        served("alias", "set", name, alias)
    listed = [(row[0], row[1], row[-1]) for row in served("alias", "list", name).rows]
    assert listed == [(f"{name}@canary", "1", "admin"), (f"{name}@production", "1", "admin")]
    assert served("alias", "list", "--json").json["items"] == all_pages(http, "/aliases", limit=1)
    assert "no model" in served("alias", "list", unique(), status=2).err
