"""Profiles through the client, the commands and a real stack."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn

import catalog
from catalog.errors import CatalogError, Conflict, Forbidden, InvalidInput, NotFound
from tests.stacks import wait_until

FACTORY = """
import torch
from torch import nn

def build(width=64):
    return nn.Sequential(nn.Linear(16, width), nn.ReLU(), nn.Linear(width, 2)), torch.rand(4, 16)
"""
# Only a profile runs this at another batch.
FRAGILE = """
import os, torch

class Fragile(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) if len(x) == 4 else os._exit(1)

def build():
    return Fragile(2, 2), torch.rand(4, 2)
"""


def profiled(width, device="cpu"):
    model = nn.Sequential(nn.Linear(16, width), nn.ReLU(), nn.Linear(width, 2))
    return catalog.profile(model.to(device), torch.rand(4, 16))


@pytest.fixture(scope="module")
def narrow():
    return profiled(64)


@pytest.fixture(scope="module")
def wide():
    return profiled(4096)


def test_a_saved_graph_has_its_profile_beside_it(cli):
    Path("net.py").write_text(FACTORY)
    cli("trace", "net.py:build", "--profile", "-o", "net.json")
    profile = catalog.Profile.from_json(Path("net.profile.json").read_text())
    assert Path("net.json").read_text() == profile.graph.to_json()

    for file in ("net.json", "net.profile.json"):
        answer = cli("memory", file, "--batch", 500, "--train", "--json").json
        assert answer["peak_bytes"] == profile.peak_bytes(batch=500)
        assert cli("costliest", file, "--by", "saved_bytes").rows[0][:4] == [
            "1",
            "ReLU",
            "1",
            "KiB",
        ]
    fitted = cli("memory", "net.json", "--optimizer", "sgd", "--fits", "1MiB").out
    assert f"largest batch is {profile.max_batch('1MiB', optimizer='sgd'):,}" in fitted
    assert "does not fit" in cli("memory", "net.json", "--fits", "1KB", status=1).out
    assert "no length" in cli("memory", "net.json", "--length", 9, status=2).err
    assert "It has: cpu" in cli("memory", "net.json", "--device", "cuda", status=2).err
    assert [row[:3] for row in cli("cuts", "net.json").rows] == [["1", "0", "1"], ["2", "1", "2"]]
    assert "SplitPoint.BEGINNING" in cli("cuts", "net.json", "--stages", 2, "--by", "time").out

    cli("trace", "net.py:build", "--arg", "width=8", "-o", "net.json")
    assert "no profile of its graph" in cli("memory", "net.json", status=2).err


def test_a_server_answers_as_the_profile_does(client, served, name, narrow, wide):
    client.publish(narrow.graph, name=name, profile=narrow)
    assert client.get_profile(name).to_json() == narrow.to_json()
    for ask in (
        lambda model: client.memory(model, 99, train=True, optimizer=None, fits="2MiB"),
        lambda model: client.memory(model, 99, train=True, optimizer="adamw_8bit", gpus=4),
        lambda model: client.stages(model, 2, "memory", batch=99),
        client.costs,
        client.cuts,
        lambda model: client.stages(model, 2, "memory"),
        lambda model: client.costliest(model, "seconds"),
    ):
        stored = {key: value for key, value in ask(name).items() if key != "parameters"}
        assert stored == json.loads(json.dumps(ask(narrow)))
    query = """MATCH (:Model {name: $name})-[:LATEST]->(:Version)-[:HAS_PROFILE]->(p:Profile)
        RETURN p.training_bytes"""
    assert str(narrow.peak_bytes()) in json.dumps(client.cypher(query, {"name": name})["rows"])

    # One for each kind of device.
    client.add_profile(name, profiled(64, "meta"))
    client.add_profile(name, narrow)
    assert [item["device"] for item in client.profiles(name)["items"]] == ["cpu", "meta"]
    assert client.memory(name, device="meta")["device"] == "meta"
    assert [row[0] for row in served("profiles", name, "--delete", "meta").rows] == ["cpu"]

    with pytest.raises(Conflict, match="another graph"):
        client.add_profile(name, wide)
    with pytest.raises(InvalidInput, match="another graph"):
        client.publish(narrow.graph, name=name, profile=wide)
    with pytest.raises(Conflict, match="--profile --if-changed"):
        client.profile(name)
    assert len(client.versions(name)["items"]) == 1

    client.delete(f"{name}:1")
    left = client.cypher("MATCH (p:Profile {model: $name}) RETURN p", {"name": name})
    assert left["rows"] == []


def test_what_the_server_refuses(client, stack, name, narrow):
    client.publish(narrow.graph, name=name)
    with pytest.raises(NotFound, match="catalog profile"):
        client.memory(name)
    route = f"/models/{name}/versions/1"
    forged = json.loads(narrow.to_json())
    forged["inference"]["timelines"][0][2][0] = 99
    for body in (json.dumps(forged), narrow.graph.to_json(), "[" * 5):
        assert stack.http.post(f"{route}/profiles", content=body).status_code == 422
    assert stack.http.get(f"{route}/memory?bacth=2").status_code == 422
    token = stack.http.post("/tokens", json={"name": name, "role": "reader"}).json()["token"]
    with catalog.Client(stack.url, token) as reader, pytest.raises(Forbidden):
        reader.add_profile(name, narrow)
    assert client.profiles(name)["items"] == []


def test_search_and_diff_go_by_profiles(client, served, name, narrow, wide):
    for suffix, profile in (("narrow", narrow), ("wide", wide)):
        client.publish(profile, name=f"{name}-{suffix}")
    client.publish(narrow.graph, name=f"{name}-bare")

    def fitting(*options):
        found = served("search", name, "--json", *options).json["items"]
        return [match["model"].removeprefix(f"{name}-") for match in found]

    limit = wide.peak_bytes(train=False)
    assert fitting("--fits", limit) == ["narrow", "wide"]
    assert fitting("--fits", limit - 1) == fitting("--fits", limit, "--train") == ["narrow"]

    larger = narrow.peak_bytes(batch=700, train=False)
    assert fitting("--fits", larger, "--batch", 700, "--length", 9) == ["narrow"]
    assert fitting("--fits", larger, "--batch", 701) == []
    (match,) = client.search(name, fits=larger, batch=700)["items"]
    assert (match["peak"]["batch"], match["peak"]["peak_bytes"]) == (700, larger)

    a, b = f"{name}-narrow", f"{name}-wide"
    body = client.diff(a, b)
    for local in (client.diff(narrow, b), client.diff(narrow, wide)):
        assert all(local[key] == body[key] for key in ("profiled_on", "memory", "backward_time"))
    assert body["training_memory"]["change"] == wide.peak_bytes() - narrow.peak_bytes()
    assert body["time"]["after"] == round(wide.seconds() * 1e6)
    assert "Over budget: memory" in served("diff", a, b, "--max", "memory=+5%", status=1).out
    served("diff", a, b, "--max", "memory=+1GiB,time=+60s")
    assert "--profile" in served("diff", a, f"{name}-bare", "--max", "time=0", status=2).err
    assert "memory" not in client.diff(a, f"{name}-bare")


def test_a_worker_profiles_a_submission_and_profiles_it_again(client, served, name, narrow):
    Path("net.py").write_text(FACTORY)
    served("submit", "net.py:build", "--name", name, "--profile")
    assert client.memory(name, 50, train=True)["peak_bytes"] == narrow.peak_bytes(50)
    assert client.costs(name)["modules"][1]["forward"]["median"] > 0

    before = client.version(name)
    job = client.profile(name, device="cuda", wait=False)["job"]
    assert client.profile(name, device="cuda", wait=False)["job"] == job
    assert client.cancel(job)["kind"] == "profile"
    assert [row[0] for row in served("profile", name, "--device", "meta").rows] == ["cpu", "meta"]
    assert client.version(name) == before


def test_a_profile_that_fails_costs_no_version(client, served, name):
    Path("net.py").write_text(FRAGILE)
    job = client.submit("net.py:build", name, profile=True)
    assert job["status"] == "ready" and "no profile" in job["notes"][-1]
    again = client.profile(name, wait=False)["job"]
    wait_until(lambda: client.job(again)["status"] == "failed")
    assert client.version(name)["status"] == "ready" and client.profiles(name)["items"] == []


def test_a_runner_that_is_killed_while_profiling_costs_no_version(client, served, name):
    Path("net.py").write_text(FRAGILE.replace("os._exit(1)", "os.kill(os.getpid(), 9)"))
    job = client.submit("net.py:build", name, profile=True)
    assert (job["status"], job["attempts"], client.profiles(name)["items"]) == ("ready", 1, [])
    assert "no profile" in job["notes"][-1]


def test_only_whoever_may_delete_a_profile_replaces_it(client, served, stack, name, narrow):
    """A model with no team takes versions and profiles from any submitter."""
    token = client.create_token(f"{name}-other", role="submitter", team="others")["token"]
    Path("net.py").write_text(FACTORY)
    client.submit("net.py:build", name, profile=True)
    before = client.profiles(name)["items"]
    with catalog.Client(stack.url, token) as other:
        with pytest.raises(Forbidden, match="can replace it"):
            other.add_profile(name, narrow)
        with pytest.raises(CatalogError, match="can replace it"):
            other.profile(name)
        assert client.profiles(name)["items"] == before
        client.delete_profile(name, "cpu")
        for _ in range(2):
            other.add_profile(name, narrow)
        other.delete_profile(name, "cpu")


def test_publishing_a_profiles_file_publishes_the_profile(client, served, name, narrow):
    Path("model.profile.json").write_text(narrow.to_json())
    served("publish", "model.profile.json", "--name", name)
    assert [item["device"] for item in client.profiles(name)["items"]] == ["cpu"]
