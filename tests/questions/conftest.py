import pytest
import torch
import torchvision

import catalog
from catalog.settings.connections import ConnectionSettings
from catalog.storage.store import Store
from tests.questions.support import stored
from tests.registry.support import running_api


@pytest.fixture(scope="session")
def api(services, tmp_path_factory):
    with running_api(tmp_path_factory.mktemp("api"), **services.env) as running:
        yield running


@pytest.fixture
def http(api):
    return api.http


@pytest.fixture(scope="session")
def connection(services):
    fields = {key.removeprefix("CATALOG_").lower(): value for key, value in services.env.items()}
    return ConnectionSettings(**fields)


@pytest.fixture(scope="session")
def store(connection, api):
    with Store.open(connection) as opened:
        yield opened


@pytest.fixture(scope="session")
def resnet():
    return catalog.trace(torchvision.models.resnet18().eval(), torch.zeros(1, 3, 32, 32))


@pytest.fixture(scope="session")
def resnet_name(store, resnet):
    return stored(store, resnet)
