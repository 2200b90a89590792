"""The real services that tests share. Use model names of your own: the catalog is not empty."""

import os
import sys
from pathlib import Path

import pytest

from catalog.graph.format.validation import validate
from tests.stacks import Stack, private_stack

# The fixtures that start a server, and the test process that each belongs in. So there are two
# long runs of about one length, and each shared Neo4j starts only once.
_RUNS = {"services": "shared", "users_servers": "private", "own": "private"}
_SERVERS = {*_RUNS, "new_stack", "server", "browser"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that `--quick` leaves out, and share out the files between processes."""
    for item in items:
        if _SERVERS.intersection(item.fixturenames):
            item.add_marker(pytest.mark.server)
    groups = {i.path: _RUNS[name] for i in items for name in i.fixturenames if name in _RUNS}
    for item in items:
        alone = f"{item.path.parent.name}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(groups.get(item.path, alone)))


@pytest.fixture(autouse=True)
def valid_traces(monkeypatch):
    """The tracer checks only the format's limits. Here every trace is validated in full."""
    if "torch" in sys.modules:
        monkeypatch.setattr("catalog.tracer.assemble.validate_limits", validate)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    """Neo4j, Redis and a file store; `.env` reaches them.

    With CATALOG_TEST_HOME set, they live there and stay up for the next run.
    """
    kept = os.environ.get("CATALOG_TEST_HOME")
    home = Path(kept).absolute() if kept else tmp_path_factory.mktemp("services")
    databases = Stack(home, CATALOG_STACK_ROLES="none")
    try:
        databases.up()
        yield databases
    finally:
        if not kept:
            databases.down()


@pytest.fixture(scope="session")
def stack(services, tmp_path_factory):
    """The API and a CPU worker, on `services`."""
    with private_stack(tmp_path_factory.mktemp("stack"), **services.env) as running:
        yield running
