"""Which workers are alive, which can take a job, and so which broker queue its message goes to.

Every time is the database's, so hosts' clocks need not agree.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from catalog.errors import InvalidInput
from catalog.protocol.jobs import Worker
from catalog.storage.database import Database, Reads

_ANNOUNCE = """
MERGE (w:Worker {id: $properties.id}) ON CREATE SET w.started_at = timestamp()
SET w += $properties, w.until = timestamp() + $milliseconds
WITH w MATCH (dead:Worker) WHERE dead.until < timestamp() - 3600000 DELETE dead
"""
# Only a worker of release 0.2 or older does not say whether it is outdated.
_LIVE = """
MATCH (w:Worker) WHERE w.until > timestamp()
RETURN w {
    .*, outdated: coalesce(w.outdated, true),
    job: COLLECT { MATCH (j:Job {status: 'running', worker: w.id}) RETURN j.id }[0]
} AS w
ORDER BY w.queue, w.host, w.device, w.id
"""
DEFAULT_QUEUE = "default"
# Outdated workers listen on "catalog.*", and would drop the messages that they took there.
_ROUTES = "catalog-v2"
_QUEUE = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_DEVICE = re.compile(r"auto|cpu|meta|cuda(:(0|[1-9][0-9]{0,2}))?")
_SYNONYMS = {"gpu": "cuda", "weightless": "meta"}


def announce(db: Database, worker: Worker, seconds: float) -> None:
    """Count a worker as alive for that long, and forget those that have been dead for an hour."""
    properties = worker.model_dump(exclude={"job", "started_at"})
    db.write(_ANNOUNCE, properties=properties, milliseconds=int(seconds * 1000))


def leave(db: Database, worker: Worker) -> None:
    db.write("MATCH (w:Worker {id: $id}) DELETE w", id=worker.id)


def live_workers(db: Reads) -> list[Worker]:
    return [Worker.model_validate(row["w"]) for row in db.read(_LIVE)]


class Requirements(NamedTuple):
    """What a job asks of a worker."""

    queue: str
    device: str
    isolation: bool

    def met_by(self, worker: Worker) -> bool:
        return self._fits(worker) and not (self.isolation and worker.isolation == "none")

    def route(self, workers: Sequence[Worker]) -> str:
        """The broker queue to use while these workers are alive."""
        kinds = {_kind(worker.device) for worker in workers if self.met_by(worker)}
        device = self.device
        if device == "auto":
            device = "cuda" if "cuda" in kinds else "cpu"
        elif device == "meta":
            device = "cuda" if kinds == {"cuda"} else "cpu"
        return f"{_ROUTES}.{self.queue}.{device}{'.isolated' if self.isolation else ''}"

    def only_unisolated(self, workers: Sequence[Worker]) -> bool:
        """Whether there are workers for the job, but for the isolation that it needs."""
        return any(map(self._fits, workers)) and not any(map(self.met_by, workers))

    def why_waiting(self, workers: Sequence[Worker]) -> str:
        if able := [worker for worker in workers if self.met_by(worker)]:
            route = self.route(workers)
            if all(worker.job for worker in able if route in routes_of(worker)):
                return "Every worker that can take it is busy."
            return "A worker is about to take it."
        if self.only_unisolated(workers):
            return "It runs submitted code, and no live worker for it can isolate that."
        if hosts := sorted({w.host for w in workers if w.outdated and w.queue == self.queue}):
            return (
                f"The worker on {', '.join(hosts)} runs an older release, and gets no jobs. "
                "Upgrade torch-catalog there, and restart it."
            )
        device = {"auto": "cpu", "meta": "cpu", "cuda": "cuda:0"}.get(self.device, self.device)
        start = f"catalog worker --device {device}"
        if self.queue != DEFAULT_QUEUE:
            start += f" --queue {self.queue}"
        if devices := sorted({worker.device for worker in workers if worker.queue == self.queue}):
            return (
                f"No live worker on the queue {self.queue!r} has the device {self.device}; there "
                f"is {', '.join(devices)}. Start one with `{start}`, or submit with --device auto."
            )
        return f"No live worker serves the queue {self.queue!r}. Start one with `{start}`."

    def _fits(self, worker: Worker) -> bool:
        is_ours = worker.queue == self.queue and not worker.outdated
        return is_ours and self.device in _devices(worker)


def requirements_met_by(worker: Worker) -> list[Requirements]:
    every = (
        Requirements(worker.queue, d, flag) for d in _devices(worker) for flag in (False, True)
    )
    return [needs for needs in every if needs.met_by(worker)]


def routes_of(worker: Worker) -> list[str]:
    """The broker queues that a worker listens on."""
    return sorted({needs.route([worker]) for needs in requirements_met_by(worker)})


def check_queue(queue: str) -> str:
    if not _QUEUE.fullmatch(queue):
        raise InvalidInput(
            f"{queue[:100]!r} is not a queue name. Use up to 64 lower-case letters, digits, '_' "
            "and '-'."
        )
    return queue


def check_job_device(device: str) -> str:
    name = device.strip().lower()
    name = _SYNONYMS.get(name, name)
    if not _DEVICE.fullmatch(name):
        raise InvalidInput(
            f"{device[:100]!r} is not a device. Use auto, cpu, cuda, cuda:N, or meta for a "
            "weightless trace."
        )
    return name


def check_worker_device(device: str) -> str:
    name = device.strip().lower()
    if not _DEVICE.fullmatch(name) or name in ("auto", "meta"):
        raise InvalidInput(f"A worker's device is cpu or cuda:N, not {device[:100]!r}.")
    return "cuda:0" if name == "cuda" else name


def _devices(worker: Worker) -> list[str]:
    return list(dict.fromkeys(["auto", "meta", _kind(worker.device), worker.device]))


def _kind(device: str) -> str:
    return device.partition(":")[0]
