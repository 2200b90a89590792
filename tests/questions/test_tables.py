"""A new question or figure is a row in a table, and reaches every interface from there."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import catalog
from tests.questions.support import residual_net
from tests.registry.support import ok, running_api, unique

QUESTION = """
from typing_extensions import TypedDict

from catalog.graph.analysis import items
from catalog.graph.answers import Listing


class Use(TypedDict):
    name: str
    count: int


class UsesAnswer(Listing):
    items: list[Use]


def uses(index, least=1) -> UsesAnswer:
    names = [op.name for op in index.document.ops]
    found = [{"name": n, "count": names.count(n)} for n in sorted(set(names))]
    return {"items": [u for u in found if u["count"] >= least], **items.listing(index.document)}
"""
QUESTION_ROW = """QuestionSpec("uses", "catalog.graph.analysis.uses:uses", "Count each op.",
    (Parameter("least", int, "Only ops that ran this often.", 1),)),"""
FIGURE_ROW = 'Figure("operands", "Operands", "count", lambda op, _: len(op.inputs)),'
SCRIPT = """
import catalog, catalog.cli, json, sys
graph, client, name = catalog.Graph.from_json(open("g.json").read()), catalog.Client(), sys.argv[1]
client.publish(graph, name)
bodies = [graph.uses(3), client.uses("g.json", least=3), client.uses(name, 3)]
bodies += [graph.costliest("operands", 1), client.costliest(name, "operands", 1)]
print(json.dumps([body["items"] for body in bodies]))
catalog.cli.run(["uses", name, "--least", "3"])
catalog.cli.run(["op", name, "2"])
"""


def add_row(file, table, row):
    file.write_text(file.read_text().replace(f"{table} = (", f"{table} = ({row}", 1))


def test_a_question_takes_two_files_and_a_figure_one(services, tmp_path):
    graph = tmp_path / "code" / "catalog" / "graph"
    shutil.copytree(Path(catalog.__file__).parent, graph.parent)
    (graph / "analysis" / "uses.py").write_text(QUESTION)
    add_row(graph / "analysis" / "questions.py", "_ROWS", QUESTION_ROW)
    add_row(graph / "figures.py", "FIGURES", FIGURE_ROW)
    (tmp_path / "g.json").write_text(residual_net(2).to_json())
    name, code = unique(), {"PYTHONPATH": str(tmp_path / "code")}

    with running_api(tmp_path, **services.env, **code) as api:
        env = os.environ | code | {"CATALOG_URL": api.url, "CATALOG_TOKEN": api.token}
        command = [sys.executable, "-c", SCRIPT, name]
        bodies, *printed = subprocess.check_output(command, cwd=tmp_path, env=env).splitlines()
        over_http = ok(api.http.get(f"/models/{name}/versions/1/uses?least=3"))["items"]

    *uses, in_memory, in_cypher = json.loads(bodies)
    assert [over_http, *uses] == 4 * [[{"name": "linear", "count": 4}]]
    assert in_memory == in_cypher
    assert in_cypher[0]["operands"] == 1
    lines = [line.decode().split() for line in printed]
    assert ["linear", "4"] in lines
    assert ["Operands", "2"] in lines
