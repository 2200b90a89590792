"""Saved models and weights on their way to a worker, and what the catalog keeps of them."""

import hashlib
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from torch import nn

from catalog.errors import Conflict, TraceError
from catalog.jobs.submission import needs_isolation
from catalog.sources.request import TraceRequest
from tests.sources.test_saved_models import NET
from tests.stacks import plain_environ

DROP = (
    "from catalog.registry.collector import drop_model_files\n"
    "from catalog.storage.store import Store\n"
    "drop_model_files(Store.open())"
)


def toy():
    return nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 2)).eval()


def test_files_are_submitted_alone_and_in_a_manifest(served, client, name):
    torch.export.save(torch.export.export(toy(), (torch.rand(1, 4),), strict=False), f"{name}.pt2")
    assert f"{name}:1 is ready: 3 layers" in served("submit", f"{name}.pt2").out

    Path("runs").mkdir()
    Path("nets.py").write_text(NET)
    save = "import torch, nets; m = nets.Net(); torch.save(m, 'runs/a.pt'); "
    subprocess.check_call([sys.executable, "-c", f"{save}torch.save(m.state_dict(), 'w.pt')"])
    Path("all.yaml").write_text(
        f"defaults: {{name: {name}, inputs: 1x4}}\n"
        "models:\n- runs/a.pt\n- .:runs/a.pt\n- {source: 'nets.py:Net', weights: w.pt}\n- w.pt\n"
    )
    items = served("submit", "all.yaml", "--json", status=2).json["items"]
    assert [item["status"] for item in items] == ["ready", "ready", "ready", "failed"]
    assert "holds weights and no model" in items[3]["error"]
    assert client.model(name)["versions"] == 4


@pytest.mark.parametrize(
    ("source", "save", "message"),
    [
        ("m.pt", lambda path: torch.save(toy().state_dict(), path), "holds weights and no model"),
        ("m.pt2", lambda path: torch.save(toy(), path), "Rename it"),
        ("m.py:build", lambda path: torch.save(toy(), path), "as `weights`"),
        ("m.pt", lambda path: path.write_text("x = 1"), "is not a model"),
    ],
)
def test_the_server_checks_a_files_kind(stack, tmp_path, name, source, save, message):
    save(path := tmp_path / "file")
    upload = stack.http.post("/uploads", content=path.read_bytes()).json()["upload"]
    refusal = stack.http.post(f"/models/{name}/versions", json={"source": source, "upload": upload})
    assert (refusal.status_code, message in refusal.json()["detail"]) == (422, True)


def test_a_truncated_upload_is_refused(stack, tmp_path):
    torch.save(toy(), path := tmp_path / "m.pt")
    refusal = stack.http.post("/uploads?model=true", content=path.read_bytes()[:-100])
    assert (refusal.status_code, "cut short" in refusal.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    ("trust", "is_open", "expected"),
    [(False, False, True), (True, False, False), (True, True, True)],
)
def test_only_trust_on_a_local_server_goes_without_isolation(trust, is_open, expected):
    assert needs_isolation(TraceRequest(source="m.pt", trust=trust), is_open) == expected


@pytest.mark.slow
def test_model_files_expire_and_are_in_no_backup(stack, client, tmp_path, name):
    paths = {kind: tmp_path / f"{kind}.pt" for kind in ("failed", "weights", "waiting")}
    torch.save(toy(), paths["failed"])
    torch.save(toy(), paths["waiting"])
    torch.save(toy().state_dict(), paths["weights"])
    digests = {kind: hashlib.sha256(path.read_bytes()).hexdigest() for kind, path in paths.items()}
    with pytest.raises(TraceError, match="inputs do not fit"):
        client.submit(paths["failed"], name, weights=paths["weights"])
    waiting = client.submit(paths["waiting"], name, queue=name, wait=False)["job"]

    def stored_after_drop(seconds):
        environ = plain_environ() | stack.env | {"CATALOG_MODEL_FILE_SECONDS": seconds}
        subprocess.check_call([sys.executable, "-c", DROP], env=environ)
        files = {path.name for path in Path(stack.env["CATALOG_FILES_URL"]).rglob("*")}
        return {kind for kind, digest in digests.items() if digest in files}

    assert stored_after_drop("3600") == {"failed", "weights", "waiting"}
    stack.run("backup", tmp_path / "backup.zip")
    with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
        assert not {f"files/{digest}" for digest in digests.values()} & set(backup.namelist())
    assert stored_after_drop("0.001") == {"waiting"}
    with pytest.raises(Conflict, match="Submit the model again"):
        client.retry(f"{name}:1")
    client.cancel(waiting)
