"""Raw Cypher and saved queries. LOAD CSV is aimed only at a file or a server made here."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import pytest
import torch

import catalog
from catalog.errors import Busy, InvalidQuery, TimedOut, TooLarge
from catalog.projection.cypher.console import Console
from catalog.projection.cypher.guide import GUIDE
from catalog.settings.queries import CypherSettings
from tests.questions.support import stored
from tests.registry.support import ok, refused, unique
from tests.stacks import wait_until
from tests.tracer.models import net

DOCS = Path(__file__).parents[2] / "docs" / "cypher.md"
RUNAWAY = "UNWIND range(1, 2000000000) AS a UNWIND range(1, 2000000000) AS b RETURN sum(b % 2)"
RUNNING = "SHOW TRANSACTIONS YIELD currentQuery WHERE currentQuery = $text RETURN 1 AS one"


@pytest.fixture(scope="module")
def reader(api):
    return api.person("reader")


@pytest.fixture
def run(reader):
    return lambda query, **fields: reader.post("/cypher", json={"query": query, **fields})


@pytest.fixture
def console(store, connection):
    return lambda **limits: closing(Console(store.db, connection, CypherSettings(**limits)))


def test_a_reader_asks_with_parameters_and_a_model(run, resnet_name):
    query = "MATCH (f:Module)-[:FEEDS]->(:Module {graph: $graph, path: $p}) RETURN f.path, 1 AS n"
    answer = ok(run(query, parameters={"p": "layer2.1.bn1"}, model=f"{resnet_name}:1"))
    assert answer == {
        "columns": ["f.path", "n"],
        "rows": [["layer2.1.conv1", 1]],
        "truncated": False,
    }
    assert "Name a model" in refused(run(query, parameters={"p": "fc"}), 400)
    assert "no model" in refused(run(query, model=unique()), 404)


def test_graphs_and_other_values_are_json(run, resnet_name):
    query = """MATCH p = (a:Module {graph: $graph, path: 'conv1'})-[r:FEEDS]->(b)
    RETURN a, r, b, p, {in: [a]}"""
    [[a, r, b, path, nested]] = ok(run(query, model=resnet_name))["rows"]
    assert (a["$kind"], a["labels"], b["properties"]["path"]) == ("node", ["Module"], "bn1")
    assert (r["$kind"], r["type"], r["start"], r["end"]) == (
        "relationship",
        "FEEDS",
        a["id"],
        b["id"],
    )
    assert path == {"$kind": "path", "nodes": [a, b], "relationships": [r]}
    assert nested == {"in": [a]}
    values = "RETURN 0.0 / 0, -1.0 / 0, date('2020-01-02'), duration('P1D'), point({x: 1, y: 2})"
    point = {"$kind": "point", "srid": 7203, "coordinates": [1, 2]}
    assert ok(run(values))["rows"] == [["NaN", "-Infinity", "2020-01-02", "P1D", point]]


@pytest.mark.parametrize(
    "query",
    [
        "CREATE (:Intruder)",
        "MERGE (:Intruder)",
        "MATCH (n:Intruder) DETACH DELETE n",
        "CALL { CREATE (:Intruder) } RETURN 1",
        "RETURN 1; CREATE (:Intruder)",
        "CREATE INDEX intruder FOR (n:Intruder) ON (n.x)",
        "CALL { RETURN 1 AS a } IN TRANSACTIONS RETURN a",
        "PROFILE RETURN 1",
        "SHOW SETTINGS",
        "SHOW USERS",
        "SHOW TRANSACTIONS",
        "USE system SHOW USERS",
        "TERMINATE TRANSACTIONS 'neo4j-transaction-0'",
        "CALL dbms.listConfig()",
        "CALL db.prepareForReplanning()",
        "RETURN [x IN [1] | COUNT { CALL db.prepareForReplanning() RETURN 1 }]",
        "RETURN CASE WHEN rand() < 2 THEN COUNT { CALL db.labels() YIELD label RETURN 1 } END",
        r"RETURN [x IN [1] | COUNT { \u0063A\u004Cl db.labels() YIELD label RETURN label }]",
        "RETURN [x IN [1] | COUNT { CALL/* { */db.labels() YIELD label RETURN label }]",
    ],
)
def test_only_reading_is_allowed(run, query):
    refused(run(query), 400)
    assert ok(run("MATCH (n:Intruder) RETURN count(n)"))["rows"] == [[0]]


@pytest.mark.parametrize(
    "query",
    [
        "LOAD CSV FROM $url AS line RETURN line",
        "RETURN EXISTS { LOAD CSV FROM $url AS line RETURN line }",
        "RETURN [x IN [1] | COLLECT { load/**/csv FROM $url AS line RETURN line }]",
    ],
)
def test_nothing_is_loaded(run, tmp_path, query):
    (tmp_path / "private.csv").write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for url in (
            (tmp_path / "private.csv").as_uri(),
            f"http://127.0.0.1:{server.getsockname()[1]}",
        ):
            assert "loads a file or a URL" in refused(run(query, parameters={"url": url}), 400)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    "query",
    [
        "RETURN 'CREATE (n) LOAD CSV CALL db.labels()' AS `DELETE` // SET CALL x()",
        "WITH {call: 1, load: 2} AS call RETURN call.call + call.load AS set",
        "CALL { RETURN 1 AS a } CALL (a) { RETURN 2 AS b } RETURN a, b;",
    ],
)
def test_words_alone_are_not_refused(run, query):
    assert len(ok(run(query))["rows"]) == 1


def test_nothing_readable_signs_anyone_in(api, run, reader):
    with api.client(reader.token) as browser:
        ok(browser.post("/session"))
        [cookie] = browser.cookies.jar
    query = """MATCH (n) WHERE n:!(Op|GradOp|Tensor|Module|Usage) UNWIND keys(n) AS key
    WITH DISTINCT n[key] AS value WHERE value IS :: STRING NOT NULL
      AND any(secret IN $secrets WHERE value CONTAINS secret) RETURN value"""
    assert (
        ok(run(query, parameters={"secrets": [api.token, reader.token, cookie.value]}))["rows"]
        == []
    )
    digests = "MATCH (t:Token {name: $name}) RETURN t.digest"
    [[digest]] = ok(run(digests, parameters={"name": reader.name}))["rows"]
    refused(api.client(digest).get("/models"), 401)
    refused(api.anonymous.post("/cypher", json={"query": "RETURN 1"}), 401)


def test_errors_are_the_users_own(run):
    detail = refused(run("MATCH (n)\nRETRN n"), 400)
    assert "(line 2, column 1 (offset: 10))" in detail and "EXPLAIN" not in detail
    assert "(line 1, column 8 (offset: 7))" in refused(run("RETURN nothing"), 400)
    assert "by zero" in refused(run("UNWIND [1, 0] AS x RETURN 1 / x"), 400)
    refused(run("RETURN $x", parameters={"x": 10**30}), 422)
    assert "CATALOG_CYPHER_QUERY_LENGTH" in refused(run("RETURN 1" + " " * 20_000), 413)


@pytest.mark.slow
def test_a_query_that_overflows_the_parser_is_no_outage(console):
    with console(cypher_seconds=600) as patient, pytest.raises(InvalidQuery, match="too deeply"):
        patient.run("RETURN " + "(" * 5000 + "1" + ")" * 5000, {})


def test_rows_and_bytes_are_capped(console):
    with console(cypher_rows=3, cypher_bytes=100) as limited:

        def result(query):
            answer = json.loads(limited.run(query, {}))
            return len(answer["rows"]), answer["truncated"]

        assert result("UNWIND range(1, 3) AS x RETURN x") == (3, False)
        assert result("UNWIND range(1, 2000000000) AS x RETURN x") == (3, True)
        assert result("UNWIND range(1, 3) AS x RETURN range(10, 29)") == (1, True)


def test_one_enormous_row_harms_only_its_query(console):
    with console(cypher_memory_bytes=150_000_000, cypher_seconds=600) as limited:
        with pytest.raises(TooLarge, match="CATALOG_CYPHER_MEMORY_BYTES"):
            # Small for Neo4j to send, and 200 MB as Python's integers.
            limited.run("RETURN range(1, $count)", {"count": 5_000_000})
        assert json.loads(limited.run("RETURN 1", {}))["rows"] == [[1]]


@pytest.mark.slow
def test_a_runaway_query_is_stopped_while_others_work(console, store, http, resnet_name):
    limits = {"cypher_seconds": 4, "cypher_concurrency": 1, "cypher_wait_seconds": 0}
    with console(**limits) as limited, ThreadPoolExecutor(1) as pool:
        runaway = pool.submit(limited.run, RUNAWAY, {})
        wait_until(lambda: runaway.done() or store.db.read(RUNNING, text=RUNAWAY))
        with pytest.raises(Busy, match="CATALOG_CYPHER_CONCURRENCY"):
            limited.run("RETURN 1", {})
        ok(http.get(f"/models/{resnet_name}/versions/1/feeders?of=fc"))
        with pytest.raises(TimedOut, match="CATALOG_CYPHER_SECONDS"):
            runaway.result()

        def answers():
            with suppress(Busy):
                return limited.run("RETURN 1", {})

        wait_until(answers)
        # The slot came back only once Neo4j had let go.
        assert not store.db.read(RUNNING, text=RUNAWAY)


@pytest.fixture(scope="module")
def odd_model(store):
    """A model with a tied weight and one that gets no gradient, stored twice."""
    model = net(lambda self, x: self.c(self.b(self.a(x).detach())), "a b c")
    model.c.weight = model.b.weight
    graph = catalog.trace(model, torch.ones(4))
    return stored(store, graph, stored(store, graph))


@pytest.mark.parametrize("example", GUIDE.examples, ids=lambda example: example.title)
def test_each_example_finds_something(run, resnet_name, odd_model, example):
    answers = (
        ok(run(example.query, parameters=example.parameters, model=model))
        for model in (resnet_name, odd_model)
    )
    assert any(answer["rows"] for answer in answers)


def test_the_documented_schema_is_the_stored_one(http, run, store, resnet, odd_model):
    stored(store, resnet, team="a", description="d", git_commit="c", weights_uri="w")
    stored(store, resnet, parent=odd_model)
    tokens = torch.ones(2, 3, dtype=torch.long)
    profile = catalog.profile(torch.nn.Embedding(4, 4), tokens, autocast=torch.bfloat16)
    route = f"/models/{stored(store, profile.graph)}/versions/1/profiles"
    ok(http.post(route, content=profile.to_json(), headers={"Content-Type": "application/json"}))
    guide, docs = ok(http.get("/cypher/schema")), DOCS.read_text()
    shown = set(re.findall("```cypher\n(.*?)\n```", docs, re.DOTALL))
    assert shown and shown <= {example["query"] for example in guide["examples"]}
    for label in guide["labels"]:
        for name in set(label["properties"]) - {"device"}:  # Only a tracer reports a device.
            query = f"MATCH (n:{label['label']}) WHERE n.{name} IS NOT NULL RETURN 1 LIMIT 1"
            assert store.db.read(query), (label["label"], name)
        assert f"| `{label['label']}` |" in docs
        assert all(f"`{name}`" in docs for name in label["properties"])
    for link in guide["relationships"]:
        pattern = f"(:{link['start']})-[:{link['type']}]->(:{link['end']})"
        assert store.db.read(f"MATCH {pattern} RETURN 1 LIMIT 1") and pattern in docs


def test_teams_save_run_and_pin_queries(api, reader, resnet_name):
    team = unique("team")
    author, colleague = api.person("submitter", team), api.person("submitter", team)
    outsider = api.person("submitter", unique("team"))
    name = f"Layers of {team}: how many?"
    route = f"/queries/{quote(name)}"
    body = {
        "query": "MATCH (m:Module {graph: $graph, type: $type}) RETURN count(m)",
        "parameters": {"type": "Conv2d"},
        "model": resnet_name,
        "display": "chart",
    }
    refused(reader.put(route, json=body), 403)
    assert (
        ok(author.put(route, json=body)).items() >= {**body, "team": team, "pinned": False}.items()
    )
    assert ok(reader.post(f"{route}/run"))["rows"] == [[20]]
    assert ok(reader.post(f"{route}/run", json={"parameters": {"type": "Linear"}}))["rows"] == [[1]]

    saved = ok(reader.get(route))
    for attempt in (
        outsider.put(route, json=body),
        outsider.patch(route, json={}),
        outsider.delete(route),
    ):
        assert team in refused(attempt, 403)
    assert ok(reader.get(route)) == saved

    assert ok(reader.get("/queries", params={"team": team, "pinned": True}))["items"] == []
    pinned = ok(colleague.patch(route, json={"pinned": True}))
    assert (pinned["display"], pinned["updated_by"]) == ("chart", colleague.name)
    listed = ok(reader.get("/queries", params={"team": team, "pinned": True}))["items"]
    assert pinned["can_manage"] and listed == [pinned | {"can_manage": False}]
    assert f"Nearest: {name}" in refused(reader.get(route[:-1]), 404)
    ok(colleague.delete(route))
    refused(reader.get(route), 404)


def test_a_pinned_query_runs_as_it_is_saved(http, resnet_name):
    route = f"/queries/{unique()}"
    unrelated = {"query": "RETURN '$graph' // $limit", "model": "deleted", "pinned": True}
    assert ok(http.put(route, json=unrelated))["model"] is None
    assert ok(http.post(f"{route}/run"))["rows"] == [["$graph"]]

    lacking = {"query": "RETURN $graph, $`a b`"}
    assert "$a b, a model" in refused(http.put(route, json={**lacking, "pinned": True}), 422)
    ok(http.put(route, json={**lacking, "model": resnet_name}))
    assert "with $a b first" in refused(http.patch(route, json={"pinned": True}), 422)
    assert not ok(http.get(route))["pinned"]
    http.delete(route).raise_for_status()
    assert "is empty" in refused(http.post("/cypher", json={"query": " // Nothing\n;"}), 400)


def test_only_queries_that_would_run_are_saved(http):
    route = f"/queries/{unique()}"
    assert "writes" in refused(http.put(route, json={"query": "CREATE ()"}), 400)
    assert "line 1" in refused(http.put(route, json={"query": "RETRN 1"}), 400)
    refused(http.get(route), 404)
    assert "cannot name" in refused(http.put("/queries/<b>", json={"query": "RETURN 1"}), 422)
