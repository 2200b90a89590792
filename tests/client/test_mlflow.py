"""`mlflow:` and `catalog import mlflow`, against a real MLflow server."""

import inspect
import json
import os
import platform
import socket
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx
import numpy as np
import pytest
from torch import nn

from catalog.client.mlflow_import import RegisteredVersion, catalog_name, read_registry
from catalog.graph.graph import Graph
from catalog.names import check_model_name
from catalog.sources import mlflow_store
from tests.stack.s3 import s3_bucket
from tests.stacks import wait_until

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import mlflow
import mlflow.pytorch

EXAMPLE = np.ones((2, 4), dtype=np.float32)
pytestmark = pytest.mark.filterwarnings("ignore")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mlflow"), free_port()
    url = f"http://127.0.0.1:{port}"
    # What `mlflow server` runs, in one process.
    variables = {
        "_MLFLOW_SERVER_FILE_STORE": f"sqlite:///{folder}/mlflow.db",
        "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": str(folder / "artifacts"),
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
    }
    command = [sys.executable, "-m", "uvicorn", "mlflow.server.fastapi_app:app", "--no-access-log"]

    def answers():
        assert process.poll() is None
        try:
            return httpx.get(f"{url}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen([*command, f"--port={port}"], env=os.environ | variables) as process:
        try:
            wait_until(answers, what="MLflow")
            yield url
        finally:
            process.terminate()


@pytest.fixture
def registry(server):
    mlflow.set_tracking_uri(server)
    client = mlflow.MlflowClient()
    yield client
    for model in client.search_registered_models():
        client.delete_registered_model(model.name)
    mlflow.set_tracking_uri(None)
    mlflow.set_registry_uri(None)


def toy(width=3):
    return nn.Sequential(nn.Linear(4, width), nn.ReLU(), nn.Linear(width, 2))


def saved_as(form):
    """The oldest supported MLflow only pickles."""
    has_forms = "serialization_format" in inspect.signature(mlflow.pytorch.save_model).parameters
    return {"serialization_format": form} if has_forms else {}


def log(name, model, form="pickle", **options):
    options = {"input_example": EXAMPLE, "pip_requirements": []} | saved_as(form) | options
    with mlflow.start_run():
        return mlflow.pytorch.log_model(model, name="model", registered_model_name=name, **options)


def statuses(body):
    return {(item["mlflow_name"], item["mlflow_version"]): item["status"] for item in body["items"]}


@pytest.mark.slow
def test_a_registry_is_imported_and_then_followed(served, client, server, registry, monkeypatch):
    monkeypatch.setenv("CATALOG_MLFLOW_PAGE_SIZE", "2")
    unique = uuid.uuid4().hex[:8]
    fraud, twin, blind, table = (f"{n} {unique}" for n in ("Fraud Net", "FRAUD NET", "Blind", "Sk"))
    ours = f"fraud-net-{unique}"
    first = log(fraud, toy(3))
    log(fraud, toy(5), "pt2")
    registry.update_registered_model(fraud, "Flags **fraud**.")
    registry.set_registered_model_tag(fraud, "owner", "risk")
    registry.update_model_version(fraud, "1", "The first.")
    registry.set_model_version_tag(fraud, "2", "review", "pending")
    registry.set_registered_model_alias(fraud, "champion", "1")
    mlflow.register_model(first.model_uri, twin)
    log(blind, toy(), input_example=None)
    with mlflow.start_run():
        mlflow.pyfunc.log_model(
            name="m", python_model=lambda x: x, registered_model_name=table, pip_requirements=[]
        )

    ran = served("import", "mlflow", server, "--json", status=2)
    assert statuses(ran.json) == {
        (fraud, 1): "added",
        (fraud, 2): "added",
        (twin, None): "failed",
        (blind, 1): "failed",
        (table, 1): "skipped",
    }
    errors = {item["mlflow_name"]: item["error"] for item in ran.json["items"]}
    assert "--rename" in errors[twin] and "no input example" in errors[blind]
    model, (second, oldest) = client.model(ours), client.versions(ours)["items"]
    assert (model["description"], model["aliases"]) == ("Flags **fraud**.", {"champion": 1})
    assert "owner=risk" in model["tags"]
    assert (oldest["description"], oldest["params"]) == ("The first.", 23)
    assert (second["tags"], second["params"]) == (["review=pending"], 37)
    assert second["weights_uri"] == f"models:/{fraud}/2"
    assert [item["path"] for item in client.feeders(f"{ours}:2", "2")["items"]] == ["1"]

    mlflow.register_model(first.model_uri, fraud)
    registry.set_registered_model_alias(fraud, "champion", "3")
    registry.set_model_version_tag(fraud, "2", "review", "approved")
    client.update(ours, description="Edited here.")
    client.update(f"blind-{unique}:1", archived=True)
    ran = served("import", "mlflow", "--rename", f"{twin}=twin-{unique}")
    assert "4 models: 2 versions added, 2 here already, 2 skipped, 0 failed." in ran.out
    model = client.model(ours)
    assert (model["versions"], model["aliases"]) == (3, {"champion": 3})
    assert model["description"] == "Edited here."
    assert client.version(f"{ours}:2")["tags"] == ["review=approved"]

    served("submit", f"mlflow:{fraud}@champion", "--name", f"one-{unique}")
    version = client.version(f"one-{unique}")
    assert (version["source"], version["weights_uri"]) == (
        f"mlflow:{fraud}/3",
        f"models:/{fraud}/3",
    )
    assert "--trust" in served("trace", f"mlflow:{fraud}/1", "-o", "-", status=2).err
    assert "does not have" in served("submit", f"mlflow:{fraud}/9", status=2).err


def test_a_folder_gives_inputs_from_its_signature(cli):
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(5, 4)

        def forward(self, dense, ids):
            return self.embed(ids).sum(1) + dense

    specs = [("ids", "int64", (-1, -1)), ("dense", "float32", (-1, 4))]
    schema = mlflow.types.Schema([mlflow.types.TensorSpec(np.dtype(d), s, n) for n, d, s in specs])
    options = {"signature": mlflow.models.ModelSignature(schema), "pip_requirements": []}
    mlflow.pytorch.save_model(Pair(), "pair", **saved_as("pickle"), **options)
    graph = Graph.from_json(cli("trace", "mlflow:./pair", "--trust", "-o", "-").out)
    inputs = {t.label: (t.shape, t.dtype) for t in graph.tensors if t.role == "input"}
    assert inputs == {"ids": ([1, 16], "int64"), "dense": ([1, 4], "float32")}
    assert (graph.modules[0].type, graph.document.mode) == ("Pair", "eval")


def test_a_name_that_is_registered_again_gets_a_new_version(client, server, registry):
    name = f"again-{uuid.uuid4().hex[:8]}"
    for width, expected in [(3, (1, 23)), (5, (2, 37))]:
        log(name, toy(width))
        registry.set_registered_model_alias(name, "champion", "1")
        assert statuses(client.import_mlflow(server)) == {(name, 1): "added"}
        assert statuses(client.import_mlflow(server)) == {(name, 1): "unchanged"}
        version = client.version(f"{name}@champion")
        assert (version["number"], version["params"]) == expected
        assert version["revision"] == str(registry.get_model_version(name, 1).creation_timestamp)
        registry.delete_registered_model(name)


def test_a_version_without_a_revision_is_known_by_its_age():
    stored = {"weights_uri": "models:/a/1", "revision": None, "created_at": "1970-01-01T00:00:02Z"}
    older, newer = (RegisteredVersion(1, "models:/a/1", "", [], at) for at in (1000, 3000))
    assert older.is_stored_as(stored) and not newer.is_stored_as(stored)


def test_a_logged_model_that_was_never_registered(cli, registry):
    uri = log(None, toy()).model_uri
    assert uri.startswith("models:/m-")
    graph = Graph.from_json(cli("trace", f"mlflow:{uri}", "--trust", "-o", "-").out)
    assert graph.modules[0].params == 23


@pytest.mark.slow
def test_artifacts_in_s3(cli, registry, tmp_path, monkeypatch):
    with s3_bucket(tmp_path / "s3", "models") as (variables, files):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        experiment = registry.create_experiment("in-s3", "s3://models/runs")
        with mlflow.start_run(experiment_id=experiment):
            options = {"input_example": EXAMPLE, "pip_requirements": [], **saved_as("pickle")}
            mlflow.pytorch.log_model(toy(), name="m", registered_model_name="it's?", **options)
        assert files.glob("models/**/MLmodel")
        graph = Graph.from_json(cli("trace", "mlflow:it's?", "--trust", "-o", "-").out)
    assert graph.modules[0].params == 23


class UnityCatalog(BaseHTTPRequestHandler):
    """Databricks' registry, as far as MLflow's own client asks it. It has no server to run."""

    def do_GET(self):
        asked = urlsplit(self.path)
        query, route = dict(parse_qsl(asked.query)), asked.path.partition("unity-catalog/")[2]
        model = {"name": "main.ml.ranker", "creation_timestamp": 1}
        version = model | {"version": "2", "status": "READY"}
        tags = {"tags": [{"key": "review", "value": "done"}]}
        aliases = {"aliases": [{"alias": "champion", "version": "2"}]}
        answer = {
            "registered-models/search": {"registered_models": [model, {"name": "a.b.private"}]},
            "registered-models/get": {"registered_model": model | tags | aliases},
            "model-versions/search": {"model_versions": [version]},
            "model-versions/get": {"model_version": version | tags},
        }.get(route)
        if route == "model-versions/search" and query.get("filter") != "name='main.ml.ranker'":
            answer = None
        self.send_response(200 if answer else 403)
        self.end_headers()
        self.wfile.write(json.dumps(answer or {"error_code": "PERMISSION_DENIED"}).encode())


def test_unity_catalog(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), UnityCatalog) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("DATABRICKS_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DATABRICKS_TOKEN", "test")
        monkeypatch.setenv("MLFLOW_ENABLE_DB_SDK", "false")
        monkeypatch.setenv("MLFLOW_ENABLE_UC_NATIVE_MODEL_REGISTRY", "false")
        try:
            with mlflow_store.using_registry("databricks-uc"):
                private, ranker = read_registry()
                newest = mlflow_store.pin("main.ml.ranker")
        finally:
            server.shutdown()
    assert (ranker.aliases, ranker.tags) == ({"champion": 2}, ["review=done"])
    assert [(version.number, version.tags) for version in ranker.versions] == [(2, ["review=done"])]
    assert newest == ("main.ml.ranker/2", "models:/main.ml.ranker/2")
    assert "PERMISSION_DENIED" in str(private.error)


def test_bytecode_from_another_python_is_refused(cli):
    class Own(nn.Linear):
        def forward(self, x):
            return super().forward(x)

    for name, model in (("own", Own(4, 2)), ("plain", toy())):
        options = {"input_example": EXAMPLE, "pip_requirements": [], **saved_as("pickle")}
        mlflow.pytorch.save_model(model, name, **options)
        file = Path(name, "MLmodel")
        file.write_text(file.read_text().replace(platform.python_version(), "3.9.18"))
    refusal = cli("trace", "mlflow:./own", "--trust", "-o", "-", status=2).err
    assert "Python 3.9.18" in refusal and platform.python_version() in refusal
    assert Graph.from_json(cli("trace", "mlflow:./plain", "--trust", "-o", "-").out).edges()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("Détection (v2)", "detection-v2"), ("_a.JSON", "a-json"), ("main.ml.x", "main.ml.x")],
)
def test_names_are_mapped(theirs, ours):
    assert catalog_name(theirs) == ours
    assert check_model_name(catalog_name("模型")) != catalog_name("排序")
