import subprocess
import sys

import numpy as np
import pytest
from pydantic import TypeAdapter

import catalog
from catalog.errors import InvalidInput, NotFound
from catalog.graph import answers
from catalog.graph.analysis.summary import VECTOR_SIZE, summarize
from tests.analysis.models import llama, traced, vision


def through(body):
    return {item["path"]: item["through"] for item in body["items"]}


def test_feeders_and_consumers_name_the_ops_between():
    graph = vision("resnet18")
    assert through(graph.related("feeders", "layer1.0.relu")) == {
        "maxpool": ["add_"],
        "layer1.0.bn1": [],
        "layer1.0.bn2": ["add_"],
    }
    assert through(graph.related("consumers", "avgpool")) == {"fc": ["flatten"]}
    assert through(graph.related("feeders", "avgpool", grad=True)) == {"fc": ["flatten"]}


def test_each_feeder_has_only_the_ops_on_its_own_routes():
    graph = traced(lambda m, x: m.c(m.a(x).tanh().exp() + m.b(x) + x), "a", "b", "c")
    body = graph.related("feeders", "c")
    assert through(body) == {"a": ["tanh", "exp", "add"], "b": ["add"]}
    assert [item["label"] for item in body["inputs"]] == ["x"]


def test_an_input_behind_a_layer_is_upstream_and_no_feeder():
    graph = vision("resnet18")
    assert graph.related("feeders", "bn1")["inputs"] == []
    assert [item["name"] for item in graph.related("upstream", "bn1")["inputs"]] == ["t0"]
    assert graph.related("downstream", "conv1")["inputs"] == []


def test_tree_gives_a_subtree_with_totals():
    graph = vision("resnet18")
    top, *blocks = graph.tree("layer1", depth=1)["items"]
    assert [(item["path"], item["depth"]) for item in blocks] == [("layer1.0", 2), ("layer1.1", 2)]
    assert top["params"] == sum(item["params"] for item in blocks) == 147_968
    assert len(graph.tree()["items"]) == len(graph.modules)


def test_ops_of_a_module_in_order_and_reversed():
    graph = vision("resnet18")
    names = ["conv2d", "batch_norm", "relu", "conv2d", "batch_norm", "add_", "relu"]
    assert [item["name"] for item in graph.list_ops("layer1.0")["items"]] == names
    assert graph.list_ops(reverse=True)["items"] == graph.list_ops()["items"][::-1]


def test_one_op_has_its_tensors_and_neighbours():
    body = vision("resnet18").op(0)
    assert [item["name"] for item in body["inputs"]] == ["t0", "conv1.weight"]
    assert body["outputs"][0]["shape"] == [2, 64, 32, 32]
    assert (body["op"]["aten"], body["feeders"], body["consumers"]) == (["convolution"], [], [1])


def test_costliest_keeps_the_order_of_ties_and_leaves_out_free_layers():
    graph = vision("resnet18")
    paths = [item["path"] for item in graph.costliest("params", 3)["items"]]
    assert paths == ["layer4.0.conv2", "layer4.1.conv1", "layer4.1.conv2"]
    assert {item["type"] for item in graph.costliest("flops")["items"]} == {"Conv2d", "Linear"}


@pytest.mark.parametrize(
    ("ask", "error", "words"),
    [
        (lambda g: g.related("parents", "fc"), InvalidInput, "feeders, consumers"),
        (lambda g: g.tree("layer9"), NotFound, "Nearest"),
        (lambda g: g.tree(depth=-1), InvalidInput, "-1"),
        (lambda g: g.op(-1), NotFound, "numbered from 0"),
        (lambda g: g.costliest("size"), InvalidInput, "output_bytes"),
        (lambda g: g.costliest(limit=0), InvalidInput, "at least 1"),
    ],
)
def test_bad_questions_say_what_would_work(ask, error, words):
    with pytest.raises(error, match=words):
        ask(vision("resnet18"))


def test_every_answer_of_a_saved_graph_has_its_shape_and_the_blind_spots():
    traced_graph = traced(lambda m, x: m.b(x * m.a(x).sum().item()), "a", "b")
    graph = catalog.Graph.from_json(traced_graph.to_json())
    for shape, body in [
        (answers.RelatedAnswer, graph.related("feeders", "b")),
        (answers.ModulesAnswer, graph.route("a", "b")),
        (answers.ModulesAnswer, graph.costliest()),
        (answers.TreeAnswer, graph.tree()),
        (answers.OpsAnswer, graph.list_ops()),
        (answers.OpAnswer, graph.op(0)),
        (answers.FindingsAnswer, graph.findings()),
        (answers.Diff, graph.diff(vision("resnet18"))),
    ]:
        assert TypeAdapter(shape).validate_python(body, strict=True) == body
        assert [spot["kind"] for spot in body["blind_spots"]] == ["escape"]


def test_a_saved_graph_is_analysed_without_torch(tmp_path):
    (tmp_path / "g.json").write_text(vision("resnet18").to_json())
    code = """
import sys, catalog
g = catalog.Graph.from_json(open("g.json").read())
g.related("feeders", "fc"), g.findings(), g.diff(g), g.export("dot")
assert not {"torch", "networkx", "pydantic"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_summary_counts_types_ops_and_settings():
    summary = summarize(vision("resnet18").document)
    assert (summary.types["Conv2d"], summary.ops["add_"], summary.layers) == (20, 8, 52)
    assert "kernel_size=[7, 7]" in summary.settings
    assert len(summary.vector) == VECTOR_SIZE
    assert np.dot(summary.vector, summary.vector) == pytest.approx(1)


def test_the_nearest_to_resnet50_are_resnets():
    others = {name: vision(name) for name in ("resnet18", "resnet34", "mobilenet_v2", "vgg11")}
    others |= {"vit": vision("vit_b_32", 224), "llama": llama(2)}
    target = summarize(vision("resnet50").document).vector
    nearest = sorted(others, key=lambda n: -np.dot(target, summarize(others[n].document).vector))
    assert set(nearest[:2]) == {"resnet18", "resnet34"}
    assert set(nearest[-2:]) == {"vit", "llama"}
