"""A stack whose disk fills. The tests share it, and each leaves it healthy."""

import json
import os
import signal
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

import neo4j
import pytest
from neo4j.exceptions import DriverError, Neo4jError

from tests.stack.disks import DISK_BYTES, file_size_limit, small_disk
from tests.stacks import private_stack, wait_until

pytestmark = pytest.mark.slow

DOCUMENT = json.loads((Path(__file__).parents[1] / "stored/graph-v1.json").read_text())
SETTINGS = {
    "CATALOG_STACK_ROLES": "api",
    "CATALOG_MIN_FREE_BYTES": str(96 * 2**20),
    "CATALOG_MODEL_FILE_BYTES": str(2**60),
    "CATALOG_NEO4J_SETTINGS": "db.checkpoint.interval.time=1s",
}
_numbers = count()


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    with small_disk(tmp_path_factory.mktemp("disk")) as disk:
        yield disk


@pytest.fixture(scope="module")
def own(disk):
    with private_stack(disk.folder / "home", **SETTINGS) as stack:
        yield stack


def try_publish(stack, name):
    return stack.http.post(f"/models/{name}/publish", json={"graph": DOCUMENT})


def publish(stack):
    name = f"model-{next(_numbers)}"
    response = try_publish(stack, name)
    assert response.status_code == 201, response.text
    return name


@contextmanager
def session(stack):
    env = stack.env
    login = (env["CATALOG_NEO4J_USER"], env["CATALOG_NEO4J_PASSWORD"])
    with neo4j.GraphDatabase.driver(env["CATALOG_NEO4J_URL"], auth=login) as driver:
        yield driver.session(database="neo4j")


def write_until_refused(stack, characters):
    """Write past the catalog's own check of free space. Return what Neo4j acknowledged."""
    acknowledged = set()
    with suppress(Neo4jError, DriverError), session(stack) as bolt:
        for _ in range(10_000):
            number = next(_numbers)
            query = "CREATE (:Filler {number: $number, text: $text})"
            bolt.run(query, number=number, text="x" * characters).consume()
            acknowledged.add(number)
        pytest.fail("Neo4j never ran out of room")
    return acknowledged


def assert_comes_back(stack, model, acknowledged=frozenset()):
    wait_until(lambda: try_publish(stack, "afterwards").status_code == 201, 400, "writes to resume")
    assert stack.http.get(f"/models/{model}/versions/1/edges").json()["items"]
    with session(stack) as bolt:
        rows = bolt.run("MATCH (n:Filler) WHERE n.text ENDS WITH 'x' RETURN n.number").value()
        assert acknowledged <= set(rows)
        bolt.run("MATCH (n:Filler) CALL (n) { DELETE n } IN TRANSACTIONS OF 10 ROWS").consume()


def test_writes_stop_before_the_disk_is_full_and_reads_go_on(own, disk, tmp_path):
    model, spare = publish(own), publish(own)
    with disk.full(own, leaving=64 * 2**20):
        refusal = try_publish(own, "refused")
        assert refusal.status_code in ((507,) if disk.mounted else (503, 507))
        if not disk.mounted:  # A limit on file size cannot leave a reserve.
            return
        assert "CATALOG_MIN_FREE_BYTES" in refusal.json()["detail"]
        assert own.http.patch(f"/models/{model}", json={"description": "new"}).status_code == 507
        assert own.http.post("/uploads", content=b"pass").status_code == 507
        assert own.http.get(f"/models/{model}/versions/1/export").json() == DOCUMENT
        assert own.http.post("/cypher", json={"query": "RETURN 1"}).json()["rows"] == [[1]]
        assert own.http.delete(f"/models/{spare}").is_success
        assert "disk of Neo4j is nearly full" in own.http.get("/ready").json()["detail"]
        assert 'catalog_service_up{service="files"} 0.0' in own.http.get("/metrics").text
        assert "intact" in own.run("verify").stdout
        assert "nearly full" in own.run("backup", disk.folder / "same.zip", check=False).stderr
        own.run("backup", tmp_path / "elsewhere.zip")
    assert own.http.get("/ready").is_success
    publish(own)


def test_an_upload_that_would_pass_the_reserve_is_refused_before_its_end(own, disk):
    @contextmanager
    def uploading(header, value):
        with closing(HTTPConnection(own.url.removeprefix("http://"), timeout=60)) as connection:
            headers = {"Authorization": f"Bearer {own.token}", header: value}
            connection.putrequest("POST", "/api/v1/uploads?model=true")
            for pair in headers.items():
                connection.putheader(*pair)
            connection.endheaders()
            yield connection.sock
            response = connection.getresponse()
            assert (response.status, json.load(response)["code"]) == (507, "disk-full")

    with uploading("Content-Length", 2**59):
        pass
    if disk.mounted:
        with uploading("Transfer-Encoding", "chunked") as stream:
            for _ in range(DISK_BYTES >> 20):
                stream.sendall(b"100000\r\n%b\r\n" % bytes(2**20))
    publish(own)


def test_a_disk_that_fills_in_a_checkpoint_and_a_log_rotation_loses_nothing(own, disk):
    model = publish(own)
    with disk.full(own):
        acknowledged = write_until_refused(own, 200_000)
        assert try_publish(own, "refused").status_code in (503, 507)
        report = own.run("status", check=False)
        assert report.returncode == 1
        if disk.mounted:
            assert acknowledged
            assert "is nearly full" in report.stdout
    assert_comes_back(own, model, acknowledged)


def test_a_failed_write_is_followed_by_a_restart(own):
    model = publish(own)
    with file_size_limit(own.pid("neo4j")):
        acknowledged = write_until_refused(own, 10)
    assert_comes_back(own, model, acknowledged)
    assert "asks for a restart" in (own.home / "logs/supervisor.log").read_text()


def test_a_home_whose_log_ends_in_half_a_transaction_is_rescued(own, tmp_path):
    model = publish(own)
    assert "catalog down" in own.run("rescue", check=False).stderr
    os.kill(own.status()["supervisor"], signal.SIGKILL)
    own.kill("neo4j")
    own.down()
    logs = (own.home / "neo4j/data/transactions/neo4j").glob("neostore.transaction.db.*")
    log = max(logs, key=lambda path: int(path.suffix[1:]))
    written = log.read_bytes().rstrip(b"\0")
    log.write_bytes(written + bytes(64) + written[-3000:])
    damaged = log.read_bytes()

    assert "catalog rescue" in own.run("up", "--detach", check=False).stderr
    own.run("rescue", "--copy-to", tmp_path)
    assert [path.read_bytes() for path in tmp_path.glob(f"*/*/*/neo4j/{log.name}")] == [damaged]
    own.up()
    assert_comes_back(own, model)
