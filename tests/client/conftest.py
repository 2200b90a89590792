import json
import os
import sys
import uuid
from dataclasses import dataclass

import pytest

import catalog
from catalog.cli import run
from tests.client.toys import Leaky, Net, traced


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        """The words of each line under the heading."""
        return [line.split() for line in self.out.splitlines()[1:]]


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Run a command in this process, from an empty folder and with no catalog in reach."""
    for name in [name for name in os.environ if name.startswith("CATALOG_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CATALOG_HOME", str(tmp_path / "no-home"))
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        capfd.readouterr()
        ran = Ran(run([str(argument) for argument in arguments]), *capfd.readouterr())
        assert ran.status == status, ran.out + ran.err
        assert "fault in torch-catalog" not in ran.err
        return ran

    return call


@pytest.fixture
def served(stack, cli, monkeypatch):
    """The same, with the shared stack as the local one."""
    monkeypatch.setenv("CATALOG_HOME", str(stack.home))
    return cli


@pytest.fixture(scope="session")
def client(stack):
    with catalog.Client(stack.url, stack.token) as client:
        yield client


@pytest.fixture
def name():
    return f"m{uuid.uuid4().hex[:10]}"


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A folder with net.json, wider.json (another head) and leaky.json (findings, a blind spot)."""
    folder = tmp_path_factory.mktemp("saved")
    for stem, model in {"net": Net(), "wider": Net(classes=5), "leaky": Leaky()}.items():
        (folder / f"{stem}.json").write_text(traced(model).to_json())
    return folder


@pytest.fixture
def command():
    return [sys.executable, "-P", "-m", "catalog.cli"]
