"""Runs a job and its first questions, uncommitted, so that Neo4j has planned their statements.

A job is some forty statements, and a Neo4j that has just started takes far longer to plan them than
the job takes.
"""

import uuid
from datetime import UTC, datetime
from typing import cast, get_args

from catalog.graph.analysis.flow import Relation
from catalog.graph.document import FORMAT, VERSION, Document, Module, Op, Tensor
from catalog.graph.graph import Graph
from catalog.jobs import attempts, reading
from catalog.jobs.broker import Broker
from catalog.jobs.routing import DEFAULT_QUEUE
from catalog.jobs.submission import Submission, submit
from catalog.names import LATEST
from catalog.projection import write_graph
from catalog.protocol.jobs import Worker
from catalog.protocol.registry import Environment, Identity
from catalog.registry.questions import StoredVersion
from catalog.settings.worker import UploadSettings
from catalog.storage.dry_run import dry_run
from catalog.storage.store import Store

# Enough for Java to compile the code that writes a graph.
_LAYERS = 100
_LEASE_SECONDS = 1


class _NoBroker:
    def check(self) -> None:
        pass

    def send(self, job: str, route: str) -> None:
        pass


def warm_up(store: Store) -> None:
    name = f"warm-up-{uuid.uuid4().hex}"
    with dry_run(store) as uncommitted:
        _run_job(uncommitted, name)
        version = StoredVersion(uncommitted.db, name, LATEST)
        for question in get_args(Relation):
            version.related(question, "1", None, grad=False)


def _run_job(store: Store, name: str) -> None:
    db, graph = store.db, _chain(name)
    job = submit(
        store,
        cast(Broker, _NoBroker()),
        name,
        Submission(source="torchvision:resnet18"),
        Identity(name=name, role="admin"),
        key=name,
        must_isolate=False,
        limits=UploadSettings.load(),
    ).job
    reading.get_job(db, job)
    if claim := attempts.claim(db, job, _worker(name), _LEASE_SECONDS):
        attempts.renew(db, claim, _LEASE_SECONDS, "writing", [], 0, "")
        write_graph(store, graph)
        attempts.succeed(db, claim, graph, Environment(device="cpu"))


def _worker(name: str) -> Worker:
    return Worker(
        id=name,
        host=name,
        pid=0,
        device="cpu",
        device_name="cpu",
        memory_bytes=0,
        queue=DEFAULT_QUEUE,
        isolation="none",
        isolation_detail="",
        job=None,
        started_at=datetime.now(UTC),
    )


def _chain(name: str) -> Graph:
    """Return layers in a row. The name makes it a graph that no other process is writing."""
    layers = range(_LAYERS)
    tensors = [Tensor(f"t{n}", [1], "float32", "activation") for n in range(_LAYERS + 1)]
    tensors[0].role = "input"
    modules = [Module("", name), *(Module(str(n), "ReLU", calls=1, is_layer=True) for n in layers)]
    ops = [Op("relu", str(n), inputs=[f"t{n}"], outputs=[f"t{n + 1}"]) for n in layers]
    return Graph(Document(FORMAT, VERSION, "eval", modules, tensors, ops))
