"""Each question reads one graph alone, and a walk meets each call a bounded number of times."""

from typing import get_args

import pytest

from catalog.graph.analysis.flow import Relation
from catalog.projection.stored import StoredGraph
from tests.questions.support import profile, residual_net, stored

# Each of these lists paths, or reads nodes or relationships without naming a graph.
SLOW = ("Scan", "ShortestPath", "Repeat", "Trail", "VarLengthExpand(All", "VarLengthExpand(Into")


class Overheard:
    """Passes reads on to Neo4j, and keeps them."""

    def __init__(self, db):
        self.db, self.reads = db, []

    def read(self, query, /, **parameters):
        self.reads.append((query, parameters))
        return self.db.read(query, **parameters)


def queries_of_every_question(store, blocks):
    graph, db = residual_net(blocks), Overheard(store.db)
    stored(store, graph)
    middle = f"block{blocks // 2}"
    questions = [("tree", {"module": "", "depth": None})]
    questions += [("ops", {"module": middle, "reverse": reverse}) for reverse in (False, True)]
    for grad in (False, True):
        questions += [("feeders", {"layer": middle, "by": "module", "grad": grad})]
        for relation in get_args(Relation):
            for name in (f"{middle}.norm", f"{middle}.norm#0"):
                questions += [(relation, {"layer": name, "by": "module", "grad": grad})]
    for question, arguments in questions:
        answer = StoredGraph(db, graph.id).ask(question, arguments, 0, 1000)
        assert (answer["cypher"], answer["parameters"]) in db.reads
    return db.reads


def hits(store, queries):
    return [profile(store, *query)[1] for query in queries]


def test_no_question_scans_or_lists_paths(store):
    for query, parameters in dict(queries_of_every_question(store, 4)).items():
        operators, _ = profile(store, query, parameters)
        assert not [name for name in operators if any(slow in name for slow in SLOW)], query
        assert any("IndexSeek" in name for name in operators)


def test_work_grows_in_step_with_the_graph_and_other_graphs_add_none(store):
    queries = queries_of_every_question(store, 40)
    small = hits(store, queries)
    large = hits(store, queries_of_every_question(store, 160))
    for few, again, many in zip(small, hits(store, queries), large, strict=True):
        # New statistics may change a plan a little. A scan would meet 480 more ops or modules.
        assert again <= few + 300
        assert many <= 8 * few  # Four times the ops. The square of that would be sixteen.


@pytest.mark.parametrize("label", ["Module", "Op", "Tensor", "GradOp"])
def test_people_can_match_on_the_graph_alone(store, resnet, resnet_name, label):
    stored(store, residual_net(30))
    query = f"MATCH (n:{label} {{graph: $graph}}) RETURN n.index"
    operators, _ = profile(store, query, {"graph": resnet.id})
    assert "NodeIndexSeek" in operators
