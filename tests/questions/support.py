"""Graphs to ask about, and ways to store them and to look at plans."""

import random
import uuid

import torch
from msgspec.structs import replace
from torch import nn

from catalog.graph.document import FORMAT, VERSION, Backward, Document, GradOp, Module, Op, Tensor
from catalog.graph.format import codec
from catalog.graph.graph import Graph
from catalog.projection.schema import DRAFT, NODES
from catalog.protocol.registry import Identity
from catalog.registry.publishing import Publication, publish
from tests.registry.support import unique

ADMIN = Identity(name="tests", role="admin")


def stored(store, graph, name=None, **metadata):
    """Publish a graph, so that no collector removes it, and return the model's name."""
    name = name or unique()
    publish(store, name, ADMIN, graph, Publication(**metadata))
    return name


def node_counts(store, graph_id):
    counts = {
        label: store.db.read(f"MATCH (n:{label} {{graph: $g}}) RETURN count(n) AS n", g=graph_id)
        for label in (*NODES, DRAFT, "Graph", "Unfinished")
    }
    return {label: rows[0]["n"] for label, rows in counts.items() if rows[0]["n"]}


def profile(store, query, parameters):
    """Run a query, and return its operators and how often it touched the database."""
    with store.db.session() as session:
        pending = [session.run(f"PROFILE {query}", parameters).consume().profile]
    operators, hits = [], 0
    while pending:
        operator = pending.pop()
        operators.append(operator["operatorType"].partition("@")[0])
        hits += operator["dbHits"]
        pending += operator.get("children", [])
    return operators, hits


class Builder:
    """Builds a document op by op. No two are equal, since each root has a setting of its own."""

    def __init__(self, seed=None):
        self.modules = {"": Module("", "Net", settings={"seed": seed or uuid.uuid4().hex}, calls=1)}
        self.tensors, self.ops = [], []
        self.input = self.tensor("input")

    def tensor(self, role="activation"):
        self.tensors.append(Tensor(f"t{len(self.tensors)}", [1, 4], "float32", role))
        return self.tensors[-1].name

    def module(self, path, kind="Linear", **fields):
        self.modules[path] = Module(path, kind, **{"is_layer": True, **fields})
        return path

    def op(self, name, module, *inputs, call=None, **fields):
        owner = self.modules[module]
        if call is None:
            call = owner.calls if owner.is_layer else 0
        owner.calls = max(owner.calls, call + 1)
        self.ops.append(Op(name, module, call, list(inputs), [self.tensor()], **fields))
        return self.tensors[-1].name

    def layer(self, path, *inputs, kind="Linear", **fields):
        return self.op(kind.lower(), self.module(path, kind, **fields), *inputs)

    def graph(self, backward=None):
        last = [self.tensors[-1].name]
        modules = list(self.modules.values())
        document = Document(FORMAT, VERSION, "eval", modules, self.tensors, self.ops, last, last)
        document.backward = backward
        return Graph.from_json(codec.encode(document))

    def mirrored(self):
        """Return a backward graph with one node for each op."""
        feeding, last = self.graph().structure.predecessors, len(self.ops) - 1
        return Backward(
            [
                GradOp("Backward0", op, [last - source for source in feeding[op]])
                for op in reversed(range(last + 1))
            ]
        )


def residual_net(blocks):
    """Each block doubles the number of paths from `stem` to `head`."""
    net = Builder()
    x = net.layer("stem", net.input)
    for block in range(blocks):
        path = net.module(f"block{block}", "Block", is_layer=False)
        total = net.op("add", path, x, net.layer(f"{path}.linear", x))
        x = net.layer(f"{path}.norm", total, kind="LayerNorm")
    net.layer("head", x)
    return net.graph(net.mirrored())


def random_net(seed):
    """A tangle of nested, shared and repeated modules, with a backward graph of its own."""
    rng = random.Random(seed)
    net = Builder(f"random {seed}")
    names = {"": ""}
    for number in range(12):
        parent = rng.choice([path for path in net.modules if path.count(".") < 2])
        path = f"{parent}.m{number}".lstrip(".")
        kind, bases = rng.choice([("A", []), ("B", ["A"]), ("C", [])])
        names[net.module(path, kind, bases=bases, params=rng.randrange(3))] = path
        # A layer may hold a child that only others call.
        net.modules[parent].is_layer &= rng.random() < 0.1
    for number in range(3):
        shared = net.modules[rng.choice(list(net.modules)[1:])]
        shared.aliases = [*shared.aliases, f"{rng.choice(list(net.modules))}.s{number}".lstrip(".")]
        names[shared.aliases[-1]] = shared.path
    values = [net.input, net.tensor("input"), net.tensor("parameter")]
    containers = [name for name, path in names.items() if not net.modules[path].is_layer]
    for _ in range(45):
        name = rng.choice(containers if rng.random() < 0.3 else list(names))
        path, inputs = names[name], rng.choices(values[-7:] + values[:2], k=rng.randrange(4))
        fields = {
            "via": None if name == path else name,
            "reads": rng.sample(values[-3:], 2) if rng.random() < 0.15 else None,
            "call": max(0, net.modules[path].calls - rng.randrange(2)),
        }
        values.append(net.op(rng.choice(["add", "mul", "cat"]), path, *inputs, **fields))
    nodes = []
    for node in range(40):
        later = range(node + 1, min(node + 7, 40))
        feeds = rng.choices(later, k=rng.randrange(4)) if later else []
        op = None if rng.random() < 0.1 else rng.randrange(len(net.ops))
        nodes.append(GradOp("Backward0", op, feeds))
    return net.graph(Backward(nodes))


class Tangle(nn.Module):
    """Runs random steps on earlier values: layers and blocks, some of them again, and bare ops."""

    def __init__(self, rng, depth=2):
        super().__init__()
        kinds = [lambda: nn.Linear(4, 4), nn.Tanh, nn.Identity, lambda: nn.Bilinear(4, 4, 4)]
        kinds += [lambda: Tangle(rng, depth - 1)] * depth
        self.parts = nn.ModuleList([rng.choice(kinds)() for _ in range(4)])
        steps = [0, 1, 2, 3, *rng.choices([0, 3, "add", "add", "mul", "sin", "detach"], k=6)]
        rng.shuffle(steps)
        self.steps = [(step, rng.randint(1, 2), rng.randint(1, 4)) for step in steps]
        self.is_top = depth == 2

    def forward(self, x, y):
        values = [x, x, x, y]
        for step, near, far in self.steps:
            run = getattr(torch, step) if isinstance(step, str) else self.parts[step]
            takes_two = step in ("add", "mul") or isinstance(run, nn.Bilinear | Tangle)
            values.append(run(values[-near], values[-far]) if takes_two else run(values[-near]))
        return (
            {"last": values[-1], "some": values[-5:-2]} if self.is_top else values[-1] + values[-3]
        )


def random_model(seed):
    inputs = torch.ones(2, 4, requires_grad=True), torch.ones(2, 4)
    return Tangle(random.Random(seed)), inputs


def as_version_1(graph):
    return Graph.from_json(codec.encode(replace(graph.document, version=1)))


class Block(nn.Module):
    def __init__(self, act):
        super().__init__()
        self.fc, self.act = nn.Linear(4, 4), act

    def forward(self, x, norm):
        return x + self.act(norm(self.fc(x)))


class Looping(nn.Module):
    """A shared activation, a block in a loop, a layer as an argument, and two lists in step."""

    def __init__(self):
        super().__init__()
        act = nn.SiLU()
        self.first, self.again, self.norm = Block(act), Block(act), nn.LayerNorm(4)
        self.downs = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])
        self.ups = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])
        self.cell = nn.Linear(4, 4)

    def forward(self, batch, mask):
        x, states = self.first(batch["x"], self.norm), []
        if not mask.all():
            x = x * mask
        for down, up in zip(self.downs, self.ups, strict=True):
            x = up(self.again(down(x), self.norm) + batch["y"])
            states.append(x)
        return {"out": self.cell(self.cell(self.cell(x)).tanh()), "states": states, "y": batch["y"]}


def looping_model():
    batch = {"x": torch.ones(2, 4, requires_grad=True), "y": torch.ones(2, 4)}
    return Looping(), (batch, torch.ones(2, 4))
