import io
import json
import re
from typing import get_args
from xml.etree import ElementTree

import networkx
import pytest
import torch
from torch import nn

import catalog
from catalog.errors import InvalidInput, NotFound
from catalog.graph.answers import ExportFormat
from catalog.graph.render.exports import FORMATS
from tests.analysis.models import llama, sequence, traced, vision

ODD_NAMES = ['a"b\\', "<b>&amp;</b>", "end\n\x1b[31m", "x/y`z`", "-->;", "层"]


@pytest.fixture(scope="module")
def odd():
    inner = nn.Sequential()
    for name in ODD_NAMES:
        inner.add_module(name, nn.Linear(4, 4))
    return traced(lambda m, x: getattr(m, '"]')(x), **{'"]': inner})


@pytest.fixture(scope="module")
def parts():
    def part():
        return nn.Sequential(nn.Conv2d(3, 3, 1), nn.Conv2d(3, 3, 1), nn.MaxPool2d(2))

    forward = lambda m, x: m.part2(m.part1(x))  # noqa: E731
    return traced(forward, size=(1, 3, 8, 8), part1=part(), part2=part())


def test_every_declared_format_has_a_writer():
    assert set(FORMATS) == set(get_args(ExportFormat))


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_shows_blind_spots_and_takes_the_smallest_graphs(name):
    graph = traced(lambda m, x: m.b(x * m.a(x).sum().item()), "a", "b")
    assert "escape" in graph.export(name)
    assert "Linear" in catalog.trace(nn.Linear(4, 4), torch.ones(4)).export(name)
    assert isinstance(traced(lambda m, x: None).export(name), str)


@pytest.mark.parametrize("name", FORMATS)
def test_no_format_lets_a_control_character_through(odd, name):
    assert "\x1b" not in odd.export(name)


def test_bad_requests_say_what_would_work(parts):
    with pytest.raises(InvalidInput, match="graphml, dot"):
        parts.export("onnx")
    with pytest.raises(InvalidInput, match="Leave out depth"):
        parts.export("json", depth=1)
    with pytest.raises(NotFound, match="Nearest: Conv2d"):
        parts.export("text", types="Conv2D")


def test_layers_json_names_the_tensors_of_layers_and_ops():
    def forward(m, x):
        out = m.fc(x)
        out += x
        return out

    data = json.loads(traced(forward, "fc").export("layers"))
    assert [(node["name"], node["inputs"], node["outputs"]) for node in data["nodes"]] == [
        ("fc", ["t0"], ["t1"]),
        ("add_", ["t1", "t0"], ["t2"]),
    ]
    assert (data["inputs"], data["outputs"]) == (["t0"], ["t2"])
    assert data["tensors"]["t1"]["shape"] == [3, 4]


def test_layers_json_lists_a_maker_for_every_activation_taken():
    data = json.loads(llama(2).export("layers"))
    known = {name for name, tensor in data["tensors"].items() if tensor["role"] == "constant"}
    known.update(data["inputs"])
    for node in data["nodes"]:
        assert known.issuperset(node["inputs"])
        known.update(node["outputs"])


def test_networkx_has_the_edges_of_any_choice_of_units():
    graph = vision("resnet18")
    assert graph.to_networkx().number_of_edges() == 67
    assert set(graph.to_networkx(depth=1).edges) == graph.edges(depth=1)
    chosen = graph.to_networkx(types=iter([nn.Conv2d, nn.BatchNorm2d, "Linear"]))
    assert networkx.is_weakly_connected(chosen)
    assert list(chosen.predecessors("layer2.1.bn1")) == ["layer2.1.conv1"]
    assert chosen.nodes["layer2.1.bn1"]["parent"] == "layer2.1"
    loaded = networkx.node_link_graph(json.loads(graph.export("networkx")), edges="edges")
    assert set(loaded.edges) == graph.edges()


def test_graphml_nests_containers_and_networkx_reads_it(parts, odd):
    text = parts.export("graphml")
    inside = ElementTree.fromstring(text).findall(".//{*}node[@id='part1']/{*}graph/{*}node")
    assert [node.get("id") for node in inside] == ["part1.0", "part1.1", "part1.2"]
    assert set(networkx.read_graphml(io.StringIO(text)).edges) == parts.edges()
    assert networkx.read_graphml(io.StringIO(odd.export("graphml"))).size() == len(ODD_NAMES) - 1


def test_dot_nests_containers_and_quotes_names(parts, odd):
    cluster = re.search(r'subgraph "cluster_part1" \{(.*?)\}', parts.export("dot"), re.DOTALL)
    assert re.findall(r'"(part\S+)" \[', cluster[1]) == ["part1.0", "part1.1", "part1.2"]
    bare = re.sub(r'"(?:[^"\\]|\\.)*"', "ID", odd.export("dot"))
    assert bare.count("ID -> ID;") == len(ODD_NAMES) - 1
    assert not set(bare) & set('"<&\\`')


def test_mermaid_nests_containers_and_escapes_names(parts, odd):
    lines = [line.split()[0][:2] for line in parts.export("mermaid").splitlines()[1:6]]
    assert lines == ["su", "n0", "n1", "n2", "en"]
    labels = re.findall(r'"([^"]*)"', odd.export("mermaid"))
    assert len(labels) == len(ODD_NAMES) + 1
    assert not set("".join(labels).replace("<br>", "")) & set("<>&`[]\\\n")


def test_model_explorer_has_every_op_in_its_namespace(parts, odd):
    (graph,) = json.loads(parts.export("model-explorer"))["graphs"]
    pools = [node["namespace"] for node in graph["nodes"] if node["label"] == "max_pool2d"]
    assert pools == ["part1/2", "part2/2"]
    ids = [node["id"] for node in graph["nodes"]]
    sources = [edge["sourceNodeId"] for n in graph["nodes"] for edge in n.get("incomingEdges", [])]
    assert sources == ids[:-1]
    (graph,) = json.loads(odd.export("model-explorer"))["graphs"]
    assert {node["namespace"].count("/") for node in graph["nodes"][1:-1]} == {1}


def test_text_draws_a_residual_as_a_line_beside_its_branch():
    graph = traced(lambda m, x: m.c(m.b(h := m.a(x)).relu() + h), "a", "b", "c")
    assert graph.export("text").splitlines() == [
        "○    x       input   batch×4",
        "●    a       Linear  batch×4",
        "├─●  b       Linear  batch×4",
        "○─╯  add()           batch×4",
        "●    c       Linear  batch×4",
        "○    output          batch×4",
    ]


def test_text_names_the_edges_that_find_no_lane(monkeypatch):
    monkeypatch.setenv("CATALOG_TEXT_MAX_LANES", "2")
    graph = traced(lambda m, x: torch.cat([m.a(x), m.b(x), m.c(x)]), "a", "b", "c")
    (line,) = (line for line in graph.export("text").splitlines() if "cat()" in line)
    assert line.endswith("← b")


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_svg_keeps_names_as_text(odd):
    assert '"].<b>&amp;</b>' in texts(odd.export("svg"))


def test_a_notebook_gets_the_deepest_level_that_fits_and_is_told():
    drawn = texts(vision("resnet18")._repr_svg_())
    assert "layer2.1" in drawn and "layer2.1.bn1" not in drawn
    assert "depth 2" in drawn[-1]
    assert "Not drawn" in texts(sequence(*(nn.ReLU() for _ in range(70)))._repr_svg_())[-1]
