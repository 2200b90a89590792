"""`catalog diff` as a gate, and the GitHub Actions job of docs/diff.md."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import venv
import zipfile
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import UnixStreamServer

import pytest
import yaml

from catalog.stack.cache import conda_prefix

PAGE = (Path(__file__).parents[2] / "docs/diff.md").read_text()
(WORKFLOW,) = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
STEPS = yaml.safe_load(WORKFLOW)["jobs"]["diff"]["steps"]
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


def run_step(name, folder, **variables):
    (step,) = (s for s in STEPS if s.get("name") == name)
    env = os.environ | step.get("env", {}) | variables
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    return subprocess.run(["bash", "-ec", step["run"]], cwd=folder, env=env).returncode


def test_the_workflow_compares_with_the_merges_parent_and_fails_past_the_budget(tmp_path):
    head = tmp_path / "head"
    head.mkdir()
    git = ["git", "-C", head, "-c", "user.name=ci", "-c", "user.email=ci@example.com"]
    clean = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    subprocess.run([*git, "init", "-q"], check=True, env=clean)
    for width in (2, 10, 11):
        (head / "model.py").write_text(MODEL % width)
        for command in (["add", "."], ["commit", "-qm", str(width)]):
            subprocess.run([*git, *command], check=True, env=clean)
    summary = tmp_path / "summary.md"
    assert run_step("Trace both versions", tmp_path) == 0
    assert run_step("Compare", tmp_path, GITHUB_STEP_SUMMARY=str(summary)) == 1
    comment = (tmp_path / "diff.md").read_text()
    assert "| Parameters | 50 | 55 | +5, +10.0% |" in comment and "```mermaid" in comment
    assert summary.read_text() == comment
    (tmp_path / "base.json").write_text((tmp_path / "head.json").read_text())
    assert run_step("Compare", tmp_path, GITHUB_STEP_SUMMARY=str(summary)) == 0


@pytest.mark.slow
def test_the_workflow_installs_a_wheel_by_its_relative_path(tmp_path):
    (tmp_path / "head").mkdir()
    (tmp_path / "head/requirements.txt").write_text("./own-1-py3-none-any.whl")
    with zipfile.ZipFile(tmp_path / "head/own-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("own-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: own\nVersion: 1")
        wheel.writestr("own-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("own-1.dist-info/RECORD", "")
    venv.create(tmp_path / "env", with_pip=True)
    (step,) = (s for s in STEPS if s.get("name") == "Install")
    script = f". env/bin/activate; {step['run']}; pip show own"
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_the_workflow_edits_its_own_comment_and_no_other(tmp_path):
    comments = [{"id": 0, "user": {"type": "Bot"}, "body": "Coverage is 91%."}]

    class GitHub(BaseHTTPRequestHandler):
        def answer(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
            if self.command == "POST":
                comments.append({"id": len(comments), "user": {"type": "Bot"}} | sent)
            elif self.command == "PATCH":
                comments[int(self.path.rpartition("/comments/")[2])] |= sent
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(comments).encode())

        do_GET = do_POST = do_PATCH = answer

    programs = conda_prefix("gh", "the GitHub CLI", "gh") / "bin"
    with tempfile.TemporaryDirectory() as short, UnixStreamServer(f"{short}/api", GitHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Path(short, "config.yml").write_text(f"http_unix_socket: {short}/api")
        variables = {"GH_CONFIG_DIR": short, "GH_TOKEN": "test", "DO_NOT_TRACK": "1", "NUMBER": "7"}
        variables |= {"GITHUB_REPOSITORY": "a/b", "GH_HOST": "github.localhost"}
        variables["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
        for text in ("first", "second"):
            (tmp_path / "diff.md").write_text(text)
            assert run_step("Comment", tmp_path, **variables) == 0
            comments.append({"id": len(comments), "user": {"type": "Bot"}, "body": "Deployed."})
        server.shutdown()
    bodies = [comment["body"].split()[-1] for comment in comments]
    assert bodies == ["91%.", "second", "Deployed.", "Deployed."]
