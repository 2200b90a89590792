import pytest

from catalog.settings.connections import ConnectionSettings
from catalog.storage.store import Store
from tests.registry.support import running_api, unique


@pytest.fixture(scope="session")
def api(services, tmp_path_factory):
    """An API process with low limits, on the shared services."""
    limits = {"CATALOG_PUBLISH_BYTES": "4000000", "CATALOG_MAX_PAGE_SIZE": "200"}
    with running_api(tmp_path_factory.mktemp("api"), **services.env, **limits) as running:
        yield running


@pytest.fixture
def http(api):
    return api.http


@pytest.fixture(scope="session")
def store(services, api):
    fields = {key.removeprefix("CATALOG_").lower(): value for key, value in services.env.items()}
    with Store.open(ConnectionSettings(**fields)) as opened:
        yield opened


@pytest.fixture
def name():
    return unique()
