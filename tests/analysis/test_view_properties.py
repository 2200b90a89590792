"""What every view must hold, on generated models: it shows nothing that the ops do not."""

import copy
import random

import networkx
import pytest
import torch
from torch import nn

import catalog
from catalog.graph.render.view import all_open, compare, lighting, view
from tests.analysis.models import Block, image_graph, sequence, traced, vision, weightless
from tests.analysis.test_view import edges, labels

OPS = {"tanh": lambda a, _: a.tanh(), "add": torch.add, "mul": torch.mul}


class Generated(nn.Module):
    """Runs `steps`, each a child's name or an op, on earlier values."""

    def __init__(self, rng, depth, shared):
        super().__init__()
        self.shared = shared
        self.parts = nn.ModuleDict()
        for name in "abc"[: rng.randint(1, 3)]:
            nested = depth and rng.random() < 0.5
            self.parts[name] = Generated(rng, depth - 1, shared) if nested else nn.Linear(4, 4)
        self._steps = [self.new_step(rng) for _ in range(rng.randint(2, 5))]
        self._repeats = rng.choice([1, 1, 2, 11] if depth == 0 else [1, 1, 2])

    def new_step(self, rng):
        return (
            rng.choice([*self.parts, *self.parts, "shared", *OPS]),
            rng.randint(1, 2),
            rng.randint(1, 3),
        )

    def forward(self, x):
        values = [x, x, x]
        for name, first, second in self._steps * self._repeats:
            a, b = values[-first], values[-second]
            part = {"shared": self.shared, **self.parts}.get(name)
            values.append(OPS.get(name, OPS["tanh"])(a, b) if part is None else part(a))
        return values[-1] + values[-2]


def generated(rng):
    return Generated(rng, 2, nn.SiLU())


def graph_of(model):
    return catalog.trace(model.eval(), torch.ones(3, 4))


def edit(model, rng):
    block = rng.choice([m for m in model.modules() if isinstance(m, Generated)])
    place, name = rng.randrange(len(block._steps)), rng.choice(list(block.parts))
    match rng.randrange(5):
        case 0:
            block._steps[place] = block.new_step(rng)
        case 1:
            del block._steps[place : place + (len(block._steps) > 1)]
        case 2:
            block.parts["new"] = nn.Sequential(nn.Linear(4, 9), nn.Linear(9, 4))
            block._steps.insert(place, ("new", 1, 1))
        case 3:
            block.parts[name] = nn.Linear(4, 4, bias=False)
        case 4:
            block.parts[name].requires_grad_(False)


def random_views(draw, rng):
    """Yield views that are opened further and further, at random."""
    opened = []
    for _ in range(6):
        yield (drawn := draw(opened))
        opened += [n["id"] for n in drawn["nodes"] if n["expandable"] and rng.random() < 0.6]


def ops_of(node):
    return {at for first, last in node["spans"] for at in range(first, last + 1)}


def is_acyclic(drawn_edges):
    pairs = ((edge["source"], edge["target"]) for edge in drawn_edges)
    return networkx.is_directed_acyclic_graph(networkx.DiGraph(pairs))


@pytest.mark.parametrize("seed", range(15))
def test_a_view_has_the_edges_of_the_ops_and_no_cycle(seed, monkeypatch):
    rng = random.Random(seed)
    graph = graph_of(generated(rng))
    made_by = {name: at for at, op in enumerate(graph.ops) for name in op.outputs}
    op_edges = {
        (made_by[n], at) for at, op in enumerate(graph.ops) for n in op.used if n in made_by
    }
    for drawn in random_views(lambda opened: view(graph, opened), rng):
        closed = [node for node in drawn["nodes"] if not node["open"]]
        holder = {at: node["id"] for node in closed for at in ops_of(node)}
        inner = set(holder.values())
        lifted = {(holder[a], holder[b]) for a, b in op_edges if a in holder and b in holder}
        pairs = {(edge["source"], edge["target"]) for edge in drawn["edges"]}
        assert {pair for pair in pairs if inner >= set(pair)} == {
            (a, b) for a, b in lifted if a != b
        }
        assert drawn["hidden"] or sum(node["flops"] for node in closed) == graph.modules[0].flops
        assert is_acyclic(drawn["edges"])
    monkeypatch.setenv("CATALOG_VIEW_MAX_NODES", "25")
    for grad in (False, True):
        reveal = rng.choice(graph.modules).path
        for drawn in random_views(lambda o: view(graph, o, reveal, grad), rng):  # noqa: B023
            assert is_acyclic(drawn["edges"])
            assert len({node["id"] for node in drawn["nodes"]}) == len(drawn["nodes"])


@pytest.mark.parametrize("seed", range(5))
def test_the_lit_calls_are_the_answers_by_call(seed):
    rng = random.Random(seed)
    graph = graph_of(generated(rng))
    nodes, _ = all_open(graph.structure, grad=False).nodes()
    layers = [node for node in nodes if node["is_layer"]]
    for layer in rng.sample(layers, min(4, len(layers))):
        for question, side in (("feeders", "source"), ("downstream", "target")):
            answers = getattr(graph, question)(layer["name"], by="call")
            for answer in answers[:3]:
                opened = view(graph, reveal=answer)["open"]
                nodes = {node["id"]: node for node in view(graph, opened, layer["name"])["nodes"]}
                lit = lighting(graph, opened, layer["name"], direct=question == "feeders")["nodes"]
                names = {
                    nodes[id]["name"] for id in lit if lit[id] == side and nodes[id]["is_layer"]
                }
                assert answer in names and names <= set(answers)


@pytest.mark.parametrize("seed", range(25))
def test_each_listed_change_is_marked_and_can_be_opened_to(seed):
    rng = random.Random(seed)
    before = generated(rng)
    after = copy.deepcopy(before)
    for _ in range(rng.randint(1, 2)):
        edit(after, rng)
    graphs = graph_of(before), graph_of(after)
    for a, b in (graphs, graphs[::-1]):
        diff = a.diff(b)
        for line in diff["review"]:
            for path in filter(None, line["paths"]):
                drawn = compare(a, b, [], reveal=path, removed=line["sign"] == "-")
                marks = [n["change"] for n in drawn["nodes"] if n["id"] == drawn["selected"]]
                assert any(marks) or "ran no op" in " ".join(drawn["notes"]), line
            for site in (site for site in line["sites"] if site["op"] is not None):
                drawn = compare(a, b, [], reveal=f"op:{site['op']}", removed=site["removed"])
                (node,) = (n for n in drawn["nodes"] if n["id"] == drawn["selected"])
                assert (node["op"], bool(node["change"])) == (site["op"], True), line
                assert (node["change"] == "removed") == site["removed"], line

        opened = []
        while True:
            drawn = compare(a, b, opened)
            assert is_acyclic(edge for edge in drawn["edges"] if edge["change"] != "removed")
            closed = [n["id"] for n in drawn["nodes"] if n["expandable"] and n["change"]]
            if set(closed) <= set(opened):
                break
            opened += closed
        lone = {
            n["id"]
            for n in drawn["nodes"]
            if n["kind"] == "module" and n["change"] in ("added", "removed")
        }
        ops = [
            n for n in drawn["nodes"] if n["kind"] == "op" and n["change"] not in (None, "inside")
        ]
        listed = {(entry["change"], entry["index"]) for entry in diff["ops"]}
        if not drawn["hidden"]:
            assert listed <= {(node["change"], node["op"]) for node in ops}
        if not lone:
            assert listed >= {(node["change"], node["op"]) for node in ops}


@pytest.fixture(autouse=True)
def room(monkeypatch):
    monkeypatch.setenv("CATALOG_VIEW_MAX_NODES", "100000")
    monkeypatch.setenv("CATALOG_VIEW_MAX_EDGES", "100000")


def test_a_box_has_its_results_shape_and_the_same_figures_in_both_passes():
    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.boxes, self.scores = nn.Linear(4, 4), nn.Linear(4, 1)

        def forward(self, x):
            boxes = self.boxes(x)
            self.scores(x).flatten()
            return boxes

    graph = sequence(Head())
    for grad in (False, True):
        (head,) = (node for node in view(graph, grad=grad)["nodes"] if node["kind"] == "module")
        assert (head["shape"], head["flops"]) == ([3, 4], graph.modules[0].flops)


def test_a_block_that_is_listed_four_times_is_four_calls():
    def forward(m, x):
        for block in m.blocks:
            x = block(x)
        return x

    graph = traced(forward, blocks=nn.ModuleList([Block()] * 4))
    (run,) = (n for n in view(graph, ["module:blocks"])["nodes"] if n["kind"] == "run")
    assert (run["repeat"], run["params"]) == (4, graph.modules[0].params)


def test_all_that_is_downstream_of_an_input_or_an_op_is_lit():
    graph = traced(lambda m, x: m.b(m.a(x.tanh())), "a", "b")
    for node in ("input:0", "op:0"):
        lit = lighting(graph, node=node, direct=False)["nodes"]
        assert {id for id in lit if lit[id] == "target"} == {"module:a", "module:b", "output:0"}


def test_a_wrapped_backbone_is_one_renamed_box():
    class Wrapped(nn.Module):
        def __init__(self):
            super().__init__()
            self.backbone, self.head = weightless("resnet18"), nn.Linear(512, 2, device="meta")
            self.backbone.fc = nn.Identity()

        def forward(self, x):
            return self.head(self.backbone(x))

    drawn = compare(vision("resnet18"), image_graph(Wrapped().eval()), open=[])
    boxes = [(n["label"], n["change"]) for n in drawn["nodes"] if n["kind"] == "module"]
    assert boxes == [("backbone", "renamed"), ("head", "added")]


def test_the_block_that_lost_its_residual_is_the_one_that_opens():
    def graph(last):
        return sequence(Block(), Block(residuals=(True, last)), Block(), Block())

    drawn = compare(graph(True), graph(False))
    assert (labels(drawn, open=True), labels(drawn, change="removed")) == (["1"], ["add"])


def test_only_what_is_listed_is_marked():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout())
    evaluated = graph_of(model)
    drawn = compare(evaluated, catalog.trace(model.train(), torch.ones(3, 4)))
    assert not any(each["change"] for each in (*drawn["nodes"], *drawn["edges"]))
    frozen = compare(evaluated, graph_of(model.requires_grad_(False)))
    assert labels(frozen, change="changed") == ["0", "1"]


def test_a_removed_input_is_marked():
    class Pair(nn.Module):
        def forward(self, x, mask=None):
            return x.tanh() if mask is None else x.tanh() * mask

    x = torch.ones(3)
    drawn = compare(catalog.trace(Pair(), (x, x + 1)), catalog.trace(Pair(), x))
    assert labels(drawn, change="removed") == ["mask", "mul"]
    assert ("mask", "mul") in edges(drawn, change="removed")
