"""Questions about calls, inputs and outputs."""

import json

import networkx
import pytest
import torch
from torch import nn

import catalog
from catalog.errors import InvalidInput, NotFound
from tests.analysis.models import llama, traced, vision
from tests.questions.support import as_version_1, looping_model
from tests.tracer.models import net

X = torch.ones(2, 4)


@pytest.fixture(scope="module")
def looping():
    return catalog.trace(*looping_model())


@pytest.fixture(scope="module")
def shared():
    act = nn.SiLU()
    return catalog.trace(nn.Sequential(*[nn.Sequential(nn.Linear(4, 4), act) for _ in "abc"]), X)


def call_names(body):
    return {item["path"]: item["call_names"] for item in body["items"]}


@pytest.mark.parametrize("lower", [lambda graph: graph, as_version_1], ids=["new", "version 1"])
def test_a_shared_activation_is_named_where_it_ran(shared, lower):
    graph = lower(shared)
    assert call_names(graph.related("feeders", "2.0")) == {"0.1": ["1.1"]}
    assert graph.feeders("2.0", by="call") == ["1.1"]
    assert graph.consumers("0.1") == ["1.0", "2.0"]
    assert graph.consumers("0.1", by="call") == ["1.0"]
    assert graph.downstream("2.1", by="call") == []
    assert graph.feeders("2", by="call") == ["1"]
    assert graph.path("0.0", "2.0", by="call") == ["0.0", "0.1", "1.0", "1.1", "2.0"]


@pytest.mark.parametrize("lower", [lambda graph: graph, as_version_1], ids=["new", "version 1"])
def test_each_call_of_a_reused_relu_has_its_own_feeders(lower):
    graph = lower(vision("resnet18"))
    assert graph.feeders("layer1.0.relu#0") == ["layer1.0.bn1"]
    assert graph.feeders("layer1.0.relu#1") == ["maxpool", "layer1.0.bn2"]
    assert graph.feeders("layer1.1.conv1", by="call") == ["layer1.0.relu#1"]
    assert graph.feeders("layer1.0.relu#1", grad=True, by="call")[-1] == "layer1.1.conv1"
    assert [op["call_name"] for op in graph.list_ops("layer1.0.relu#1")["items"]] == [
        "layer1.0.relu#1"
    ]


def test_feeders_by_type_see_through_other_layers():
    graph = vision("resnet18")
    assert graph.feeders("layer1.1.conv1", types=nn.Conv2d) == ["conv1", "layer1.0.conv2"]
    assert "Nearest: Conv2d" in graph.related("feeders", "fc", types=["Conv2D"])["warnings"][0]


def test_a_plain_name_by_call_is_all_of_its_calls(looping):
    for name in ("cell", "again", "norm"):
        count = looping.structure.modules[name].calls
        for ask in (looping.feeders, looping.consumers, looping.upstream, looping.downstream):
            each = {unit for k in range(count) for unit in ask(f"{name}#{k}", by="call")}
            assert set(ask(name, by="call")) == each
    assert call_names(looping.related("feeders", "cell")) == {
        "ups.1": ["ups.1"],
        "cell": ["cell#0", "cell#1"],
    }


@pytest.mark.parametrize("units", [{}, {"depth": 1}, {"depth": 2}, {"types": ["Block", "Linear"]}])
def test_edges_by_call_have_no_cycles(looping, units):
    assert not networkx.is_directed_acyclic_graph(networkx.DiGraph(looping.edges(**units)))
    for graph in (looping, as_version_1(looping), llama(2)):
        for edges in (graph.edges(**units, by="call"), graph.grad_edges(**units, by="call")):
            assert edges and networkx.is_directed_acyclic_graph(networkx.DiGraph(edges))


def test_a_list_counts_as_one_call_only_if_it_ran_without_a_break(looping):
    assert llama(2).edges(2, by="call") == llama(2).edges(2)
    assert looping.path("downs.0", "ups.0", by="call")[0] == "downs.0"
    assert {("downs.0", "again#0"), ("ups.0", "downs.1")} < looping.edges(1, by="call")


def test_a_call_has_its_own_totals(looping):
    (item,) = looping.related("feeders", "ups.1", 1, by="call")["items"]
    assert (item["path"], item["module"], item["flops"]) == ("again#1", "again", 2 * 2 * 4 * 4)
    first, last = item["call_ops"][0]
    assert [op.name for op in looping.ops[first : last + 1]] == [
        "linear",
        "layer_norm",
        "silu",
        "add",
    ]


def test_towers_belong_to_their_own_inputs_and_outputs():
    model = net(lambda m, image, text: {"image": m.see(image), "text": m.read(text)}, "see read")
    graph = catalog.trace(model, (X, X.clone()))
    assert graph.downstream("input:text") == ["read"]
    assert graph.upstream("output:image") == ["see"]
    assert graph.downstream("output:text", grad=True) == ["read"]
    assert graph.path("input:text", "output:text") == ["input:text", "read", "output:text"]
    assert graph.path("input:text", "output:image") == []
    assert [item["name"] for item in graph.related("consumers", "see")["outputs"]] == ["image"]


def test_groups_of_inputs_and_outputs(looping):
    assert looping.feeders("output:states") == ["ups.0", "ups.1"]
    assert looping.feeders("output:states.1") == ["ups.1"]
    assert set(looping.consumers("input:batch")) > set(looping.consumers("input:batch.y"))
    assert [item["label"] for item in looping.related("feeders", "output:y")["inputs"]] == [
        "batch.y"
    ]
    assert looping.feeders("input:batch.x", grad=True)[-1] == "first.fc"


def test_an_input_that_only_steered_python_is_listed(looping):
    assert [t["label"] for t in looping.related("upstream", "cell")["steering_inputs"]] == ["mask"]
    model, (batch, mask) = looping_model()
    assert (
        catalog.trace(model, (batch, 0 * mask)).related("upstream", "cell")["steering_inputs"] == []
    )


def test_version_1_says_what_it_does_not_know(looping):
    old = as_version_1(looping)
    body = old.related("feeders", "output:0")
    assert (call_names(body), body["steering_inputs"]) == ({"cell": ["cell#2"]}, None)
    assert "version 1" in body["unknown"][0]
    assert (old.op(0)["op"]["all_arguments"], old.op(0)["op"]["backward_flops"]) == (None, None)
    for name in ("again#1", "output:out"):
        with pytest.raises(NotFound, match="version 1"):
            old.feeders(name)


def test_a_modules_own_name_wins():
    layers = {name: nn.Linear(4, 4) for name in ("a", "a#1", "input:x", "b")}
    model = nn.ModuleDict(layers)
    model.forward = lambda x: model["input:x"](model["a#1"](model.b(model.a(model.a(x)))))
    graph = catalog.trace(model, X)
    assert graph.feeders("a#1") == ["b"]
    assert graph.feeders("input:x") == ["a#1"]


def test_a_childs_name_may_hold_dots():
    model = net(lambda m, x: getattr(m, "head_0.5")(m.stem(x)), "stem")
    setattr(model, "head_0.5", nn.Sequential(nn.Linear(4, 4)))
    graph = catalog.trace(model, X)
    assert graph.feeders("head_0.5") == ["stem"]
    assert graph.edges(1) == {("stem", "head_0.5")}
    assert [item["depth"] for item in graph.tree("head_0.5")["items"]] == [1, 2]
    assert graph.to_networkx(1).nodes["head_0.5"]["parent"] == ""
    for format in ("layers", "graphml", "dot", "mermaid", "model-explorer", "text", "svg"):
        assert "head_0.5" in graph.export(format)


@pytest.mark.parametrize(
    ("ask", "error", "words"),
    [
        (lambda g: g.feeders("cell#3"), NotFound, "there are 3 known"),
        (lambda g: g.feeders("output:outs"), NotFound, "Nearest: out"),
        (lambda g: g.feeders("cell", by="calls"), InvalidInput, "module, call"),
        (lambda g: g.feeders("cell", 1, types="Linear"), InvalidInput, "not both"),
        (lambda g: g.tree("input:mask"), InvalidInput, "holds no modules"),
        (lambda g: g.ask("feeders"), InvalidInput, "argument: 'layer'"),
        (lambda g: g.ask("feeders", "cell", deep=1), InvalidInput, "layer, depth"),
    ],
)
def test_bad_names_say_what_would_work(looping, ask, error, words):
    with pytest.raises(error, match=words):
        ask(looping)


def test_exports_by_call(shared):
    edges = shared.edges(by="call")
    assert set(shared.to_networkx(by="call").edges) == edges
    assert set(networkx.parse_graphml(shared.export("graphml", by="call")).edges) == edges
    nodes = json.loads(shared.export("layers", by="call"))["nodes"]
    assert [node["name"] for node in nodes] == ["0.0", "0.1", "1.0", "1.1", "2.0", "2.1"]
    for format in ("dot", "mermaid", "text", "svg", "model-explorer"):
        assert "2.1" in shared.export(format, by="call")


def test_a_layer_whose_flops_are_unknown_is_not_dropped():
    graph = catalog.Graph.from_json(traced(lambda m, x: m.b(m.a(x)), "a", "b").to_json())
    graph.modules[1].flops, graph.modules[1].uncounted_ops = 0, 1
    assert [item["path"] for item in graph.costliest()["items"]] == ["b", "a"]
    assert graph.costliest(limit=1)["uncounted_layers"] == ["a"]
    assert '<data key="uncounted_ops">1</data>' in graph.export("graphml")
