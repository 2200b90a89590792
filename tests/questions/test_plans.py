"""Each question reads one graph alone, and a walk meets each op a bounded number of times."""

from typing import get_args

import pytest

from catalog.graph.analysis.flow import Relation
from catalog.projection.questions.stored import StoredGraph
from catalog.registry.questions import StoredVersion
from tests.questions.support import profile, recurrent_net, residual_net, stored

BREADTH_FIRST = "VarLengthExpand(Pruning,BFS,All)"
# Each of these lists paths, or reads nodes or relationships without naming a graph.
SLOW = ("Scan", "ShortestPath", "Repeat", "Trail", "VarLengthExpand(All", "VarLengthExpand(Into")


def walks(graph, first, middle, last):
    for grad in (False, True):
        for question in get_args(Relation):
            yield graph.related(question, middle, None, grad=grad)
            yield graph.related(question, last, 1, grad=grad)
        yield graph.path(*((last, first) if grad else (first, last)), grad=grad)
        yield graph.edges(1, None, grad=grad)
        yield graph.edges(None, ["Linear", "LayerNorm"], grad=grad)


def every_question(graph):
    yield from walks(graph, "stem", "block2.norm", "head")
    yield graph.edges(None, None, grad=False)
    yield graph.edges(None, None, grad=True)
    yield graph.tree("block1", None)
    yield graph.ops("block1", reverse=False)
    yield graph.ops("", reverse=True)
    yield graph.op(3)
    yield graph.costliest("flops")
    yield graph.findings()


def asking(store, graph):
    stored(store, graph)
    return StoredGraph(store.db, graph.id)


def profiles(store, answers):
    return [profile(store, answer["cypher"], answer["parameters"]) for answer in answers]


def test_no_question_scans_or_lists_paths(store):
    graph = asking(store, residual_net(4))
    for answer in every_question(graph):
        operators, _ = profile(store, answer["cypher"], answer["parameters"])
        assert not [name for name in operators if any(slow in name for slow in SLOW)], operators
        assert any("IndexSeek" in name for name in operators)
        # So no walk hides inside an expression, where a plan does not show it.
        walked = answer["cypher"].count("*]") + answer["cypher"].count("*0..]")
        assert operators.count(BREADTH_FIRST) == walked, answer["cypher"]


class Overheard:
    """Passes reads on to Neo4j, and keeps them."""

    def __init__(self, db):
        self.db, self.reads = db, []

    def read(self, query, /, **parameters):
        self.reads.append((query, parameters))
        return self.db.read(query, **parameters)


@pytest.mark.parametrize("version", ["latest", "1"])
@pytest.mark.parametrize("question", get_args(Relation))
def test_a_version_is_found_and_walked_in_one_query(store, question, version):
    graph, db = residual_net(4), Overheard(store.db)
    answer = StoredVersion(db, stored(store, graph), version).related(
        question, "block2.norm", None, grad=False
    )
    assert answer == StoredGraph(store.db, graph.id).related(
        question, "block2.norm", None, grad=False
    )
    (sent,) = db.reads
    operators, _ = profile(store, *sent)
    assert not [name for name in operators if any(slow in name for slow in SLOW)], operators
    assert operators.count(BREADTH_FIRST) == answer["cypher"].count("*]")


def test_other_graphs_add_no_work(store):
    answers = list(every_question(asking(store, residual_net(4))))
    before = [hits for _, hits in profiles(store, answers)]
    stored(store, residual_net(400))
    for (_, hits), earlier in zip(profiles(store, answers), before, strict=True):
        # New statistics may change a plan a little. A scan would meet 1,200 more ops or modules.
        assert hits <= earlier + 300


@pytest.mark.parametrize(
    ("net", "middle"), [(residual_net, "block20.norm"), (recurrent_net, "cell")]
)
def test_work_grows_in_step_with_the_graph(store, net, middle):
    small, large = (
        profiles(store, walks(asking(store, net(size)), "stem", middle, "head"))
        for size in (40, 160)
    )
    for (_, few), (_, many) in zip(small, large, strict=True):
        assert many <= 8 * few  # Four times the ops. The square of that would be sixteen.
    assert sum(hits for _, hits in large) <= 4.5 * sum(hits for _, hits in small)


@pytest.mark.parametrize("label", ["Module", "Op", "Tensor", "GradOp"])
def test_people_can_match_on_the_graph_alone(store, resnet, resnet_name, label):
    stored(store, residual_net(30))
    query = f"MATCH (n:{label} {{graph: $graph}}) RETURN n.index"
    operators, _ = profile(store, query, {"graph": resnet.id})
    assert "NodeIndexSeek" in operators
