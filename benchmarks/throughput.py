"""Jobs a minute with one worker and with two.

A batch of ResNet-50s, each a new graph, is queued at once. Every worker has one thread, as if it
had a core of its own. Neo4j, Redis and the API share the machine with them, so on two cores the
second worker gets what they leave. Each figure is the better of two batches.
"""

import os
import time
from contextlib import ExitStack
from itertools import count

import httpx

from benchmarks.write import fresh_stack
from tests.workers.jobs import extra_worker, ready, submit

BATCH = 12

_classes = count(1001)


def jobs_a_minute(http: httpx.Client, queue: str) -> float:
    started = time.perf_counter()
    jobs = [
        submit(http, "torchvision:resnet50", arguments={"num_classes": next(_classes)}, queue=queue)
        for _ in range(BATCH)
    ]
    for job in jobs:
        ready(http, job)
    return BATCH * 60 / (time.perf_counter() - started)


def main() -> None:
    with ExitStack() as running:
        stack = running.enter_context(fresh_stack("api"))
        for queue in ("one", "two", "two"):
            quiet = {"OMP_NUM_THREADS": "1", "CATALOG_LOG_LEVEL": "error"}
            running.enter_context(extra_worker(stack, queue, **quiet))
        jobs_a_minute(stack.http, "two")  # Warms Neo4j.
        rounds = [[jobs_a_minute(stack.http, queue) for queue in ("one", "two")] for _ in range(2)]
    one, two = map(max, zip(*rounds, strict=True))
    print("| Work | Target | Measured |\n|---|---|---|")
    print(
        f"| Throughput with two workers against one, on {os.cpu_count()} cores in all | Reported "
        f"| {two / one:.2f}× ({two:.0f} against {one:.0f} ResNet-50s a minute) |"
    )


if __name__ == "__main__":
    main()
