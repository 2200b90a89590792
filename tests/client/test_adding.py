"""Every way into the catalog."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from catalog import errors
from tests.client import toys

FACTORY = """
import json, torch
from nets.toys import Net

def build():
    print("building")
    with open("data/size.json") as file:
        return Net(classes=json.load(file)), (torch.ones(1, 3),), {}
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    for inner in ("nets", "data"):
        (folder / inner).mkdir(parents=True)
    shutil.copy(toys.__file__, folder / "nets" / "toys.py")
    (folder / "data" / "size.json").write_text("7")
    (folder / "model.py").write_text(FACTORY)
    (folder / ".env").write_text("KEY=1")
    return folder


def head_size(client, model):
    return client.tree(model, "head")["items"][0]["settings"]["out_features"]


def test_a_zoo_source_with_arguments_and_details(served, client, name):
    Path("about.md").write_text("# Small", encoding="utf-16")
    ran = served(
        *("submit", "torchvision:squeezenet1_1", "--name", name, "--arg", "num_classes=3"),
        *("--input", "2,3,32,32", "--mode", "train", "--device", "cpu", "--tag", "a,b"),
        *("--team", "vision", "--git-commit", "abc", "--description", "@about.md"),
    )
    assert f"{name}:1 is ready" in ran.out
    assert "accepted as job" in ran.err
    version = client.version(name)
    assert (version["mode"], version["device"], version["tags"]) == ("train", "cpu", ["a", "b"])
    assert (version["git_commit"], version["description"]) == ("abc", "# Small")
    assert client.ops(name, reverse=True)["items"][0]["shapes"] == [[2, 3]]


def test_a_folder_with_imports_and_data(served, client, project, name):
    ran = served("submit", "project:model.py:build", "--name", name, "--json")
    assert "Left out (hidden or generated): .env" in ran.err
    assert ran.json["status"] == "ready"
    assert head_size(client, name) == 7
    assert served("jobs", "log", f"{name}:1").out.strip() == "building"


def test_a_zip(client, project, name):
    archive = shutil.make_archive(project.parent / "code", "zip", project)
    client.submit(f"{archive}:model:build", name)
    assert head_size(client, name) == 7


def test_a_lone_file_that_needs_its_data_is_told_how(served, project, name):
    ran = served("submit", "project/model.py:build", "--name", name, status=2)
    assert 'open("data/size.json")' in ran.err
    assert "submit project:model.py:build" in ran.err
    assert served("jobs", "--model", name).rows[0][1:3] == [f"{name}:1", "failed"]


def test_a_failure_points_to_the_log_only_if_there_is_one(served, name):
    Path("loud.py").write_text("def build():\n    print('so far')\n    raise ValueError\n")
    assert "catalog jobs log" in served("submit", "loud.py:build", "--name", name, status=2).err
    ran = served("submit", "torchvision:resnet81", "--name", name, status=2)
    assert "resnet18" in ran.err
    assert "catalog jobs log" not in ran.err


def test_a_failed_version_does_not_make_its_model_look_broken(served, client, name):
    client.submit("torch.nn:ReLU", name, inputs=(1, 3))
    with pytest.raises(errors.TraceError):
        client.submit("torchvision:resnet81", name)
    assert "ready, a newer one failed" in served("show", name).out
    assert [item["model"] for item in client.search(name, type=torch.nn.ReLU)["items"]] == [name]


def test_an_installed_factory(client, name):
    shown = []
    sizes = {"in_features": 3, "out_features": 2}
    client.submit("torch.nn:Linear", name, arguments=sizes, inputs=(1, 3), progress=shown.append)
    assert client.version(name)["params"] == 8
    assert shown[0].startswith(f"{name}:1: accepted")


def test_a_hugging_face_folder(client, tmp_path, name):
    (tmp_path / name).mkdir()
    config = {"model_type": "gpt2", "n_layer": 1, "n_embd": 8, "n_head": 2, "vocab_size": 16}
    (tmp_path / name / "config.json").write_text(json.dumps(config))
    assert client.submit(f"hf:{tmp_path / name}")["model"] == name
    assert "transformers" in client.version(name)["libraries"]


def test_a_job_that_waits_can_be_cancelled_and_retried(served, name):
    source = ("torchvision:resnet18", "--name", name, "--queue", "nobody")
    key = ("--idempotency-key", name)
    job = served("submit", *source, *key, "--no-wait", "--json").json["job"]
    ran = served("submit", *source, *key, "--timeout", 0, status=2)
    assert "nobody" in ran.err
    assert f"catalog jobs wait {job}" in ran.err
    assert "nobody" in served("jobs", "show", job).out
    assert "is cancelled" in served("jobs", "cancel", job).out
    assert "was cancelled" in served("jobs", "wait", job, status=2).err
    assert "is queued" in served("jobs", "retry", job).out
    served("jobs", "cancel", job)
    assert "cpu" in served("workers").rows[0]


def test_publish_if_changed(served, client, project, name):
    publish = ("publish", "project:model.py:build", "--name", name, "--if-changed")
    assert served(*publish, "--json").json["created"]
    assert "no version was made" in served(*publish).out
    assert f"{name}:2 is ready" in served(*publish, "--weights-uri", "s3://bucket/2").out
    assert client.version(name)["libraries"]["torch"] == torch.__version__


def test_publish_a_graph(client, name):
    graph = toys.traced(toys.Net())
    client.publish(graph, name=name, tags="one")
    assert client.graph(name).to_json() == graph.to_json()
    assert (client.version(name)["device"], client.model(name)["tags"]) == ("cpu", ["one"])
    with pytest.raises(errors.InvalidInput, match=r"catalog\.trace"):
        client.publish(toys.Net(), name)
    with pytest.raises(errors.InvalidInput, match="Nearest: tags"):
        client.publish(graph, name, tag="one")


def test_publishing_shows_blind_spots(served, saved, name):
    assert "1 blind spot" in served("publish", saved / "leaky.json", "--name", name).err
    assert "1 blind spot" in served("show", f"{name}:1").err


@pytest.mark.parametrize("verb", ["submit", "publish"])
def test_a_manifest_goes_on_past_failures(served, client, project, name, verb):
    (project / "crash.py").write_text("import os\nos._exit(3)")
    (project / "models.yaml").write_text(
        f"defaults: {{name: {name}, tags: [batch]}}\n"
        "models:\n"
        "  - source: crash.py:build\n"
        "  - source: missing.py:build\n"
        "  - {source: 'timm:x', colour: red}\n"
        "  - source: nets\\toys.py:Net\n"
        "    inputs: 1,3\n"
        "    arguments: {classes: 6}\n",
        encoding="utf-8-sig",
        newline="\r\n",
    )
    ran = served(verb, "project/models.yaml", "--git-commit", "abc", status=2)
    assert [row[-1] for row in ran.rows] == ["failed", "failed", "failed", "ready"]
    assert "4 models, of which 3 failed" in ran.err
    assert all(f"Line {line}: " in ran.err for line in (3, 4, 5))
    assert head_size(client, name) == 6
    assert (client.version(name)["git_commit"], client.version(name)["tags"]) == ("abc", ["batch"])


def test_a_manifest_of_saved_graphs_succeeds(served, saved, name):
    Path("all.yml").write_text(f"- {{source: '{saved}/leaky.json', name: {name}}}")
    assert served("publish", "all.yml").rows[0][-1] == "ready"
    ran = served("publish", "all.yml", "--if-changed", "--json")
    assert (ran.json["failed"], ran.json["items"][0]["status"]) == (0, "unchanged")
    assert f"1 blind spot in {name}:1" in ran.err


def test_one_default_tag_adds_to_an_entrys_own(client, saved, tmp_path, name):
    (tmp_path / "all.yml").write_text(f"- {{source: '{saved}/net.json', name: {name}, tags: own}}")
    assert client.publish_manifest(tmp_path / "all.yml", tags="nightly")["failed"] == 0
    assert client.version(name)["tags"] == ["nightly", "own"]
