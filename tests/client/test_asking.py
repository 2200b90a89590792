"""Questions that a server answers."""

import csv
import io
import uuid
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def model(client, saved):
    """Version 1 is leaky.json, 2 is wider.json, and 3, the latest, is net.json."""
    name = f"m{uuid.uuid4().hex[:10]}"
    for stem in ("leaky", "wider", "net"):
        client.publish(saved / f"{stem}.json", name, team=name)
    client.set_alias(f"{name}:2", "production")
    return name


@pytest.mark.parametrize(
    "question",
    [
        "feeders head",
        "feeders stem",
        "feeders blocks.1 --depth 2",
        "consumers head --grad",
        "upstream blocks.1.fc",
        "downstream stem --depth 1",
        "path stem head",
        "path head stem --grad",
        "edges --type Linear,Block",
        "edges --depth 1 --grad",
        "tree",
        "tree --module blocks --depth 1",
        "ops --module blocks.1 --reverse",
        "op 1",
        "costliest --by params",
        "findings",
        "shape head",
        "coupled stem 0 1",
        "channel-groups",
    ],
)
def test_stored_and_saved_graphs_answer_alike(served, saved, model, question):
    verb, *rest = question.split()
    models = (f"{model}:1", saved / "leaky.json")
    stored, local = (served(verb, which, *rest) for which in models)
    assert stored == local
    assert "1 blind spot" in stored.err
    stored, local = (served(verb, which, *rest, "--json").json for which in models)
    no_query = {"cypher": None, "parameters": None}
    assert stored | no_query == local | no_query


def test_json_is_the_http_body_and_the_query_is_shown_on_request(served, stack, model):
    body = stack.http.get(f"/models/{model}/versions/latest/feeders?of=head").json()
    ran = served("feeders", model, "head", "--json")
    assert ran.json | {"parameters": None} == body | {"parameters": None}
    assert "MATCH" not in served("feeders", model, "head").out
    assert body["cypher"].strip() in served("feeders", model, "head", "--cypher").out


def test_exports_are_the_same_from_anywhere(served, client, saved, model):
    assert served("export", model).out == (saved / "net.json").read_text()
    for options in ({"depth": 1}, {"types": ["Linear", "Block"]}):
        assert client.export(model, "dot", **options) == client.export(
            saved / "net.json", "dot", **options
        )


def test_diff_takes_any_mix(served, saved, model):
    bodies = [
        served("diff", before, after, "--exit-code", "--json", status=1).json
        for before in (f"{model}@production", saved / "wider.json")
        for after in (model, saved / "net.json")
    ]
    assert all(body == bodies[0] for body in bodies)
    served("diff", model, saved / "net.json", "--exit-code")
    stored = f"{model}@production", model
    served("diff", *stored, "--max", "params=-99%", status=1)
    served("diff", *stored, "--max", "params=0", "--ignore", "head", "--exit-code")


def test_search_similar_and_totals(served, client, saved, model, name):
    found = served("search", model, "--type", "Linear", "--setting", "out_features=2")
    assert (found.rows[0][0], found.rows[0][-1]) == (f"{model}:3", "head")
    assert "blocks.0.fc -> blocks.0.act" in served("search", model, "--chain", "Linear -> ReLU").out
    assert len(served("search", "--team", model, "--op", "relu", "--all-versions").rows) == 3
    listed = served("search", model, "--type", "ReLU", "--places", 5).rows
    assert [row[1] for row in listed] == ["blocks.0.act", "blocks.1.act"]
    assert "1 more place not" in served("search", model, "--type", "ReLU", "--places", 1).err
    assert "No model matches" in served("search", model, "--min-params", "1.5k").err
    client.publish(saved / "net.json", name)
    assert served("similar", model, "-n", 1).rows[0][1] == "1.000"
    assert [model, "1", "3"] in [row[:3] for row in served("totals").rows]


def test_cypher_with_parameters(served, model):
    Path("q.cypher").write_text(
        "MATCH p = (m:Module {graph: $graph, path: $path})<-[:FEEDS]-()\r\nRETURN p, $n + 1 AS n",
        encoding="utf-8-sig",
    )
    ask = ("cypher", "@q.cypher", "--model", model, "-p", "path=blocks.0.act", "-p", "n=1")
    path = "(:Module {path: 'blocks.0.act'})<-[:FEEDS]-(:Module {path: 'blocks.0.fc'})"
    assert served(*ask).out.splitlines()[1] == f"{path}  2"
    assert served(*ask, "--json").json["rows"][0][1] == 2
    assert "(:Module)-[:FEEDS]->(:Module)" in served("schema").out


def test_csv_is_safe_for_spreadsheets(served):
    query = (
        "UNWIND ['=1+1', ' @x', '-a', -2, 'a,\"b\"\\nc', null, [1]] AS v RETURN v AS `+v`, 0 AS n"
    )
    rows = csv.reader(io.StringIO(served("cypher", query, "--format", "csv").out))
    expected = ["'+v", "'=1+1", "' @x", "'-a", "-2", 'a,"b"\nc', "", "[1]"]
    assert [row[0] for row in rows] == expected


def test_a_cut_result_says_so(served):
    assert "left rows out" in served("cypher", "UNWIND range(1, 200000) AS n RETURN n", "--csv").err


def test_saved_queries(served, model, name):
    query = "MATCH (m:Module {graph: $graph, path: $path}) RETURN m.params"
    served("query", "save", name, query, "--model", model, "-p", "path=head")
    assert served("query", "run", name).rows == [["10"]]
    assert served("query", "run", name, "--model", f"{model}:2").rows == [["25"]]
    assert served("query", "run", name, "-p", "path=stem").rows == [["16"]]
    served("query", "pin", name)
    assert any(row[0] == name and "yes" in row for row in served("query", "list").rows)
    assert query in served("query", "show", name).out
    served("query", "delete", name)
    served("query", "run", name, status=2)


def test_more_channels_than_a_url_holds(client, model):
    many, few = (client.coupled(model, "stem", [0] * count + [1]) for count in (1000, 1))
    assert many["items"] == few["items"]
    assert {"tensor": "stem.weight", "dim": 0, "indices": [0, 1]} in many["items"]
