"""Cypher gives what a Graph gives in memory: the same items, in the same order."""

import random
import re
from collections import Counter
from itertools import product
from typing import get_args

import pytest
import torch
from torch import nn

import catalog
from catalog.graph.analysis.flow import Relation
from catalog.graph.answers import By
from catalog.projection import edges
from catalog.projection.cypher.guide import GUIDE
from catalog.projection.stored import StoredGraph
from tests import cases
from tests.questions.support import (
    Builder,
    as_version_1,
    looping_model,
    random_model,
    random_net,
    residual_net,
    stored,
)
from tests.tracer.models import net, toy_transformer

DOCUMENTED = {
    *(name for label in GUIDE.labels for name in (label.label, *label.properties)),
    *(name for link in GUIDE.relationships for name in (link.type, *link.properties)),
}


def body(answer):
    return {k: v for k, v in answer.items() if k not in ("cypher", "parameters", "next")}


def in_cypher(store, graph, question, **arguments):
    return StoredGraph(store.db, graph.id).ask(question, arguments, 0, 10**6)


def compare(store, graph, samples=100):
    """Check a sample of every question, and return the share of each form that Cypher answered."""
    stored(store, graph)
    index, rng = graph.structure, random.Random(0)
    names = [*index.modules, *(f"{call.path}#{call.number}" for call in index.calls.calls)]
    passes = (False, True) if graph.document.backward else (False,)
    questions = [
        (relation, {"layer": name, "by": by, "grad": grad})
        for relation, name, by, grad in product(get_args(Relation), names, get_args(By), passes)
    ]
    questions = rng.sample(questions, min(samples, len(questions)))
    for name in rng.sample(names, min(1 + samples // 30, len(names))):
        questions.append(("tree", {"module": name, "depth": rng.choice([None, 0, 1])}))
        questions.append(("ops", {"module": name, "reverse": rng.random() < 0.5}))
    asked, answered = Counter(), Counter()
    for question, arguments in questions:
        name = arguments.get("layer", "").partition("#")[0]
        form = "layer" if index.modules[name].is_layer else "container"
        form = question if question in ("tree", "ops") else form
        asked[form] += 1
        if answer := in_cypher(store, graph, question, **arguments):
            answered[form] += 1
            assert body(answer) == body(graph.ask(question, **arguments)), (question, arguments)
            assert len(answer["cypher"].splitlines()) <= 12
            assert set(re.findall(r"(?:\.|[\w(\[]:)([A-Za-z_]+)", answer["cypher"])) <= DOCUMENTED
    for grad in passes:
        query = f"""MATCH (a:Module {{graph: $graph}})-[:{"GRAD_" * grad}FEEDS]->(b:Module)
        RETURN a.path AS a, b.path AS b"""
        pairs = [(row["a"], row["b"]) for row in store.db.read(query, graph=graph.id)]
        assert sorted(pairs) == sorted(graph.grad_edges() if grad else graph.edges())
    return {form: answered[form] / count for form, count in asked.items()}


@pytest.mark.parametrize("name", cases.EXPECTED)
def test_known_cases(store, name):
    compare(store, catalog.trace(*getattr(cases, name)()), samples=8)


def test_resnet(store, resnet):
    shares = compare(store, resnet)
    assert (shares["layer"], shares["tree"], shares["ops"]) == (1, 1, 1)
    for by in get_args(By):
        assert in_cypher(store, resnet, "feeders", layer="layer2", by=by, grad=True)


def test_llama(store):
    model, inputs = toy_transformer("llama")
    assert compare(store, catalog.trace(model, (), inputs))["layer"] == 1


@pytest.mark.parametrize("seed", range(5))
def test_random_models(store, seed):
    shares = compare(store, catalog.trace(*random_model(seed)), samples=120)
    assert shares["layer"] > 0.8 and shares["container"] > 0


@pytest.mark.parametrize("seed", range(3))
def test_random_documents(store, seed):
    assert compare(store, random_net(seed), samples=120)["layer"] > 0


@pytest.mark.parametrize("lower", [lambda graph: graph, as_version_1], ids=["new", "version 1"])
def test_shared_and_repeated_modules(store, lower):
    assert compare(store, lower(catalog.trace(*looping_model())), samples=120)["layer"] > 0.8


def test_a_slice_of_a_join_is_fed_by_its_own_part(store):
    model = net(lambda m, x: m.c(torch.cat([m.a(x), m.b(x)]).relu()[:4]), "a b c")
    graph = catalog.trace(model, torch.ones(4))
    compare(store, graph)
    for question in ("feeders", "upstream"):
        answer = in_cypher(store, graph, question, layer="c", by="module", grad=False)
        assert [item["path"] for item in answer["items"]] == ["a"]


def test_a_graph_with_no_ops(store):
    compare(store, Builder().graph())


class Pair(nn.Module):
    def forward(self, x, y):
        return x.sin(), y.cos()


class TwoLanes(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c, self.pair = nn.Tanh(), nn.Tanh(), nn.Tanh(), Pair()

    def forward(self, x):
        left, right = self.pair(self.a(x), self.b(x))
        return self.c(left), right


def test_calls_are_not_walked_where_that_finds_too_much(http, store):
    graph = catalog.trace(TwoLanes(), torch.ones(2))
    compare(store, graph)
    answer = http.get(f"/models/{stored(store, graph)}/versions/1/upstream?of=c").json()
    assert [item["path"] for item in answer["items"]] == ["a", "pair"]
    assert (answer["cypher"], answer["parameters"]["graph"]) == (None, graph.id)


def test_edges_that_are_too_many_are_left_out_and_the_graph_says_so(store, monkeypatch):
    monkeypatch.setattr(edges, "_FREE_LINKS", 0)
    monkeypatch.setattr(edges, "_LINKS_PER_OP", 0)
    graph = residual_net(3)
    shares = compare(store, graph)
    assert (shares["layer"], shares["container"], shares["ops"]) == (0, 0, 1)
    (row,) = store.db.read("MATCH (g:Graph {id: $id}) RETURN g.left_out AS out", id=graph.id)
    assert {"CONTAINER_FEEDS", "Call.FEEDS", "FEEDS.through"} < set(row["out"])
