"""A new figure is a row in a table, and reaches every interface from there."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import catalog
from tests.questions.support import residual_net
from tests.registry.support import running_api, unique

FIGURE_ROW = 'Figure("operands", "Operands", "count", lambda op, _: len(op.inputs)),'
SCRIPT = """
import catalog, catalog.cli, json, sys
graph, client, name = catalog.Graph.from_json(open("g.json").read()), catalog.Client(), sys.argv[1]
client.publish(graph, name)
bodies = [graph.costliest("operands", 1), client.costliest(name, "operands", 1), client.tree(name)]
print(json.dumps([body["items"] for body in bodies]))
catalog.cli.run(["op", name, "2"])
"""


def add_row(file, table, row):
    file.write_text(file.read_text().replace(f"{table} = (", f"{table} = ({row}", 1))


def test_a_figure_takes_one_row(services, tmp_path):
    graph = tmp_path / "code" / "catalog" / "graph"
    shutil.copytree(Path(catalog.__file__).parent, graph.parent)
    add_row(graph / "figures.py", "FIGURES", FIGURE_ROW)
    (tmp_path / "g.json").write_text(residual_net(2).to_json())
    name, code = unique(), {"PYTHONPATH": str(tmp_path / "code")}

    with running_api(tmp_path, **services.env, **code) as api:
        env = os.environ | code | {"CATALOG_URL": api.url, "CATALOG_TOKEN": api.token}
        command = [sys.executable, "-c", SCRIPT, name]
        bodies, *printed = subprocess.check_output(command, cwd=tmp_path, env=env).splitlines()

    in_memory, served, tree = json.loads(bodies)
    assert in_memory == served
    assert (served[0]["operands"], tree[0]["operands"]) == (1, 10)
    lines = [line.decode().split() for line in printed]
    assert ["Operands", "2"] in lines
