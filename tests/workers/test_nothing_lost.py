"""`kill -9` of each service, in mid-trace and in mid-write, on a stack of this file's own."""

import os
import signal
import time
from contextlib import contextmanager, suppress
from itertools import count

import httpx
import pytest
import redis
from neo4j.exceptions import DriverError, Neo4jError

from catalog.jobs.broker import Broker
from catalog.settings.connections import ConnectionSettings
from catalog.storage.store import Store
from tests.stacks import private_stack, wait_until
from tests.workers.jobs import (
    ended,
    extra_worker,
    feeders,
    gated,
    job_of,
    log_of,
    ready,
    started,
    submit,
    try_submit,
    unique,
    version_of,
)
from tests.workers.runners import descendants, factory, is_gone, runners_under

pytestmark = pytest.mark.slow

LEASE_SECONDS = 4
RESUMES_WITHIN_SECONDS = 60
LAYERS = 200
# Small batches make a write many transactions, so that it can be caught between two.
SETTINGS = {
    "CATALOG_JOB_LEASE_SECONDS": str(LEASE_SECONDS),
    "CATALOG_LEASE_SECONDS": str(LEASE_SECONDS),
    "CATALOG_GRAPH_BATCH_ELEMENTS": "100",
    "CATALOG_COLLECT_GRAPHS_SECONDS": "1",
}
ORPHANS = """
RETURN COUNT { (:Draft) } + COUNT { (:Unfinished) }
    + COUNT { MATCH (g:Graph) WHERE NOT EXISTS { ()-[:HAS_GRAPH]->(g) } }
    + COUNT { MATCH (n:Module|Op|Tensor|GradOp) WHERE NOT EXISTS { (:Graph {id: n.graph}) } }
    AS orphans
"""
_widths = count(2)


@pytest.fixture(scope="module")
def gates(tmp_path_factory):
    return tmp_path_factory.mktemp("gates")


@pytest.fixture(scope="module")
def own(tmp_path_factory, gates):
    home = tmp_path_factory.mktemp("home")
    with private_stack(home, CATALOG_RUNNER_PATHS=str(gates), **SETTINGS) as stack:
        yield stack


@pytest.fixture(scope="module")
def db(own):
    with Store.open(connection_of(own)) as store:
        yield store.db


@pytest.fixture
def gate(gates):
    gate = gates / unique()
    yield gate
    gate.touch()


def connection_of(stack):
    fields = {name.removeprefix("CATALOG_").lower(): value for name, value in stack.env.items()}
    return ConnectionSettings(**fields)


def new_graph():
    """A model that the catalog has not seen, so its graph has to be written."""
    width = next(_widths)
    return factory(
        f"layers = [torch.nn.Linear({width}, {width}) for _ in range({LAYERS})]\n"
        f"return torch.nn.Sequential(*layers), (torch.ones(1, {width}),), {{}}"
    )


@contextmanager
def caught_writing(own, db):
    """Submit a job, and hold its worker between two of the transactions that write its graph."""
    job = submit(own.http, content=new_graph())
    deadline = time.monotonic() + 180
    while not db.read("MATCH (n:Draft) RETURN 1 AS one LIMIT 1"):
        assert time.monotonic() < deadline, job_of(own.http, job)
        time.sleep(0.01)
    session = db.driver.session()
    try:
        held = session.begin_transaction().run(
            "MATCH (mark:Unfinished) SET mark.held = true RETURN mark.graph"
        )
        graph = held.single(strict=True).value()
        in_sight = "MATCH (n:Graph|Module|Op|Tensor|GradOp {graph: $graph}) RETURN n LIMIT 1"
        assert not db.read(in_sight, graph=graph)
        assert version_of(own.http, job_of(own.http, job))["graph"] is None
        yield job
    finally:
        with suppress(DriverError, Neo4jError):  # Neo4j may be what was killed.
            session.close()


def kill(own, service):
    if service == "redis":
        with redis.Redis.from_url(own.env["CATALOG_REDIS_URL"]) as client:
            client.flushall()
    own.kill(service)


def answer(own, path):
    """The body, or None while a service is away. Nothing but 503 may stand for that."""
    try:
        response = own.http.get(path)
    except httpx.TransportError:
        return None
    assert response.status_code in (200, 503), response.text
    return response.json() if response.is_success else None


def resumes(own, job, attempts):
    def going():
        found = answer(own, "/ready") and answer(own, f"/jobs/{job}")
        return found and found["attempts"] >= attempts

    wait_until(going, RESUMES_WITHIN_SECONDS, "work to resume")


def assert_ended_once(own, db, job, attempts):
    version = ready(own.http, job)
    assert job_of(own.http, job)["attempts"] == attempts
    assert feeders(own.http, version, "1") == ["0"]
    events = own.http.get(f"/models/{version['model']}/history").json()["items"]
    assert [event["action"] for event in events].count("version-ready") == 1
    ops = db.read("MATCH (o:Op {graph: $graph}) RETURN count(o) AS ops", graph=version["graph"])
    assert ops == [{"ops": version["ops"]}]
    assert_no_orphan(own, db)


def assert_no_orphan(own, db):
    wait_until(lambda: db.read(ORPHANS) == [{"orphans": 0}], what="orphans to be collected")
    assert not runners_under(own.pid("worker"))


@pytest.mark.parametrize("service", ["api", "redis", "neo4j"])
def test_a_trace_goes_on_when_a_service_is_killed(own, db, gate, service):
    job = submit(own.http, content=gated(gate))
    started(own.http, job)
    behind = submit(own.http, content=factory())
    kill(own, service)
    resumes(own, job, attempts=1)
    gate.touch()
    resumes(own, behind, attempts=1)
    ready(own.http, behind)
    assert_ended_once(own, db, job, attempts=1)
    assert log_of(own.http, job) == "started\n"


@pytest.mark.parametrize("victim", ["worker", "runner"])
def test_a_trace_starts_again_when_its_process_is_killed(own, db, gate, victim):
    job = submit(own.http, content=gated(gate))
    started(own.http, job)
    doomed = runners_under(own.pid("worker"))
    if victim == "worker":
        doomed = descendants(own.pid("worker"))
        own.kill("worker")
    else:
        doomed[0].kill()
    resumes(own, job, attempts=2)
    assert all(map(is_gone, doomed))
    gate.touch()
    assert_ended_once(own, db, job, attempts=2)
    assert victim in job_of(own.http, job)["notes"][0]


@pytest.mark.parametrize("service", ["api", "redis", "neo4j", "worker"])
def test_a_write_is_finished_when_a_service_is_killed(own, db, service):
    with caught_writing(own, db) as job:
        kill(own, service)
    attempts = 2 if service == "worker" else 1
    resumes(own, job, attempts)
    assert_ended_once(own, db, job, attempts)


def test_a_write_needs_nothing_more_of_the_runner(own, db):
    with caught_writing(own, db) as job:
        assert not runners_under(own.pid("worker"))
        for process in descendants(own.pid("worker"))[:1]:
            process.kill()
    assert_ended_once(own, db, job, attempts=1)


def test_a_job_cancelled_in_mid_write_leaves_no_graph(own, db):
    with caught_writing(own, db) as job:
        own.http.post(f"/jobs/{job}/cancel").raise_for_status()
    ready(own.http, submit(own.http, content=factory()))
    assert version_of(own.http, job_of(own.http, job))["status"] == "cancelled"
    assert_no_orphan(own, db)


def test_a_job_that_keeps_being_killed_fails_and_can_be_retried(own, db, gate):
    job = submit(own.http, content=gated(gate))
    for attempt in (1, 2, 3):
        started(own.http, job, times=attempt)
        runners_under(own.pid("worker"))[0].kill()
    assert "cut short 3 times" in ended(own.http, job)["error"]
    gate.touch()
    own.http.post(f"/jobs/{job}/retry").raise_for_status()
    assert_ended_once(own, db, job, attempts=4)


def test_a_long_job_runs_once_and_a_frozen_worker_changes_nothing(own, db, gates, gate):
    first = own.pid("worker")
    job = submit(own.http, content=gated(gate))
    started(own.http, job)
    with extra_worker(own, "default", CATALOG_RUNNER_PATHS=str(gates), **SETTINGS):
        broker = Broker(connection_of(own))
        broker.send(job, "catalog-v2.default.cpu")  # As Celery does after its visibility timeout.
        broker.close()
        time.sleep(2.5 * LEASE_SECONDS)
        assert (job_of(own.http, job)["attempts"], log_of(own.http, job)) == (1, "started\n")

        os.kill(first, signal.SIGSTOP)
        try:
            resumes(own, job, attempts=2)
            gate.touch()
            finished = ended(own.http, job)
        finally:
            os.kill(first, signal.SIGCONT)
    ready(own.http, submit(own.http, content=factory()))
    assert job_of(own.http, job) == finished
    assert_ended_once(own, db, job, attempts=2)


def test_a_job_says_that_its_only_worker_is_gone(own, gate):
    worker, job = own.pid("worker"), submit(own.http, content=gated(gate))
    started(own.http, job)
    assert job_of(own.http, job)["waiting"] is None
    os.kill(worker, signal.SIGSTOP)
    try:
        assert "is gone" in wait_until(lambda: job_of(own.http, job)["waiting"], 5 * LEASE_SECONDS)
    finally:
        os.kill(worker, signal.SIGCONT)
    gate.touch()
    ready(own.http, job)
    assert job_of(own.http, job)["waiting"] is None


def test_without_redis_a_submission_gets_503_and_takes_no_number(own):
    name, pid = unique(), own.pid("redis")
    os.kill(pid, signal.SIGSTOP)
    try:
        response = try_submit(own.http, "torchvision:resnet18", name=name)
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
    assert response.status_code == 503
    assert "Redis" in response.json()["detail"]
    assert own.http.get(f"/models/{name}").status_code == 404
