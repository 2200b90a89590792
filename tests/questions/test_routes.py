"""Questions about one or two versions, over HTTP."""

import pytest

from catalog.graph.graph import Graph
from catalog.protocol.registry import Metadata
from catalog.registry.lifecycle import accept_version
from tests.questions.support import ADMIN, Builder, residual_net, stored
from tests.registry.support import all_pages, ok, refused, unique


@pytest.fixture
def base(resnet_name):
    return f"/models/{resnet_name}/versions/latest"


def paths(answer):
    return [item["path"] for item in answer["items"]]


def test_resnet(http, base):
    assert paths(ok(http.get(f"{base}/feeders?of=layer2.1.bn1"))) == ["layer2.1.conv1"]
    assert paths(ok(http.get(f"{base}/feeders?of=layer2"))) == ["layer1"]
    assert "layer1.0.bn2" not in paths(ok(http.get(f"{base}/upstream?of=layer1.0.conv2")))
    assert "maxpool" in paths(ok(http.get(f"{base}/upstream?of=layer2&depth=1")))
    assert paths(ok(http.get(f"{base}/consumers?of=fc&grad=true"))) == ["avgpool"]
    assert paths(ok(http.get(f"{base}/path?a=conv1&b=maxpool"))) == [
        *("conv1", "bn1", "relu", "maxpool")
    ]
    assert len(ok(http.get(f"{base}/edges"))["items"]) == 67
    feeders = ok(http.get(f"{base}/feeders?of=layer1.0.relu"))["items"]
    assert [(item["path"], item["through"]) for item in feeders] == [
        ("maxpool", ["add_"]),
        ("layer1.0.bn1", []),
        ("layer1.0.bn2", ["add_"]),
    ]
    assert [t["name"] for t in ok(http.get(f"{base}/feeders?of=conv1"))["inputs"]] == ["t0"]


@pytest.mark.parametrize(
    ("route", "in_memory"),
    [
        ("feeders?of=layer1.1.relu", lambda g: g.related("feeders", "layer1.1.relu")),
        ("upstream?of=layer2.0.bn1", lambda g: g.related("upstream", "layer2.0.bn1")),
        ("downstream?of=layer3&depth=2", lambda g: g.related("downstream", "layer3", 2)),
        ("path?a=fc&b=layer2&grad=true", lambda g: g.route("fc", "layer2", grad=True)),
        ("tree?module=layer2&depth=2", lambda g: g.tree("layer2", 2)),
        ("ops?module=layer1.0&reverse=true", lambda g: g.list_ops("layer1.0", reverse=True)),
        ("ops/9", lambda g: g.op(9)),
        ("costliest?by=params", lambda g: g.costliest("params")),
        ("findings", lambda g: g.findings()),
    ],
)
def test_bodies_are_those_of_a_graph_with_a_query_that_runs(http, base, resnet, route, in_memory):
    answer = ok(http.get(f"{base}/{route}"))
    asked = {"query": answer["cypher"], "parameters": answer.pop("parameters")}
    assert answer | {"cypher": None} == in_memory(resnet)
    assert asked["parameters"]["graph"] == resnet.id
    assert bool(asked["query"]) == route.startswith(("feeders", "upstream", "tree", "ops?"))
    if asked["query"]:
        firsts = [row[0] for row in ok(http.post("/cypher", json=asked))["rows"]]
        if route.startswith("ops"):
            assert [op["index"] for op in firsts] == [op["index"] for op in answer["items"]]
        else:
            assert list(dict.fromkeys(firsts)) == paths(answer)


@pytest.mark.parametrize(
    ("route", "params"),
    [
        ("upstream", {"of": "fc"}),
        ("path", {"a": "conv1", "b": "fc"}),
        ("edges", {"types": "Conv2d,Linear"}),
        ("tree", {}),
        ("ops", {"reverse": True}),
        ("costliest", {}),
    ],
)
def test_pages_join_up(http, base, route, params):
    whole = ok(http.get(f"{base}/{route}", params=params))["items"]
    assert len(whole) > 11
    assert all_pages(http, f"{base}/{route}", limit=11, **params) == whole


@pytest.mark.parametrize(
    ("route", "status", "words"),
    [
        ("feeders?of=layer2.1.bn", 404, "Nearest: layer2.1.bn"),
        ("path?a=conv1&b=fcc", 404, "Nearest: fc"),
        ("tree?module=' OR 1=1", 404, "There is no layer"),
        (f"ops?module={'x' * 20_000}", 404, "There is no layer"),
        ("feeders", 422, "of"),
        ("feeders?of=fc&depth=-1", 422, "cannot be -1"),
        (f"feeders?of=fc&depth={10**30}", 422, "depth"),
        ("edges?depth=1&types=Conv2d", 422, "not both"),
        ("ops/69", 404, "This graph has 69"),
        (f"ops/{10**30}", 422, "index"),
        ("costliest?by=size", 422, "output_bytes"),
        ("ops?cursor=nonsense", 422, "cursor"),
        ("export?format=pdf", 422, "graphml"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_questions(http, base, route, status, words):
    assert words in refused(http.get(f"{base}/{route}"), status)


def test_shapes_and_channels(http, base, resnet):
    assert http.get(f"{base}/shape", params={"of": "fc"}).json()["symbolic_shape"] == [
        "batch",
        1000,
    ]
    asked = {"of": "layer1.0.conv1", "channels": [5, 7]}
    coupled = http.get(f"{base}/coupled", params=asked).json()
    assert coupled["items"] == resnet.coupled("layer1.0.conv1", [5, 7])["items"]
    assert coupled["items"][0] == {"tensor": "layer1.0.conv1.weight", "dim": 0, "indices": [5, 7]}
    assert len(http.get(f"{base}/channel_groups").json()["items"]) == 12
    refused = http.get(f"{base}/coupled", params=asked | {"channels": 64})
    assert refused.status_code == 422 and "has 64 channels" in refused.text


def test_versions_that_cannot_answer(http, store):
    name = unique()
    assert name in refused(http.get(f"/models/{name}/versions/1/feeders?of=fc"), 404)
    store.db.transaction(lambda tx: accept_version(tx, name, ADMIN, Metadata()))
    assert "not ready" in refused(http.get(f"/models/{name}/versions/1/feeders?of=fc"), 409)
    stored(store, Builder().graph(), name)
    answer = http.get(f"/models/{name}/versions/2/feeders?of=&grad=true")
    assert "no backward pass" in refused(answer, 422)


def test_answers_follow_an_alias_and_a_deletion_at_once(http, store):
    name = stored(store, residual_net(1))
    route = f"/models/{name}/versions/%s/feeders?of=head"
    assert paths(ok(http.get(route % "latest"))) == ["block0.norm"]
    stored(store, residual_net(2), name)
    assert paths(ok(http.get(route % "latest"))) == ["block1.norm"]
    for number in (1, 2, 1):
        ok(http.put(f"/models/{name}/aliases/live", json={"version": number}))
        assert paths(ok(http.get(route % "live"))) == [f"block{number - 1}.norm"]
    ok(http.get(route % 2))
    ok(http.delete(f"/models/{name}/versions/2"))
    refused(http.get(route % 2), 404)
    assert paths(ok(http.get(route % "latest"))) == ["block0.norm"]


def test_exports(http, base, resnet):
    assert Graph.from_json(http.get(f"{base}/export").content).id == resnet.id
    drawn = http.get(f"{base}/export?format=dot&types=Conv2d&types=Linear")
    assert drawn.text == resnet.export("dot", types=["Conv2d", "Linear"])
    assert drawn.headers["content-disposition"].endswith('-1.dot"')


def test_diff_and_views(http, store):
    before, after = residual_net(2), residual_net(3)
    name = stored(store, after, stored(store, before))
    versions = {"a": f"{name}:1", "b": name}
    assert ok(http.get("/diff", params=versions)) == before.diff(after)
    gate = {"ignore": ["block0", "stem"], "max": {"flops": "+5%", "params": "0"}}
    gated = ok(http.get("/diff", params=versions | gate | {"max": ["flops=+5%", "params=0"]}))
    assert gated == before.diff(after, **gate) and gated["ignored"] and gated["budgets"]
    assert "+5%" in refused(http.get("/diff", params=versions | {"max": "flops=much"}), 422)
    assert "added" in {n["change"] for n in ok(http.get("/diff/view", params=versions))["nodes"]}
    drawn = ok(http.get(f"/models/{name}/versions/1/view?reveal=block1.norm"))
    assert "block1.norm" in {node["path"] for node in drawn["nodes"]}
    assert "no version 7" in refused(http.get("/diff", params={"a": name, "b": f"{name}:7"}), 404)
