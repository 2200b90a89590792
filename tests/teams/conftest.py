import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from catalog.stack.node import path_with_node
from tests.client.conftest import cli  # noqa: F401
from tests.dashboard.conftest import browser  # noqa: F401
from tests.registry.conftest import name, store  # noqa: F401
from tests.registry.support import ok, running_api, unique
from tests.stacks import wait_until
from tests.teams.receiver import Receiver

PROVIDER = Path(__file__).parent / "provider"


class Provider:
    """`oidc-provider` at localhost, which to a browser is another site than 127.0.0.1."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://localhost:{self.port}"
        self._accounts = {}

    def start(self, catalog_url):
        env = {**os.environ, "PATH": path_with_node()}
        npm, node = (shutil.which(program, path=env["PATH"]) for program in ("npm", "node"))
        if not (PROVIDER / "node_modules/oidc-provider").exists():
            install = [npm, "install", "--no-package-lock", "--ignore-scripts", "--no-audit"]
            subprocess.run(install, cwd=PROVIDER, env=env, check=True)
        command = [node, "provider.js", str(self.port), catalog_url]
        self.process = subprocess.Popen(command, cwd=PROVIDER, env=env)

        def answers():
            assert self.process.poll() is None
            with suppress(httpx.TransportError):
                return self.set()

        wait_until(answers, what="the provider")

    def set(self, **state):
        url = f"http://127.0.0.1:{self.port}/control"
        return httpx.post(url, json=state, verify=False, trust_env=False).is_success

    def account(self, *groups, subject=None, **claims):
        """Add or change an account, and return its subject. Its address is SUBJECT@example.com."""
        subject = subject or unique("person")
        self._accounts[subject] = {"email": f"{subject}@example.com", "groups": groups, **claims}
        self.set(accounts=self._accounts)
        return subject

    def remove(self, subject):
        del self._accounts[subject]
        self.set(accounts=self._accounts)


@pytest.fixture(scope="session")
def api(services, tmp_path_factory):
    """An API process with single sign-on. Its provider runs only for tests that ask for it."""
    provider = Provider()
    settings = {
        "CATALOG_OIDC_ISSUER": provider.url,
        "CATALOG_OIDC_CLIENT_ID": "catalog",
        "CATALOG_OIDC_CLIENT_SECRET": "shh",
        "CATALOG_OIDC_ROLES": json.dumps({"ops": "admin", "staff": "reader", "ml": "submitter"}),
        "CATALOG_OIDC_TEAMS": json.dumps({"ads-eng": "ads", "search-eng": "search"}),
        "CATALOG_OIDC_TIMEOUT_SECONDS": "60",
        "CATALOG_OIDC_RECHECK_SECONDS": "120",
        "CATALOG_WEBHOOK_POLL_SECONDS": "0.2",
    }
    with running_api(tmp_path_factory.mktemp("api"), **services.env, **settings) as running:
        running.provider = provider
        yield running


@pytest.fixture(scope="session")
def running_provider(api):
    api.provider.start(api.url)
    yield api.provider
    api.provider.process.terminate()
    api.provider.process.wait()


@pytest.fixture
def provider(running_provider):
    yield running_provider
    running_provider.set(claims={}, accessClaims=None, unpublishedKey=False, down=False)


@pytest.fixture
def http(api):
    return api.http


@pytest.fixture
def served(api, cli, monkeypatch):  # noqa: F811
    """Run a command in this process, as the admin of `api`."""
    monkeypatch.setenv("CATALOG_URL", api.url)
    monkeypatch.setenv("CATALOG_TOKEN", api.token)
    return cli


@pytest.fixture
def new_receiver(http):
    """Start receivers. Afterwards they stop, and the webhooks that lead to them are deleted."""
    started = []

    def start():
        started.append(Receiver())
        return started[-1]

    yield start
    for hook in ok(http.get("/webhooks"))["items"]:
        if any((hook["url"] or "").startswith(f"{each.url}/") for each in started):
            ok(http.delete(f"/webhooks/{hook['id']}"))
    for receiver in started:
        receiver.close()


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()


@pytest.fixture
def new_page(browser, api):  # noqa: F811
    """Open a signed-out browser. A script error fails the test."""
    contexts, errors = [], []

    def open_page(**options):
        contexts.append(browser.new_context(base_url=api.url, **options))
        contexts[-1].set_default_timeout(120_000)
        contexts[-1].on("weberror", lambda error: errors.append(error.error))
        return contexts[-1].new_page()

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
