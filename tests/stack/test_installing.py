"""From a clone, a wheel or a git URL to a first answer. torch is borrowed, not installed again."""

import json
import os
import shutil
import stat
import subprocess
import sys
import sysconfig
from pathlib import Path
from zipfile import ZipFile

import httpx
import psutil
import pytest

from catalog.stack.ports import free_port
from catalog.stack.state import read_state
from tests.stack.containers import ROOT
from tests.stacks import plain_environ

pytestmark = pytest.mark.slow

STATIC = "api/catalog_api/static"
VIEWER = "catalog/graph/render/exports/viewer"
MODEL = """
import torch

def make():
    return torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.ReLU()), (torch.ones(1, 2),), {}
"""


def run(*command, cwd=None, env=None):
    done = subprocess.run(
        command, cwd=cwd, env=env or plain_environ(), capture_output=True, text=True, timeout=1200
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def clone(tmp_path):
    """The files that a clone of this working tree would have."""
    folder = tmp_path / "a clone"
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.fixture
def built_clone(clone):
    """The same with this checkout's dashboard, which the build keeps if it is current."""
    for folder in (STATIC, VIEWER):
        if (ROOT / folder).exists():
            shutil.copytree(ROOT / folder, clone / folder)
    return clone


@pytest.fixture
def old_node(tmp_path):
    """An environment whose Node is too old for the dashboard."""
    (tmp_path / "old").mkdir()
    (tmp_path / "old/node").write_text("#!/bin/sh\necho v16.20.0\n")
    (tmp_path / "old/node").chmod(0o755)
    return {**plain_environ(), "PATH": f"{tmp_path / 'old'}:{os.environ['PATH']}"}


def borrowing_venv(folder):
    """Make a venv that sees our packages. A .pth does not follow ours, so not this checkout."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "~borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder


def paths(stack, *question):
    return [item["path"] for item in json.loads(stack.run(*question, "--json").stdout)["items"]]


def test_the_quick_start_leaves_a_private_catalog_whose_answers_last(built_clone, new_stack):
    venv = borrowing_venv(built_clone / ".venv")
    stack = new_stack("my home", command=[venv / "bin/catalog"])
    no_torch = {**stack.environ, "UV_OVERRIDE": "deploy/without-torch.txt"}
    said = run(sys.executable, "quickstart.py", cwd=built_clone, env=no_torch).stdout
    assert "layer2.1.conv1" in said.partition("$ catalog feeders resnet18 layer2.1.bn1")[2]

    report = stack.status()
    assert report["url"] == stack.url
    assert set(report["services"]) == {"neo4j", "redis", "api", "worker"}
    assert all(service["pid"] and service["healthy"] for service in report["services"].values())
    (worker,) = stack.http.get("/workers").json()["items"]
    assert report["services"]["worker"]["isolation"] == worker["isolation"]
    assert_has_dashboard(stack)
    assert_private(stack, report["supervisor"])

    def assert_answers():
        edges = "MATCH (:Module {graph: $graph})-[edge:FEEDS]->() RETURN count(edge)"
        counted = stack.http.post("/cypher", json={"query": edges, "model": "resnet18"})
        assert counted.json()["rows"] == [[67]]
        assert paths(stack, "feeders", "resnet18", "layer2.1.bn1") == ["layer2.1.conv1"]
        upstream = paths(stack, "upstream", "resnet18", "layer1.0.conv2")
        assert "layer1.0.bn1" in upstream
        assert "layer1.0.bn2" not in upstream

    assert_answers()
    supervisor = psutil.Process(report["supervisor"])
    everyone = [supervisor, *supervisor.children(recursive=True)]
    stack.down()
    assert [p for p in everyone if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []

    dead_end = f"http://127.0.0.1:{free_port()}"
    offline = {**no_torch, "https_proxy": dead_end, "HTTPS_PROXY": dead_end}
    said = run(sys.executable, "quickstart.py", cwd=built_clone, env=offline).stdout
    assert "Installing" not in said
    assert "$ catalog submit" not in said
    assert stack.url == report["url"]
    assert_answers()


def assert_private(stack, supervisor):
    everyone = psutil.Process(supervisor).children(recursive=True)
    listening = [s for p in everyone for s in p.net_connections() if s.status == "LISTEN"]
    assert [s.laddr.ip.removeprefix("::ffff:") for s in listening] == ["127.0.0.1"] * 3
    connections = read_state(stack.home)["connections"]
    redis_password = httpx.URL(connections["CATALOG_REDIS_URL"]).password
    for secret in (stack.token, connections["CATALOG_NEO4J_PASSWORD"], redis_password):
        assert len(secret) == 64
        assert not [p for p in everyone if secret in " ".join(p.cmdline())]
        for path in (path for path in stack.home.iterdir() if path.is_file()):
            assert secret not in path.read_text() or stat.S_IMODE(path.stat().st_mode) == 0o600
        assert not [log for log in stack.home.glob("logs/*") if secret in log.read_text()]


def assert_has_dashboard(stack):
    page = httpx.get(stack.url).text
    script = page.partition('src="/assets/')[2].partition('"')[0]
    assert "javascript" in httpx.get(f"{stack.url}/assets/{script}").headers["content-type"]


def assert_serves_from(requirement, tmp_path, new_stack, servers, env=None):
    venv = borrowing_venv(tmp_path / "venv")
    install = ["pip", "install", "--python", venv, "--no-deps", requirement]
    run(sys.executable, "-m", "uv", *install, env=env)
    project = tmp_path / "project"
    (project / "workers").mkdir(parents=True)
    for name in ("api.py", "workers/__init__.py", "catalog_api.py", "redis.py"):
        (project / name).write_text("raise SystemExit('a module of the user was imported')")
    (project / "model.py").write_text(MODEL)

    for package in ("catalog", "catalog_api", "catalog_workers"):
        found = run(venv / "bin/python", "-Pc", f"import {package}; print({package}.__file__)")
        assert Path(found.stdout).is_relative_to(venv)
    stack = new_stack(command=[venv / "bin/catalog"], **servers)
    stack.up(cwd=project)
    stack.run("submit", "model.py:make", "--name", "mine", cwd=project)
    assert paths(stack, "feeders", "mine", "1") == ["0"]
    assert_has_dashboard(stack)


def build_wheel(clone, env=None):
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    said = run(*command, cwd=clone, env=env)
    (wheel,) = clone.glob("dist/*.whl")
    return wheel, said.stdout + said.stderr


def test_a_wheel_works_beside_modules_named_like_ours(built_clone, tmp_path, new_stack, servers):
    wheel, _ = build_wheel(built_clone)
    shutil.move(wheel, tmp_path)
    shutil.rmtree(built_clone)
    assert "catalog/stack/neo4j.conf" in ZipFile(tmp_path / wheel.name).namelist()
    assert_serves_from(tmp_path / wheel.name, tmp_path, new_stack, servers)


def test_a_git_install_builds_the_dashboard_with_its_own_node(
    clone, old_node, tmp_path, new_stack, servers
):
    repository = clone.rename(tmp_path / "repository")
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=no"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Everything"]):
        run("git", *step, cwd=repository)
    assert_serves_from(f"git+{repository.as_uri()}", tmp_path, new_stack, servers, old_node)


def test_the_library_builds_where_node_cannot_be_had(clone, old_node, tmp_path):
    channel = (tmp_path / "no-channel").as_uri()
    env = {**old_node, "CATALOG_CACHE_DIR": str(tmp_path), "CATALOG_CONDA_CHANNEL": channel}
    wheel, said = build_wheel(clone, env)
    assert "without the dashboard" in said
    names = ZipFile(wheel).namelist()
    assert "catalog_api/__main__.py" in names
    assert not [name for name in names if name.startswith("catalog_api/static/")]

    with pytest.raises(AssertionError, match="Could not install Node"):
        build_wheel(clone, {**env, "CATALOG_DASHBOARD": "require"})
