import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import catalog
from catalog.errors import Busy, TooLarge
from catalog.projection import delete_graph, load_graph, sweep_unfinished, write_graph
from catalog.projection.remove import Unfinished
from catalog.projection.schema import DRAFT
from catalog.projection.stored import StoredGraph
from catalog.storage.leases import lease
from tests.questions.support import Builder, node_counts, random_net, residual_net, stored
from tests.stacks import plain_environ, wait_until
from tests.tracer.models import net

IN_PIECES = {"CATALOG_GRAPH_BATCH_ELEMENTS": "40"}


def rows(store, graph, query):
    return [tuple(row.values()) for row in store.db.read(query, graph=graph.id)]


def contents(store, graph):
    """Return all of a graph's nodes and relationships, without Neo4j's ids."""
    query = """
    MATCH (n:Module|Op|Tensor|GradOp|Usage|Summary {graph: $graph})
    RETURN labels(n), properties(n), COLLECT {
      MATCH (n)-[r]->(m) WITH [type(r), labels(m), m.index, r.position, r.used, r.name] AS link
      RETURN link ORDER BY link
    }"""
    return sorted(rows(store, graph, query), key=lambda row: repr((row[0], sorted(row[1].items()))))


def test_resnet_has_its_edges_and_public_properties(store, resnet, resnet_name):
    edges = "MATCH (a:Module {graph: $graph})-[:%s]->(b:Module) RETURN a.path, b.path"
    assert len(rows(store, resnet, edges % "FEEDS")) == 67
    assert set(rows(store, resnet, edges % "FEEDS")) == resnet.edges()
    assert set(rows(store, resnet, edges % "GRAD_FEEDS")) == resnet.grad_edges()
    query = """
    MATCH (:Model {name: '%s'})-[:HAS_VERSION]->(:Version {number: 1, status: 'ready'})
      -[:HAS_GRAPH]->(g:Graph {id: $graph})-[:ROOT]->(:Module {path: ''})-[:HAS_CHILD]->(m)
      <-[:IN_MODULE]-(op:Op {index: 0})-[:PRODUCES]->(made:Tensor),
      (m)-[owns:OWNS]->(weight:Tensor)-[:INPUT_TO]->(op)<-[:GRAD_OF]-(node)-[:GRAD_FEEDS]->(weight)
    RETURN g.fingerprint, m.path, m.type, m.bases, m.is_layer, m.params, m.cfg_kernel_size,
      op.name, op.module, op.call, op.aten, op.flops = m.flops, op.source, made.name, made.shape,
      made.dtype, made.role, owns.name, weight.name, weight.role, node.name"""
    first = resnet.ops[0]
    assert rows(store, resnet, query % resnet_name) == [
        (
            *(resnet.fingerprint, "conv1", "Conv2d", ["_ConvNd"], True, 9408, [7, 7]),
            *("conv2d", "conv1", 0, first.aten, True, first.source, "t1", [1, 64, 16, 16]),
            *("float32", "activation", "weight", "conv1.weight", "parameter"),
            "ConvolutionBackward0",
        )
    ]


def test_inputs_say_whether_they_were_handed_over_and_read(store):
    made = Builder()
    a, b = made.layer("a", made.input), made.layer("b", made.input)
    made.op("zeros_like", "", a, a, reads=[b])
    graph = made.graph()
    stored(store, graph)
    taken = """MATCH (t)-[r:INPUT_TO]->(:Op {graph: $graph, index: 2})
    RETURN t.name, r.position, r.used ORDER BY r.position"""
    assert rows(store, graph, taken) == [(a, 0, False), (a, 1, False), (b, None, True)]
    feeds = "MATCH (a:Op {graph: $graph})-[:FEEDS]->(b) RETURN a.index, b.index"
    assert rows(store, graph, feeds) == [(1, 2)]


def test_parameters_say_whether_gradients_reach_them(store):
    model = net(lambda self, x: self.b(self.a(x).detach()), "a b", frozen=nn.Linear(4, 4))
    model.frozen.requires_grad_(False)
    graph = catalog.trace(model, torch.ones(4))
    stored(store, graph)
    query = (
        "MATCH (t:Tensor {graph: $graph}) WHERE t.name ENDS WITH 'bias' RETURN t.name, t.gradient"
    )
    assert dict(rows(store, graph, query)) == {
        "a.bias": "unreached",
        "b.bias": "reached",
        "frozen.bias": None,
    }


def test_names_and_settings_stay_data(store):
    hostile = "x`}) DETACH DELETE n // \\u0060 '\" $graph ☃"
    settings = {hostile: hostile, "graph": 1, "none": None, "empty": [], "pair": [1, 2]}
    settings |= {"mixed": [1, 2.5], "nested": [[1]], "map": {"a": 1}, "holes": [1, None]}
    made = Builder()
    made.layer(hostile, made.input, kind=hostile, settings=settings, bases=["B" * 20_000])
    made.tensors[-1].shape = [2, None]
    graph = made.graph()
    stored(store, graph)
    [(module,)] = rows(store, graph, "MATCH (m:Module {graph: $graph, index: 1}) RETURN m {.*}")
    assert {key: value for key, value in module.items() if key.startswith("cfg_")} == {
        f"cfg_{hostile}": hostile,
        "cfg_graph": 1,
        "cfg_empty": [],
        "cfg_pair": [1, 2],
        "cfg_mixed": "[1,2.5]",
        "cfg_nested": "[[1]]",
        "cfg_map": '{"a":1}',
        "cfg_holes": "[1,null]",
    }
    ask = StoredGraph(store.db, graph.id).ask
    assert ask("tree", {"module": hostile, "depth": None}, 0, 9)["items"][0]["settings"] == settings
    assert ask("ops", {"module": "", "reverse": False}, 0, 9)["items"][0]["shapes"] == [[2, None]]


def test_a_known_graph_writes_nothing(store):
    graph = residual_net(2)
    stored(store, graph)
    identities = "MATCH (n:Graph|Op {graph: $graph}) RETURN elementId(n), n.created_at ORDER BY n"
    before = rows(store, graph, identities), store.files.stored_at(graph.id)
    assert write_graph(store, graph) == graph.id
    assert (rows(store, graph, identities), store.files.stored_at(graph.id)) == before


def test_a_lost_document_is_put_back(store):
    graph = residual_net(2)
    stored(store, graph)
    counts = node_counts(store, graph.id)
    store.files.delete(graph.id)
    write_graph(store, graph)
    assert load_graph(store, graph.id).to_json() == graph.to_json()
    assert node_counts(store, graph.id) == counts


@pytest.mark.parametrize("settings", [{}, IN_PIECES])
def test_concurrent_writers_make_one_graph(store, monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    graph = residual_net(5)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: stored(store, graph), range(4)))
    counts = node_counts(store, graph.id)
    assert (counts["Graph"], counts["Op"], counts["Module"]) == (1, 17, 18)
    assert DRAFT not in counts and "Unfinished" not in counts


@pytest.mark.parametrize("revealed_at_once", ["1000", "30"])
def test_a_graph_written_in_pieces_is_the_same(store, monkeypatch, revealed_at_once):
    graph = random_net(f"pieces {os.urandom(8).hex()}")
    with lease(store, graph.id):
        write_graph(store, graph)
        whole = contents(store, graph)
        monkeypatch.setenv("CATALOG_GRAPH_BATCH_ELEMENTS", "40")
        monkeypatch.setenv("CATALOG_GRAPH_REVEAL_NODES", revealed_at_once)
        assert delete_graph(store, graph.id)
        assert node_counts(store, graph.id) == {}
        write_graph(store, graph)
        assert contents(store, graph) == whole


def test_a_graph_in_use_is_not_deleted(store):
    graph = residual_net(2)
    stored(store, graph)
    counts = node_counts(store, graph.id)
    assert not delete_graph(store, graph.id)
    assert node_counts(store, graph.id) == counts
    assert not delete_graph(store, "0" * 64)


WRITER = """
import sys
from catalog.graph.graph import Graph
from catalog.projection import write_graph
from catalog.storage.store import Store
write_graph(Store.open(), Graph.from_json(sys.stdin.read()))
"""


def killed_while_writing(services, graph, started, **settings):
    environ = {**plain_environ(), **services.env, **settings, "CATALOG_LEASE_SECONDS": "1"}
    with subprocess.Popen([sys.executable, "-c", WRITER], env=environ, stdin=subprocess.PIPE) as p:
        p.stdin.write(graph.to_json().encode())
        p.stdin.close()
        wait_until(started, what="the write to start")
        p.kill()
    assert p.returncode == -signal.SIGKILL


def test_a_killed_writer_leaves_nothing(services, store):
    graph = residual_net(1500)
    writing = """SHOW TRANSACTIONS YIELD parameters, transactionId AS id
    WHERE parameters.graph = $graph AND parameters.batch IS NOT NULL RETURN id"""
    at_once = {"CATALOG_GRAPH_BATCH_ELEMENTS": "100000"}
    killed_while_writing(services, graph, lambda: store.db.read(writing, graph=graph.id), **at_once)
    wait_until(lambda: not store.db.read(writing, graph=graph.id))
    assert node_counts(store, graph.id) == {}


@pytest.mark.parametrize("then", ["sweep", "write again"])
@pytest.mark.slow
def test_a_killed_writer_of_a_large_graph_shows_nothing(services, store, then):
    graph = residual_net(150)
    killed_while_writing(
        services, graph, lambda: DRAFT in node_counts(store, graph.id), **IN_PIECES
    )
    assert set(node_counts(store, graph.id)) <= {DRAFT, "Unfinished"}
    if then == "sweep":
        wait_until(lambda: sweep_unfinished(store) or not node_counts(store, graph.id))
    else:
        stored(store, graph)
        counts = node_counts(store, graph.id)
        assert counts["Op"] == len(graph.ops)
        assert DRAFT not in counts and "Unfinished" not in counts


def test_a_writer_that_was_taken_over_stops(store):
    graph = os.urandom(32).hex()
    frozen, successor = Unfinished(store.db, graph), Unfinished(store.db, graph)
    with lease(store, graph):
        store.db.transaction(frozen.claim)
        store.db.transaction(successor.claim)
        with pytest.raises(Busy, match="took over"):
            frozen.step(frozen.clear)
        successor.step(successor.clear)


def sum_of_layers(count):
    made = Builder()
    total = made.input
    for number in range(count):
        total = made.op("add", "", total, made.layer(f"layer{number}", total))
    return made.graph()


@pytest.mark.parametrize(
    ("setting", "enough", "graph"),
    [
        ("CATALOG_GRAPH_MODULE_DEPTH", 2, residual_net(1)),
        ("CATALOG_GRAPH_LAYER_LINKS", 99, sum_of_layers(10)),
    ],
)
def test_limits_name_their_setting(store, monkeypatch, setting, enough, graph):
    monkeypatch.setenv(setting, str(enough - 1))
    with pytest.raises(TooLarge, match=setting):
        write_graph(store, graph)
    assert node_counts(store, graph.id) == {}
    assert not store.files.exists(graph.id)
    monkeypatch.setenv(setting, str(enough))
    stored(store, graph)


def test_a_flood_of_setting_names_is_refused(store):
    made = Builder()
    made.layer("a", made.input, settings={f"name{number}": 1 for number in range(5000)})
    with pytest.raises(TooLarge, match="CATALOG_GRAPH_SETTING_NAMES"):
        write_graph(store, made.graph())


def test_work_over_neo4js_memory_limit_is_too_large_and_no_outage(store):
    with pytest.raises(TooLarge, match=r"db\.memory\.transaction\.max"):
        store.db.read("UNWIND range(1, 100000000) AS n RETURN size(collect([n, toString(n)]))")
