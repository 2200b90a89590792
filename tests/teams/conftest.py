import pytest

from tests.client.conftest import cli  # noqa: F401
from tests.dashboard.conftest import browser  # noqa: F401
from tests.registry.conftest import name, store  # noqa: F401
from tests.registry.support import running_api


@pytest.fixture(scope="session")
def api(services, tmp_path_factory):
    with running_api(tmp_path_factory.mktemp("api"), **services.env) as running:
        yield running


@pytest.fixture
def http(api):
    return api.http


@pytest.fixture
def served(api, cli, monkeypatch):  # noqa: F811
    """Run a command in this process, as the admin of `api`."""
    monkeypatch.setenv("CATALOG_URL", api.url)
    monkeypatch.setenv("CATALOG_TOKEN", api.token)
    return cli
