import secrets

import pytest
import redis

from catalog.settings.connections import connection_settings
from catalog.settings.stack import StackSettings
from catalog.stack import processes
from catalog.stack.databases import neo4j_service, redis_service
from catalog.stack.health import fault
from catalog.stack.ports import free_port
from catalog.storage.store import Store
from tests.stack.containers import ROOT, neo4j_settings, read_env_file
from tests.stacks import SMALL, Stack, wait_until


@pytest.fixture(scope="session")
def users_servers(tmp_path_factory):
    """A Neo4j and a Redis that no stack supervises. Neo4j has the containers' settings."""
    home = tmp_path_factory.mktemp("servers")
    (home / "logs").mkdir()
    bolt, port, password = free_port(), free_port(), secrets.token_hex()
    small = StackSettings(neo4j_heap="1g", neo4j_java_options=SMALL["CATALOG_NEO4J_JAVA_OPTIONS"])
    servers = [neo4j_service(home, bolt, password, small), redis_service(home, port, password)]
    settings = neo4j_settings(read_env_file(ROOT / "deploy/neo4j.env"))
    settings["server.bolt.listen_address"] = f"127.0.0.1:{bolt}"
    (home / "neo4j/conf/neo4j.conf").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    env = {
        "CATALOG_NEO4J_URL": f"bolt://127.0.0.1:{bolt}",
        "CATALOG_NEO4J_USER": "neo4j",
        "CATALOG_NEO4J_PASSWORD": password,
        "CATALOG_REDIS_URL": f"redis://:{password}@127.0.0.1:{port}/0",
    }

    def answers(server):
        assert not server.poll_exit(), server.log_tail()
        return fault(server.name, {"connections": env}) is None

    try:
        for server in servers:
            server.start()
        wait_until(lambda: all(map(answers, servers)), 600)
        yield env
    finally:
        processes.stop([server.identity for server in servers], 0)


@pytest.fixture
def wipe(users_servers):
    """Empties that Neo4j, which then is a new catalog."""
    with Store.open(connection_settings(users_servers)) as store:
        yield lambda: store.db.write("MATCH (n) DETACH DELETE n")


@pytest.fixture
def servers(users_servers, wipe):
    """The variables of an existing Neo4j and Redis, emptied."""
    wipe()
    with redis.from_url(users_servers["CATALOG_REDIS_URL"]) as client:
        client.flushall()
    return users_servers


@pytest.fixture
def new_stack(tmp_path):
    """Make stacks that are not up yet, and stop them after the test."""
    made = []

    def make(name="home", **settings):
        made.append(Stack(tmp_path / name, **settings))
        return made[-1]

    yield make
    for stack in made:
        stack.down()
