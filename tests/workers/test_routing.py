from datetime import UTC, datetime
from itertools import combinations, product

import pytest

from catalog.jobs.routing import Requirements, routes_of
from catalog.protocol.jobs import Worker


def worker(device, queue="default", isolation="namespaces", job=None):
    fixed = {"id": "w", "host": "h", "pid": 1, "device_name": "", "memory_bytes": 1}
    chosen = {"device": device, "queue": queue, "isolation": isolation, "job": job}
    return Worker(**fixed, **chosen, isolation_detail="", started_at=datetime.now(UTC))


CPU, GPU0, GPU1 = worker("cpu"), worker("cuda:0"), worker("cuda:1")
OUTDATED = GPU0.model_copy(update={"outdated": True})


def listeners(needs, workers):
    return [w for w in workers if needs.route(workers) in routes_of(w)]


@pytest.mark.parametrize(
    ("device", "live", "takers"),
    [
        ("auto", [CPU, GPU0, GPU1], [GPU0, GPU1]),
        ("auto", [CPU], [CPU]),
        ("auto", [CPU, OUTDATED], [CPU]),
        ("auto", [CPU, worker("cuda:0", queue="vision")], [CPU]),
        ("cpu", [CPU, GPU0], [CPU]),
        ("cuda", [CPU, GPU0, GPU1], [GPU0, GPU1]),
        ("cuda:1", [CPU, GPU0, GPU1], [GPU1]),
        ("cuda", [CPU], []),
        ("meta", [CPU, GPU0], [CPU]),
        ("meta", [GPU0], [GPU0]),
    ],
)
def test_who_gets_a_job(device, live, takers):
    assert listeners(Requirements("default", device, isolation=False), live) == takers


def test_a_job_reaches_a_worker_whenever_one_can_take_it_and_never_one_that_cannot():
    kinds = product(["cpu", "cuda:0", "cuda:1"], ["default", "team"], ["landlock", "none"])
    jobs = list(product(["auto", "cpu", "cuda", "cuda:1", "meta"], [False, True]))
    for live in combinations([worker(*kind) for kind in kinds], 2):
        for needs in (Requirements("default", *job) for job in jobs):
            takers = listeners(needs, live)
            assert all(map(needs.met_by, takers))
            assert bool(takers) == any(map(needs.met_by, live))


@pytest.mark.parametrize(
    ("needs", "live", "reason"),
    [
        (("default", "cuda", False), [CPU], "`catalog worker --device cuda:0`"),
        (("nlp", "auto", False), [CPU], "`catalog worker --device cpu --queue nlp`"),
        (("default", "auto", False), [CPU, worker("cuda:0", job="j")], "busy"),
        (("default", "cpu", True), [worker("cpu", isolation="none")], "isolate"),
        (("default", "cuda", False), [CPU, OUTDATED], "Upgrade torch-catalog"),
    ],
)
def test_a_waiting_job_says_why(needs, live, reason):
    assert reason in Requirements(*needs).why_waiting(live)
