import socket
import subprocess
import sys

import pytest

import catalog
from catalog import errors
from catalog.client import connection
from catalog.stack.state import read_state, write_state
from tests.client import toys
from tests.client.relay import relay


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def test_a_server_that_is_down(cli, monkeypatch, closed_port):
    url = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
    monkeypatch.setenv("CATALOG_URL", url)
    for arguments in (["models"], ["submit", "torchvision:resnet18"]):
        assert f"Cannot reach the catalog at {url}" in cli(*arguments, status=2).err


def test_a_server_that_never_answers(closed_port):
    closed_port.listen()
    url = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
    with pytest.raises(errors.TimedOut, match="CATALOG_CLIENT_TIMEOUT_SECONDS"):
        catalog.Client(url, "token", timeout=0.1).models()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("CATALOG_URL", "127.0.0.1:8000", "must look like"),
        ("CATALOG_TOKEN", "wrong", "Check CATALOG_TOKEN"),
        ("CATALOG_TOKEN", "a\nX-Other: b", "characters that no token has"),
        ("CATALOG_CLIENT_TIMEOUT_SECONDS", "soon", "CATALOG_CLIENT_TIMEOUT_SECONDS"),
    ],
)
def test_bad_settings(served, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    assert message in served("models", status=2).err


def test_an_address_that_is_not_the_api(served, stack, monkeypatch):
    monkeypatch.setenv("CATALOG_URL", f"{stack.url}/elsewhere")
    assert "Check CATALOG_URL" in served("models", status=2).err


def test_pasted_addresses_and_tokens(cli, stack, monkeypatch, closed_port):
    monkeypatch.setenv("CATALOG_TOKEN", f'"{stack.token}"\r\n')
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{closed_port.getsockname()[1]}")
    for url in (f"{stack.url}/", f"{stack.url}/api/v1", f"{stack.url}/login#token=x"):
        monkeypatch.setenv("CATALOG_URL", url)
        assert "items" in cli("models", "--json").json


def test_the_local_token_goes_to_no_other_server(served, stack, monkeypatch):
    with relay(stack.url) as other:
        monkeypatch.setenv("CATALOG_URL", other.url)
        assert "No token was sent" in served("models", status=2).err
    assert stack.token.encode() not in other.heard


def test_a_client_follows_the_local_stack_to_a_new_port(
    cli, stack, closed_port, monkeypatch, tmp_path
):
    monkeypatch.setenv("CATALOG_HOME", str(tmp_path))
    state = read_state(stack.home)
    write_state(tmp_path, state | {"url": f"http://127.0.0.1:{closed_port.getsockname()[1]}"})
    with catalog.Client(token=stack.token) as client:
        with pytest.raises(errors.Unavailable, match="catalog up"):
            client.models()
        write_state(tmp_path, state)
        assert "items" in client.models()


def test_errors_keep_their_class(client, name):
    with pytest.raises(errors.NotFound):
        client.feeders(name, "head")
    with pytest.raises(errors.InvalidQuery):
        client.cypher("RETRUN 1")


def test_a_lost_answer_makes_no_second_version(stack, client, saved, name):
    posts = [f"POST /api/v1/models/{name}/{way}" for way in ("publish", "versions")]
    lose = [posts[0], "POST /api/v1/uploads", posts[1], "GET /api/v1/jobs"]
    with relay(stack.url, lose) as flaky, catalog.Client(flaky.url, stack.token) as through:
        assert through.publish(saved / "net.json", name)["version"] == 1
        assert through.submit(f"{toys.__file__}:Net", name, inputs="1x3")["version"] == 2
        assert flaky.lose == []
    assert [version["number"] for version in client.versions(name)["items"]] == [2, 1]


def test_pages_are_joined(client, saved, name, monkeypatch):
    for _ in range(3):
        client.publish(saved / "net.json", name)
    whole = client.ops(name)
    monkeypatch.setattr(connection, "_PAGE_SIZE", 2)
    assert len(whole["items"]) > 4
    assert client.ops(name)["items"] == whole["items"]
    assert [version["number"] for version in client.versions(name)["items"]] == [3, 2, 1]
    assert len(client.costliest(name, limit=3)["items"]) == 3


def test_a_question_loads_little(stack, client, saved, name):
    client.publish(saved / "net.json", name)
    command = [sys.executable, "-P", "-X", "importtime", "-m", "catalog.cli"]
    done = subprocess.run(
        [*command, "feeders", name, "head"], env=stack.environ, capture_output=True, text=True
    )
    assert "blocks.1.act" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "httpx" in loaded
    assert not loaded & {"torch", "pydantic", "rich", "yaml", "neo4j", "networkx"}
