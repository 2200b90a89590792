"""Questions about the whole catalog. Each test's models have a team of their own."""

from datetime import UTC, datetime

import numpy as np
import pytest
import torch
import torchvision

import catalog
from catalog.graph.analysis.flow import Flow
from catalog.graph.analysis.summary import summarize
from catalog.projection.rebuild import rebuild_graph
from catalog.projection.search.chains import find_chain, link, summarize_links
from catalog.projection.search.overview import Overviews
from catalog.projection.search.search import Search, search
from catalog.settings.queries import SearchSettings
from tests.questions.support import Builder, random_net, residual_net, stored
from tests.registry.support import all_pages, ok, refused, running_api, unique
from tests.tracer.models import toy_transformer


def attention():
    net = Builder()
    q, k = (
        net.layer("q", net.input, settings={"act": "gelu", "cap": None}),
        net.layer("k", net.input),
    )
    net.op("softmax", "", net.op("matmul", "", q, k))
    net.op("softmax", "", net.op("div", "", net.op("matmul", "", k, q)))
    return net.graph()


@pytest.fixture(scope="module")
def team(store, resnet):
    team = unique("team")
    stored(store, residual_net(2), f"{team}-resnet", team=team)
    stored(store, resnet, f"{team}-resnet", team=team, tags=["vision"], owner="ops")
    stored(store, attention(), f"{team}-attention", team=team, description="Finds Needles")
    return team


@pytest.fixture
def find(http, team):
    def find(**filters):
        items = ok(http.get("/search", params={"team": team, **filters}))["items"]
        return {item["model"].removeprefix(f"{team}-"): item for item in items}

    return find


def places(match):
    return [place["path"] for place in match["places"]]


@pytest.mark.parametrize(
    ("filters", "models"),
    [
        ({}, ["attention", "resnet"]),
        ({"q": "RESN"}, ["resnet"]),
        ({"q": "needles"}, ["attention"]),
        ({"tag": "vision"}, ["resnet"]),
        ({"tag": ["vision", "text"]}, []),
        ({"owner": "ops"}, ["resnet"]),
        ({"min_params": 10**7}, ["resnet"]),
        ({"max_params": 0}, ["attention"]),
        ({"type": "Linear"}, ["attention", "resnet"]),
        ({"type": "_ConvNd"}, ["resnet"]),
        ({"type": ["Linear", "Conv2d"]}, ["resnet"]),
        ({"type": "LayerNorm"}, []),
        ({"type": "LayerNorm", "all_versions": True}, ["resnet"]),
        ({"type": "') DETACH DELETE m //"}, []),
        ({"op": "softmax"}, ["attention"]),
        ({"op": "add"}, ["resnet"]),
        ({"op": "addmm"}, ["resnet"]),
        ({"op": "aten::convolution"}, ["resnet"]),
        ({"op": "aten.addmm.default"}, ["resnet"]),
        ({"setting": "kernel_size=7, stride=2"}, ["resnet"]),
        ({"setting": "kernel_size=(7, 7),stride=2.0"}, ["resnet"]),
        ({"setting": "kernel_size=7, stride=1"}, []),
        ({"setting": "inplace=1"}, []),
        ({"setting": "act=" + "long" * 5000}, []),
        ({"setting": "act=gelu"}, ["attention"]),
        ({"setting": "cap=None"}, ["attention"]),
        ({"setting": "cap"}, ["attention"]),
        ({"setting": "eps=0.00001"}, ["resnet"]),
        ({"setting": "inplace=True"}, ["resnet"]),
        ({"setting": "kernel_size=7", "type": "Linear"}, []),
        ({"setting": ["kernel_size=7", "out_channels=128"]}, []),
        ({"setting": f"`x`={10**30}"}, []),
        ({"setting": "eps=nan"}, []),
        ({"chain": "Linear -> Conv2d"}, []),
        ({"sort": "params", "desc": True}, ["resnet", "attention"]),
    ],
)
def test_filters(find, filters, models):
    assert list(find(**filters)) == models


def test_places(find, resnet):
    convolutions = [module.path for module in resnet.modules if module.type == "Conv2d"]
    match = find(type="Conv2d")["resnet"]
    assert (match["version"], match["matches"], places(match)) == (2, 20, convolutions[:10])
    assert places(find(type="Conv2d", places=100)["resnet"]) == convolutions
    for written in ("7", "(7, 7)", "[7,7]"):
        assert places(find(type="Conv2d", setting=f"kernel_size={written}")["resnet"]) == ["conv1"]
    assert find(op="add_")["resnet"]["places"][0] == {"path": "layer1.0", "op": 9, "steps": []}


def test_settings_hold_together_in_one_module_of_any_given_type(find, resnet):
    wanted = {"stride": [2, 2], "kernel_size": [3, 3]}
    paths = [m.path for m in resnet.modules if wanted.items() <= m.settings.items()]
    match = find(setting="stride=2, kernel_size=3", type=["Conv2d", "_ConvNd"])["resnet"]
    assert (places(match), match["matches"]) == (paths, 3)
    assert places(find(setting="stride=2, kernel_size=3")["resnet"]) == ["maxpool", *paths]


@pytest.fixture(scope="module")
def llama_team(store):
    model, inputs = toy_transformer("llama")
    model.set_attn_implementation("sdpa")
    team, graph = unique("team"), catalog.trace(model.to(torch.bfloat16), (), inputs)
    stored(store, graph, team=team)
    return team, graph


@pytest.mark.parametrize("is_stale", [False, True])
def test_configs_dtypes_and_what_fused_ops_hold_are_found(store, llama_team, is_stale):
    team, graph = llama_team
    config, names = graph.modules[0].config, {op.name for op in graph.ops}
    aten = sorted({name for op in graph.ops for name in op.aten})
    attention = [at for at, op in enumerate(graph.ops) if op.name == "scaled_dot_product_attention"]
    assert attention and "softmax" not in names

    def found(**filters):
        matches, _ = search(store, Search(team=team, **filters), None, 10, 600)
        return [place.path if place.op is None else place.op for m in matches for place in m.places]

    if is_stale:
        query = "MATCH (g:Graph {id: $id}), (u:Usage {graph: $id}) SET g.layout = 2 DELETE u"
        store.db.write(query, id=graph.id)
    assert found(settings=[f"vocab_size={config['vocab_size']}", "hidden_act=silu"]) == [""]
    assert found(settings=["hidden_act=gelu"]) == found(dtypes=["float16"]) == []
    assert "model.embed_tokens" in found(dtypes=["bf16"])
    assert found(ops=["softmax"]) == found(chain="matmul -> softmax") == attention
    assert found(ops_outside=sorted(names - {"scaled_dot_product_attention"})) == attention
    assert found(ops_outside=sorted(names)) == found(ops_outside=aten) == []
    rebuild_graph(store, graph.id)


def test_a_config_is_found_by_a_nested_name_and_by_the_usual_one(http, store):
    net, team = Builder(), unique("team")
    net.modules[""].config = {"text_config.n_embd": 384}
    net.op("relu", "", net.input, output_bytes=16)
    stored(store, net.graph(), team=team)

    def find(**filters):
        return ok(http.get("/search", params={"team": team, **filters}))["items"]

    for name in ("text_config.n_embd", "n_embd", "hidden_size"):
        assert find(setting=f"{name}=384") and not find(setting=f"{name}=385")
    assert find(op_outside="add, mul", dtype="float32")[0]["places"][1]["steps"] == ["relu #0"]
    assert not find(op_outside="add,aten::relu")


def test_including_the_archived_keeps_the_live_matches(http, store):
    name = stored(store, residual_net(1), stored(store, attention()))
    ok(http.patch(f"/models/{name}/versions/2", json={"archived": True}))

    def versions(**filters):
        return [item["version"] for item in all_pages(http, "/search", limit=1, q=name, **filters)]

    assert versions(op="softmax") == versions(op="softmax", archived=True) == [1]
    assert (versions(), versions(archived=True)) == ([1], [2, 1])


def test_a_tag_is_found_on_an_older_version_in_any_case_and_with_a_comma(http, store):
    name = stored(store, residual_net(1), stored(store, attention(), tags=["Big, slow"]))
    ok(http.patch(f"/models/{name}/versions/1", json={"add_tags": ["Paper"]}))

    def versions(*tags):
        items = ok(http.get("/search", params={"q": name, "tag": tags}))["items"]
        return [item["version"] for item in items]

    assert versions("paper") == [1]
    assert versions("big, slow") == versions("Big", "slow") == [2]
    assert versions("big", "fast") == []


def test_a_search_that_runs_out_of_time_says_so(services, team, tmp_path):
    filters = {"team": team, "chain": "Linear -> *", "all_versions": True}
    with running_api(tmp_path, **services.env, CATALOG_SEARCH_SECONDS="0.000001") as api:
        first = ok(api.http.get("/search", params=filters))
        whole = catalog.Client(api.url, api.token).search(**filters)
    assert (len(first["items"]), first["incomplete"]) == (1, True)
    assert (len(whole["items"]), whole["incomplete"]) == (2, False)


def test_a_chain_follows_a_shared_block_from_call_to_call():
    block = type("Shared", (torch.nn.Sequential,), {})(torch.nn.Linear(4, 4), torch.nn.ReLU())
    graph = catalog.trace(torch.nn.Sequential(block, block, block), torch.ones(4))
    assert [place.op for place in find_chain(graph.structure, ("Shared", "Shared"))] == [0, 2]
    assert len(find_chain(graph.structure, ("Shared",) * 3)) == 1
    assert find_chain(graph.structure, ("Shared",) * 4) == []


def test_chains(find):
    def chains(chain, model):
        return [place["steps"] for place in find(chain=chain, places=100)[model]["places"]]

    blocks = chains("Conv2d -> BatchNorm2d -> ReLU", "resnet")
    assert (len(blocks), blocks[0]) == (20, ["conv1", "bn1", "relu"])
    # The layer edges hold this chain, but the value from bn2 meets relu's second call.
    after_norms = chains("BatchNorm2d->ReLU->Conv2d", "resnet")
    assert ["layer1.0.bn2", "layer1.0.relu", "layer1.0.conv2"] not in after_norms
    assert ["layer1.0.bn2", "layer1.0.relu", "layer1.1.conv1"] in after_norms
    assert len(chains("BasicBlock -> BasicBlock", "resnet")) == 7
    assert len(chains("BatchNorm2d -> add -> ReLU", "resnet")) == 11
    assert chains("matmul -> softmax", "attention") == [["matmul #2", "softmax #3"]]
    assert chains("matmul -> * -> softmax", "attention") == [["matmul #4", "div #5", "softmax #6"]]


@pytest.mark.parametrize("seed", range(30))
def test_a_summary_never_rules_out_a_chain_that_is_there(seed):
    graph = random_net(seed)
    links, containers = summarize_links(Flow.forward(graph.structure), graph.edges())
    names = [name for name in ("A", "B", "C", "add", "mul", "cat") if name not in containers]
    found = {link(a, b) for a in names for b in names if find_chain(graph.structure, (a, b))}
    assert found and found <= set(links)


@pytest.mark.parametrize("sort", ["name", "updated", "params"])
@pytest.mark.parametrize("desc", [False, True])
def test_pages_join_up(http, team, sort, desc):
    wanted = {"team": team, "sort": sort, "desc": desc, "all_versions": True}
    whole = ok(http.get("/search", params=wanted))["items"]
    assert len(whole) == 3
    assert all_pages(http, "/search", limit=1, **wanted) == whole


def test_a_slow_search_goes_on_from_where_it_stopped(store, team):
    wanted = Search(team=team, chain="Linear -> *", all_versions=True)
    found, after = search(store, wanted, None, 100, seconds=0)
    assert len(found) == 1
    while after:
        more, after = search(store, wanted, after, 100, seconds=0)
        found += more
    assert found == search(store, wanted, None, 100, seconds=600)[0]
    assert len(found) == 2


def test_mistakes_are_explained(http, team):
    assert "Nearest: Conv2d" in ok(http.get("/search?type=conv2D"))["hint"]
    assert "Nearest: softmax" in ok(http.get("/search?chain=matmul->softmx"))["hint"]
    assert "not a chain" in refused(http.get("/search?chain=Conv2d"), 422)
    assert "names no setting" in refused(http.get("/search?setting==3"), 422)


def test_archived_models_are_left_out(http, store):
    name = stored(store, attention())
    ok(http.patch(f"/models/{name}", json={"archived": True}))
    assert ok(http.get("/search", params={"q": name}))["items"] == []
    assert len(ok(http.get("/search", params={"q": name, "archived": True}))["items"]) == 1


def test_resnets_are_nearest_to_a_resnet(http, store, resnet, resnet_name):
    models = torchvision.models
    others = {
        "resnet": models.resnet.ResNet(models.resnet.Bottleneck, [1, 1, 1, 1], width_per_group=8),
        "vit": models.VisionTransformer(32, 16, 2, 2, 16, 16),
    }
    graphs = {k: catalog.trace(m.eval(), torch.zeros(1, 3, 32, 32)) for k, m in others.items()}
    names = {kind: stored(store, graph) for kind, graph in graphs.items()}
    ranked = all_pages(http, f"/models/{resnet_name}/versions/1/similar")
    scores = {item["model"]: item["similarity"] for item in ranked}
    assert resnet_name not in scores
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    assert scores[names["resnet"]] > scores[names["vit"]]
    vectors = (summarize(graph.document).vector for graph in (resnet, graphs["resnet"]))
    assert scores[names["resnet"]] == pytest.approx(np.dot(*vectors), abs=1e-3)


def test_overview(http, store, resnet):
    team, kind = unique("team"), unique("Kind")
    before = ok(http.get("/overview"))
    net = Builder()
    net.module("idle", owns={"weight": net.tensor("parameter")}, params=4, trainable_params=4)
    net.tensors[-1].trainable = True
    net.layer("b", net.layer("a", net.input, kind=kind), kind=kind)
    small = stored(store, net.graph(), stored(store, resnet, team=team))
    large = stored(store, resnet, team=team)

    after = ok(http.get("/overview?period=month"))
    root = resnet.modules[0]
    added = {"models": 2, "versions": 3, "params": root.params, "flops": root.flops, "findings": 1}
    assert {"team": team, **added} in after["teams"]
    assert ok(http.get("/overview"))["totals"] == after["totals"] != before["totals"]
    assert after["over_time"][-1]["start"] == f"{datetime.now(UTC):%Y-%m}-01"
    assert after["over_time"][-1]["versions"] == after["totals"]["versions"]
    point = {"model": large, "version": 1, "team": team, "params": root.params, "flops": root.flops}
    assert point | {"uncounted_ops": 0} in after["points"]

    whole = Overviews(store.db, SearchSettings(overview_rows=10**6)).get("day").model_dump()
    assert {"type": kind, "models": 1, "layers": 2} in whole["layer_types"]
    assert {"model": small, "version": 2, "count": 1} in whole["findings"]


@pytest.mark.parametrize(
    ("route", "typo", "meant"), [("/search", "typ", "type"), ("/models", "teem", "team")]
)
def test_a_misspelt_filter_is_refused(http, route, typo, meant):
    assert f"Nearest: {meant}" in refused(http.get(route, params={typo: "x"}), 422)
