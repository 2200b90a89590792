"""`catalog diff` as a gate, and the GitHub Actions job of docs/diff.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from catalog.stack.cache import conda_prefix

PAGE = (Path(__file__).parents[2] / "docs/diff.md").read_text()
(WORKFLOW,) = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
MODEL = """
import torch

def build():
    return torch.nn.Sequential(torch.nn.Linear(4, %d)), (torch.ones(1, 4),), {}
"""


def test_a_budget_fails_only_when_it_is_exceeded(cli, saved):
    net, wider = saved / "net.json", saved / "wider.json"
    assert "Over budget: params=+1%" in cli("diff", net, wider, "--max", "params=+1%", status=1).out
    assert "Within budget" in cli("diff", net, wider, "--max", "params=+1M,flops=+900%").out
    cli("diff", net, wider, "--max", "params=+1M", "--exit-code", status=1)
    assert "params, trainable_params" in cli("diff", net, wider, "--max", "size=1", status=2).err


def test_ignoring(cli, saved):
    net, wider = saved / "net.json", saved / "wider.json"
    ignoring = cli("diff", net, wider, "--ignore", "h*", "--exit-code", "--max", "flops=0")
    assert ignoring.out.startswith("No change outside head.")
    assert "No module matches" in cli("diff", net, wider, "--ignore", "haed").err


@pytest.mark.server
def test_actionlint_accepts_the_workflow():
    actionlint = conda_prefix("actionlint", "actionlint", "actionlint") / "bin/actionlint"
    ran = subprocess.run([actionlint, "-"], input=WORKFLOW, text=True, capture_output=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_the_workflow_writes_its_comment_and_fails_past_the_budget(tmp_path):
    for folder, width in (("base", 10), ("head", 11)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "model.py").write_text(MODEL % width)
    steps = {s.get("name"): s.get("run") for s in yaml.safe_load(WORKFLOW)["jobs"]["diff"]["steps"]}
    summary = tmp_path / "summary.md"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "GITHUB_STEP_SUMMARY": str(summary)}

    def run(step):
        return subprocess.run(["bash", "-ec", steps[step]], cwd=tmp_path, env=env).returncode

    assert (run("Trace both versions"), run("Compare")) == (0, 1)
    comment = (tmp_path / "diff.md").read_text()
    assert "| Parameters | 50 | 55 | +5, +10.0% |" in comment and "```mermaid" in comment
    assert summary.read_text() == comment and "--body-file diff.md" in steps["Comment"]
    (tmp_path / "base.json").write_text((tmp_path / "head.json").read_text())
    assert run("Compare") == 0
