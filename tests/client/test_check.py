"""`catalog check` and `catalog compare` on sources, and the checks' way through a worker."""

from pathlib import Path

import pytest
import torch

import catalog

CODE = """\
import os
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self, dim=0, eps=1e-5, fragile=False):
        super().__init__()
        self.a, self.norm, self.b = nn.Linear(4, 4), nn.LayerNorm(4, eps), nn.Linear(4, 4)
        self.b.weight = self.a.weight
        self.dim, self.fragile = dim, fragile

    def forward(self, x):
        if self.fragile and len(x) > 1:
            os.kill(os.getpid(), 9)
        return self.b(self.norm(self.a(x)).softmax(self.dim))
"""
SOURCE = ("model.py:Model", "-i", "1x5x4")


@pytest.fixture(autouse=True)
def code(cli):
    Path("model.py").write_text(CODE)


def test_errors_fail_and_notes_do_not(cli):
    out = cli("check", *SOURCE, status=1).out
    assert "error: batch_leak in (root) at model.py:15" in out and "note: tied_weights" in out
    assert "padding: not tested. No input is a padding mask" in out
    assert "batch:   held" in cli("check", *SOURCE, "-a", "dim=2").out
    assert "batch:   not tested" in cli("check", *SOURCE, "--no-check").out
    cli("check", *SOURCE, "--write-baseline", "accepted.json")
    assert "beyond the 2 accepted" in cli("check", *SOURCE, "--baseline", "accepted.json").out


def test_causality_and_dimensions_can_be_named(cli):
    body = cli("check", *SOURCE, "-a", "dim=1", "--causal", "--json", status=1).json
    assert [finding["kind"] for finding in body["unaccepted"]] == ["future_leak"]
    body = cli("check", SOURCE[0], "-i", "2x5x4", "--batch-dims", "x=1", "--json").json
    assert body["invariants"]["batch"] is True
    assert "batch_dims" in cli("check", *SOURCE, "--batch-dims", "x=first", status=2).err


def test_a_saved_graph_holds_its_verdicts(cli):
    assert "It has 1 error" in cli("trace", *SOURCE, "-o", "graph.json").err
    assert "batch_leak" in cli("check", "graph.json", status=1).out
    assert "names no factory" in cli("check", "model.py", status=2).err
    assert "traced already" in cli("check", "graph.json", "--causal", status=2).err


def test_github_gets_the_path_in_the_checkout(cli):
    for folder in ("other", "src/a,b"):
        Path(folder).mkdir(parents=True)
        Path(folder, "model.py").write_text(CODE)
    ran = cli("check", "src/a,b/model.py:Model", "-i", "1x4", "--format", "github", status=1)
    (line,) = [line for line in ran.out.splitlines() if line.startswith("::")]
    assert line.startswith("::error file=src/a%2Cb/model.py,line=15,title=batch_leak::Sample 0")


def test_compare(cli):
    both = ("compare", "model.py:Model", "model.py:Model", "-i", "2x4")
    assert "agree in 4 calls" in cli(*both).out
    assert "part at norm (LayerNorm)" in cli(*both, "--b-arg", "eps=0.1", status=1).out
    for number in (1, 2):
        weights = {"a.weight": torch.eye(4), "a.bias": torch.zeros(4), "b.weight": torch.eye(4)}
        weights |= {name: torch.full((4,), float(number)) for name in ("norm.weight", "norm.bias")}
        torch.save(weights | {"b.bias": torch.zeros(4)}, f"{number}.pt")
    cli(*both, "--weights", "1.pt")
    ran = cli(*both, "--weights", "1.pt", "--weights", "2.pt", "--json", status=1)
    assert ran.json["difference"]["layer"] == "norm"
    assert "its weights differ" in ran.json["difference"]["message"]


def test_a_workers_verdicts_reach_search_cypher_and_the_overview(client, served, name):
    before = client.totals()["totals"]["findings"]
    served("submit", *SOURCE, "--name", name)
    assert client.findings(name)["invariants"]["batch"] is False
    assert client.totals()["totals"]["findings"] == before + 1  # The tied weights are a note.
    served("publish", *SOURCE, "--name", name, "-a", "dim=2")
    served("submit", *SOURCE, "--name", name, "--no-check")
    for option, version in (("--broken", 1), ("--holds", 2)):
        found = served("search", name, option, "batch", "--all-versions", "--json").json["items"]
        assert [match["version"] for match in found] == [version]
    query = "MATCH (g:Graph {id: $graph}) RETURN g.errors, g.broken_invariants, g.held_invariants"
    assert client.cypher(query, model=f"{name}:1")["rows"] == [[1, ["batch"], []]]
    mended = client.diff(f"{name}:1", f"{name}:2")["findings"]["mended"]
    assert [finding["kind"] for finding in mended] == ["batch_leak"]
    with pytest.raises(catalog.CatalogError, match="padding"):
        client.search(holds="speed")


@pytest.mark.slow
def test_a_runner_that_is_killed_while_checking_costs_no_version(client, served, name):
    job = client.submit("model.py:Model", name, inputs=["1x4"], arguments={"fragile": True})
    assert job["status"] == "ready" and "no check" in job["notes"][-1]
    assert client.findings(name)["invariants"]["batch"] is None
