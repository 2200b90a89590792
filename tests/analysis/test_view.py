from itertools import pairwise

import networkx
import pytest
import torch
from pydantic import TypeAdapter
from torch import nn

import catalog
from catalog.errors import InvalidInput, NotFound
from catalog.graph.answers import View
from catalog.graph.render.exports.drawings import rows_of
from catalog.graph.render.exports.units import Grouping
from catalog.graph.render.view import compare, lighting, view
from tests import cases
from tests.analysis.models import Block, llama, sequence, traced, vision


def labels(drawn, **wanted):
    return [n["label"] for n in drawn["nodes"] if all(n[key] == wanted[key] for key in wanted)]


def edges(drawn, **wanted):
    label = {node["id"]: node["label"] for node in drawn["nodes"]}
    chosen = (e for e in drawn["edges"] if all(e[key] == wanted[key] for key in wanted))
    return [(label[edge["source"]], label[edge["target"]]) for edge in chosen]


def flow(drawn):
    return networkx.DiGraph((edge["source"], edge["target"]) for edge in drawn["edges"])


def all_open(graph, **options):
    drawn = view(graph, **options)
    while (ids := [n["id"] for n in drawn["nodes"] if n["expandable"]]) != drawn["open"]:
        drawn = view(graph, ids, **options)
    return drawn


def test_starts_at_the_top_level():
    drawn = view(vision("resnet18"))
    chain = [
        "x",
        "conv1",
        "bn1",
        "relu",
        "maxpool",
        "layer1",
        "layer2",
        "layer3",
        "layer4",
        "avgpool",
        "flatten",
        "fc",
        "output",
    ]
    assert labels(drawn) == chain
    assert edges(drawn) == list(pairwise(chain))
    assert drawn["edges"][0]["shape"] == [2, 3, 64, 64]
    assert TypeAdapter(View).validate_python(drawn, strict=True) == drawn


def test_reveal_opens_the_way_to_a_layer_and_a_reused_layer_makes_no_cycle():
    drawn = view(vision("resnet18"), reveal="layer2.1.bn1")
    assert labels(drawn, id=drawn["selected"], path="layer2.1.bn1") == ["bn1"]
    assert [n["call"] for n in drawn["nodes"] if n["path"] == "layer2.1.relu"] == [0, 1]
    assert edges(drawn, skip=True) == [("0", "add_")]
    assert networkx.is_directed_acyclic_graph(flow(drawn))
    assert view(vision("resnet18"), drawn["open"])["nodes"] == drawn["nodes"]


def test_identical_blocks_fold_and_split_around_an_open_one():
    graph = llama(8)
    opened = view(graph, reveal="model.layers.3.mlp")
    assert labels(opened, kind="run") == ["0–2", "4–7"]
    assert {("0–2", "add"), ("add", "add")} < set(edges(opened, skip=True))
    closed = view(graph, opened["open"][:2])
    (run,) = (node for node in closed["nodes"] if node["kind"] == "run")
    assert (run["repeat"], run["members"][-1]) == (8, "model.layers.7")
    assert run["params"] == graph.structure.modules["model.layers"].params
    assert len(labels(view(graph, [*closed["open"], run["id"]]), parent=run["id"])) == 8


def test_blocks_that_differ_do_not_fold_and_alternating_ones_do():
    assert labels(view(sequence(Block(), Block(8), Block(), Block())), kind="run") == []
    drawn = view(sequence(*(Block(width) for width in (4, 8) * 3)))
    assert [node["repeat"] for node in drawn["nodes"] if node["kind"] == "run"] == [3]


def test_lists_that_are_walked_in_step_give_way_to_their_members():
    def forward(m, x):
        for mix, act in zip(m.mixes, m.acts, strict=True):
            x = act(mix(x))
        return x

    lists = nn.ModuleList([Block(), Block()]), nn.ModuleList([nn.ReLU(), nn.ReLU()])
    graph = traced(forward, mixes=lists[0], acts=lists[1])
    assert labels(view(graph), kind="module") == ["mixes.0", "acts.0", "mixes.1", "acts.1"]
    assert view(graph, reveal="acts")["selected"] == view(graph, reveal="acts.0")["selected"]


def test_a_long_loop_is_folded_and_the_limit_says_what_it_hides(monkeypatch):
    def forward(m, x):
        for _ in range(200):
            x = m.cell(x).tanh()
        return x

    graph = traced(forward, "cell")
    drawn = view(graph)
    step = ["cell", "tanh"]
    assert labels(drawn) == ["x", *step, "steps 1–198", *step, "output"]
    assert networkx.is_directed_acyclic_graph(flow(drawn))
    monkeypatch.setenv("CATALOG_VIEW_MAX_NODES", "20")
    capped = view(graph, [drawn["nodes"][3]["id"]])
    assert (len(capped["nodes"]), capped["hidden"]) == (20, 186)
    assert ("186 more, not drawn", "cell") in edges(capped)
    assert "Not drawn: 186 nodes" in capped["notes"][0]


def test_a_revealed_layer_is_drawn_whatever_the_limit(monkeypatch):
    monkeypatch.setenv("CATALOG_VIEW_MAX_NODES", "5")
    drawn = view(vision("resnet18"), reveal="layer4.1.bn2")
    assert labels(drawn, id=drawn["selected"]) == ["bn2"]


def test_the_longest_edges_give_way_first(monkeypatch):
    monkeypatch.setenv("CATALOG_VIEW_MAX_EDGES", "19")
    drawn = view(vision("resnet18"), reveal="layer1.0.bn1")
    assert len(drawn["edges"]) == 19 and edges(drawn, skip=True) == []
    assert drawn["notes"] == ["Not drawn: the 1 longest edge."]


def test_backward_follows_autograd_and_not_the_forward_edges():
    graph = traced(lambda m, x: m.c(m.b(m.a(x).detach())), "a", "b", "c")
    drawn = view(graph, grad=True, reveal="a")
    assert set(edges(drawn)) == {("output", "c"), ("c", "b")}
    assert "a is not drawn: no gradient passes through it." in drawn["notes"]


def test_blind_spots_are_marked():
    graph = traced(lambda m, x: m.b(x * m.a(x).sum().item()), "a", "b")
    assert labels(view(graph), blind_spots=1) == ["item"]


def test_bad_requests():
    with pytest.raises(NotFound, match="Nearest"):
        view(vision("resnet18"), reveal="layer2.1.bn9")
    with pytest.raises(InvalidInput, match="backward=True"):
        view(catalog.trace(nn.ReLU(), torch.ones(1), backward=False), grad=True)
    assert view(vision("resnet18"), ["no such id"]) == view(vision("resnet18"))


@pytest.mark.parametrize("name", cases.EXPECTED)
def test_with_all_open_the_edges_are_the_op_edges(name):
    graph = catalog.trace(*getattr(cases, name)())
    drawn = all_open(graph)
    op_of = {node["id"]: node["op"] for node in drawn["nodes"] if node["kind"] == "op"}
    assert {i for i, op in enumerate(graph.ops) if op.outputs} <= set(op_of.values())
    between = {(op_of[a], op_of[b]) for a, b in flow(drawn).edges if a in op_of and b in op_of}
    assert between == {(a, b) for b in op_of.values() for a in graph.structure.predecessors[b]}
    assert networkx.is_directed_acyclic_graph(flow(all_open(graph, grad=True)))


def test_compare_opens_what_changed_and_colours_it():
    drawn = compare(vision("resnet18"), vision("resnet34"))
    assert labels(drawn, open=True) == ["layer1", "layer2", "layer3", "layer4"]
    assert sum(node["repeat"] for node in drawn["nodes"] if node["change"] == "added") == 8
    closed = compare(vision("resnet18"), vision("resnet34"), open=[])
    assert labels(closed, change="inside") == ["layer1", "layer2", "layer3", "layer4"]


def test_compare_puts_back_what_was_removed():
    drawn = compare(sequence(Block()), sequence(Block(residuals=(False, True))))
    assert labels(drawn, change="removed") == ["add"]
    assert ("input", "add") in edges(drawn, change="removed")
    blocks = [Block(width) for width in (2, 3, 4)]
    drawn = compare(sequence(*blocks), sequence(blocks[0], blocks[2]))
    assert [(n["label"], n["change"]) for n in drawn["nodes"][1:-1]] == [
        ("0", None),
        ("1", "removed"),
        ("1", None),
    ]


def test_compare_finds_a_change_of_wiring_alone():
    def graph(forward):
        return sequence(type("Inner", (cases.Net,), {"forward": forward})("a", "b"))

    drawn = compare(graph(lambda m, x: m.b(m.a(x))), graph(lambda m, x: (m.a(x), m.b(x))[1]))
    assert edges(drawn, change="removed") == [("a", "b")]
    assert edges(drawn, change="added") == [("input", "b")]


def test_a_longer_loop_adds_no_edge_that_neither_version_has():
    def graph(steps):
        def forward(m, x):
            state = x = m.first(x)
            for _ in range(steps):
                state = m.cell(x, state)
            return m.last(state)

        return traced(forward, "first", "last", cell=nn.GRUCell(4, 4))

    for a, b in ((graph(6), graph(8)), (graph(8), graph(6))):
        assert a.diff(b)["rewired"] == []
        changes = {edge["change"] for edge in compare(a, b)["edges"]}
        assert changes == {None, "added" if len(a.ops) < len(b.ops) else "removed"}


def test_a_dropped_residual_marks_only_removed_edges():
    with_skip = traced(lambda m, x: m.c(m.b(y := m.a(x)) + y), "a", "b", "c")
    without = traced(lambda m, x: m.c(m.b(m.a(x))), "a", "b", "c")
    assert [edge["change"] for edge in with_skip.diff(without)["rewired"]] == ["removed"]
    drawn = compare(with_skip, without)
    assert edges(drawn, change="added") == []
    assert set(edges(drawn, change="removed")) == {("a", "add"), ("b", "add"), ("add", "c")}


def sliced_join():
    return traced(lambda m, x: m.c(torch.cat([m.a(x), m.b(x)], -1).relu()[..., :4]), "a", "b", "c")


def test_lighting_and_drawings_follow_the_ranges_of_a_join():
    graph = sliced_join()
    lit = lighting(graph, node="module:c")["nodes"]
    assert [node for node in lit if lit[node] == "source"] == ["module:a"]
    assert "module:c" not in lighting(graph, node="module:b", direct=False)["nodes"]
    rows = rows_of(graph.structure, Grouping())
    assert [rows[n].name for row in rows if row.name == "c" for n in row.sources] == ["a"]


def test_every_shape_is_given_in_symbols_too():
    graph = catalog.trace(
        nn.Sequential(nn.Embedding(9, 4), nn.Flatten(0, 1)), torch.ones(2, 3).long()
    )
    drawn = view(graph)
    assert [edge["symbolic_shape"] for edge in drawn["edges"]] == [
        *(["batch", "length"], ["batch", "length", 4], ["batch*length", 4])
    ]
    assert (drawn["nodes"][2]["shape"], drawn["nodes"][2]["symbolic_shape"]) == (
        [6, 4],
        ["batch*length", 4],
    )
    assert graph.tree()["items"][1]["symbolic_shape"] == ["batch", "length", 4]
    assert graph.list_ops()["items"][1]["symbolic_shapes"] == [["batch*length", 4]]
    for format in (
        "text",
        "svg",
        "dot",
        "mermaid",
        "graphml",
        "layers",
        "networkx",
        "model-explorer",
    ):
        assert "length" in graph.export(format), format
