"""Records what the installed release offers and stores, in a folder named by its version.

Run it once for each release, with that release's Python: `python tests/stored/record.py`. The tests
hold every later commit to each such folder, so never record one again.
"""

import hashlib
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import neo4j
from surface import public_names, surface

import catalog
from catalog.backup.archive import to_json
from catalog.stack.state import connection_env, local_token, local_url

HERE = Path(__file__).absolute().parent
# Stands in for the secret of a reader's token, which opens only the tests' copies of this catalog.
READER = "a-recorded-reader"
MANIFEST = """\
version: 1
defaults:
  team: search
  tags: [nightly]
models:
  - source: ranker.py:build
    name: ranker
    description: Ranks `things` × 2
    weights_uri: s3://models/ranker/1
    if_changed: true
  - {source: "ranker.py:build", name: wide, arguments: {width: 5}, backward: false}
"""
# A job that no worker takes, so that the tests can run it after an upgrade.
KEYED = """\
import torch

def build(api_key, activation):
    assert api_key == "recorded-" + "api-key"
    return getattr(torch.nn, activation)(), (torch.ones(1, 2),), {}
"""
SIGNED = "https://ana:recorded-password@weights.invalid/ranker.pt?sig=recorded-signature"
QUESTIONS = [
    *("feeders?of=head", "consumers?of=stem&grad=true", "upstream?of=head&depth=1", "edges"),
    *("edges?types=Linear", "path?a=stem&b=head", "tree?depth=1", "ops", "ops/3", "costliest"),
]
PAGES = [
    *("/models", "/models/ranker/versions", "/models/ranker/aliases/production", "/queries"),
    *("/models/gone/history", "/search?type=Linear&setting=out_features=5"),
    *("/models/ranker/versions/1/profiles", "/models/ranker/versions/2/lineage"),
    *(f"/models/ranker/versions/production/{question}" for question in QUESTIONS),
]
# All but what belongs to the machine that it ran on.
KEPT = "NOT (n:Worker OR n:Lease OR n:Session OR (n:Token AND n.name = 'admin'))"


def main():
    folder = HERE / catalog.__version__
    folder.mkdir()
    write(folder / "surface.json", surface(public_names()))
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        home = Path(work, "home")
        os.environ.update(CATALOG_HOME=str(home), CATALOG_STACK_DEVICES="cpu")
        shutil.copy(HERE / "ranker.py", work)
        Path("models.yaml").write_text(MANIFEST)
        Path("keyed.py").write_text(KEYED)
        run("trace ranker.py:build -o graph.json")
        run("check graph.json --write-baseline baseline.json")
        run("up --detach")
        try:
            fill()
            write(folder / "database.json", dump(connection_env(home)))
            run("backup backup.zip")
            token = {"Authorization": f"Bearer {local_token(home)}"}
            with httpx.Client(base_url=f"{local_url(home)}/api/v1", headers=token) as http:
                write(folder / "answers.json", {page: answer(http, page) for page in PAGES})
            shutil.copytree(home / "files", folder / "files")
        finally:
            run("down")
        for name in ("models.yaml", "graph.json", "baseline.json", "backup.zip"):
            shutil.copyfile(name, folder / name)


def fill():
    run("publish models.yaml")
    run("submit ranker.py:build --name ranker --arg width=2 --parent ranker:1")
    run("publish graph.json --name signed --weights-uri " + SIGNED)
    run("delete signed:1 --yes")
    run(
        "submit keyed.py:build --name keyed --queue later --no-wait --arg activation=Tanh "
        f"--arg api_key=recorded-api-key --weights-uri {SIGNED}"
    )
    run("publish graph.json --name gone")
    run("delete gone --yes")
    run("alias set ranker:1 production")
    with catalog.Client() as client:
        client.save_query("layers", "MATCH (m:Module {graph: $graph}) RETURN count(m)")
        client.create_token("ci")
        client.add_profile("ranker:1", catalog.profile(*runpy.run_path("ranker.py")["build"]()))
        client.create_webhook("https://receiver.invalid/hook", events=["person-revoked"])


def dump(env):
    login = (env["CATALOG_NEO4J_USER"], env["CATALOG_NEO4J_PASSWORD"])
    with neo4j.GraphDatabase.driver(env["CATALOG_NEO4J_URL"], auth=login) as driver:

        def rows(query, **parameters):
            return driver.execute_query(query, parameters).records

        digest = hashlib.sha256(READER.encode()).hexdigest()
        rows("MATCH (t:Token {name: 'ci'}) SET t.digest = $digest", digest=digest)
        rows("MATCH (j:Job) SET j.worker = 'worker'")
        schema = rows("SHOW CONSTRAINTS YIELD createStatement") + rows(
            "SHOW RANGE INDEXES YIELD createStatement, owningConstraint "
            "WHERE owningConstraint IS NULL RETURN createStatement"
        )
        nodes = [row["n"] for row in rows(f"MATCH (n) WHERE {KEPT} RETURN n")]
        place = {node.element_id: number for number, node in enumerate(nodes)}
        links = [row["r"] for row in rows(f"MATCH (n)-[r]->() WHERE {KEPT} RETURN r")]
    return {
        "schema": [row[0] for row in schema],
        "nodes": [{"labels": sorted(n.labels), "properties": to_json(n)} for n in nodes],
        "relationships": [
            {
                "type": link.type,
                "start": place[link.start_node.element_id],
                "end": place[link.end_node.element_id],
                "properties": to_json(link),
            }
            for link in links
        ],
    }


def answer(http, page):
    body = http.get(page).raise_for_status().json()
    return {key: value for key, value in body.items() if key not in ("cypher", "parameters")}


def run(command):
    subprocess.run([sys.executable, "-P", "-m", "catalog.cli", *command.split()], check=True)


def write(path, entries):
    lines = (f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
