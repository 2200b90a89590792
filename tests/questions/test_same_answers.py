"""Cypher gives what a Graph gives in memory: the same items, in the same order."""

import random
from itertools import cycle, product
from typing import get_args

import pytest

import catalog
from catalog.graph.analysis.flow import Relation
from catalog.graph.answers import By, Cost
from catalog.projection.questions.stored import StoredGraph
from tests import cases
from tests.questions.support import Builder, as_version_1, looping_model, random_net, stored
from tests.tracer.models import toy_transformer


def body(answer):
    return {k: v for k, v in answer.items() if k not in ("cypher", "parameters", "next")}


def compare(store, graph, depths, types, paths):
    stored(store, graph)
    there = StoredGraph(store.db, graph.id)
    names = list(graph.structure.modules)
    passes = (False, True) if graph.document.backward else (False,)
    for name, question, grad in product(names, get_args(Relation), passes):
        for depth in depths(name):
            expected = graph.related(question, name, depth, grad=grad)
            answer = there.related(question, name, depth, grad=grad)
            assert body(answer) == body(expected), (question, name, depth, grad)
    pairs = list(product(names, names, passes))
    for a, b, grad in random.Random(0).sample(pairs, min(paths, len(pairs))):
        assert body(there.path(a, b, grad=grad)) == body(graph.route(a, b, grad=grad)), (a, b, grad)
    units = [(depth, None) for depth in (None, 0, 1, 2, 3)] + [(None, kinds) for kinds in types]
    for (depth, kinds), grad in product(units, passes):
        expected = (graph.grad_edges if grad else graph.edges)(depth, kinds)
        answer = there.edges(depth, kinds, grad=grad)["items"]
        assert [(e["source"], e["target"]) for e in answer] == sorted(expected), (depth, kinds)
    for name, (depth, reverse) in product(names[::3], ((None, False), (1, True))):
        assert body(there.tree(name, depth)) == body(graph.tree(name, depth))
        assert body(there.ops(name, reverse=reverse)) == body(graph.list_ops(name, reverse=reverse))
    for index in range(0, len(graph.ops), 3):
        assert body(there.op(index)) == body(graph.op(index))
    for cost in get_args(Cost):
        assert body(there.costliest(cost)) == body(graph.costliest(cost))
    assert body(there.findings()) == body(graph.findings())


def compare_calls_and_ports(store, graph, types, samples):
    """Each form of query takes Neo4j a while to plan, so this takes a spread of them."""
    stored(store, graph)
    there, index, rng = StoredGraph(store.db, graph.id), graph.structure, random.Random(0)
    calls = [f"{call.path}#{call.number}" for call in index.calls.calls]
    kinds = [list(index.modules), calls, list(index.ports)]
    questions = cycle(get_args(Relation))
    for number, (names, by, _) in enumerate(product(kinds, get_args(By), range(2))):
        question, grad = next(questions), number % 5 == 4
        if number % 4 == 3:
            next(questions)
        for name in rng.sample(names, min(samples, len(names))):
            units = {"types": types} if number in (1, 7) else {"depth": rng.choice([None, 1, 2])}
            options = {"by": by, "grad": grad, **units}
            answer = there.related(question, name, **options)
            assert body(answer) == body(graph.related(question, name, **options)), (name, options)
    modules, _, ports = kinds
    for first, last, by, grad in [
        (ports, ports, "module", False),
        (calls, modules, "module", False),
        (calls, calls, "call", True),
        (ports, calls, "call", False),
    ]:
        for a, b in [(rng.choice(first), rng.choice(last)) for _ in range(3 * samples)]:
            answer = there.path(a, b, by, grad)
            assert body(answer) == body(graph.route(a, b, by=by, grad=grad)), (a, b, by, grad)
    for depth, chosen, grad in [(None, None, False), (1, None, False), (None, types, True)]:
        answer = there.edges(depth, chosen, "call", grad)
        assert body(answer) == body(graph.ask("edges", depth, chosen, "call", grad))
    for name in [*calls[::5], *index.ports]:
        assert body(there.ops(name)) == body(graph.list_ops(name))


def default_and_one_more(name):
    return None, random.Random(name).randrange(4)


@pytest.mark.parametrize("name", cases.EXPECTED)
def test_known_cases(store, name):
    graph = catalog.trace(*getattr(cases, name)())
    compare(store, graph, lambda _: [None], [["Linear"]], paths=6)
    edges = StoredGraph(store.db, graph.id).edges(None, None, grad=False)["items"]
    assert {(edge["source"], edge["target"]) for edge in edges} == cases.EXPECTED[name]


def test_resnet(store, resnet):
    types = [["Conv2d", "BatchNorm2d", "Linear"], ["BasicBlock"], ["Sequential", "ReLU"]]
    compare(store, resnet, default_and_one_more, types, paths=150)


def test_llama(store):
    model, inputs = toy_transformer("llama")
    types = [["Linear"], ["LlamaDecoderLayer", "LlamaRotaryEmbedding"]]
    compare(store, catalog.trace(model, (), inputs), default_and_one_more, types, paths=100)


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs(store, seed):
    compare(store, random_net(seed), default_and_one_more, [["A"], ["B", "C"], ["D"]], paths=200)


@pytest.mark.parametrize("seed", range(2))
def test_calls_and_ports_of_random_graphs(store, seed):
    compare_calls_and_ports(store, random_net(seed), ["A", "D"], samples=12)


@pytest.mark.parametrize("lower", [lambda graph: graph, as_version_1], ids=["new", "version 1"])
def test_calls_and_ports_of_a_model(store, lower):
    graph = lower(catalog.trace(*looping_model()))
    compare(store, graph, lambda _: [None], [["Linear"]], paths=20)
    compare_calls_and_ports(store, graph, ["Linear", "Block"], samples=12)


def test_a_graph_with_no_ops(store):
    compare(store, Builder().graph(), default_and_one_more, [["Net"]], paths=1)
