"""`write_graph` against bare batched CREATEs of the same nodes and relationships.

The bare write is the quickest form known: one statement, given rows that are ready, which
collects each label's nodes and indexes those lists for the relationships. `write_graph` starts
from a document, so its time also covers layer edges, findings, the summary and the file store.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks import corpus
from catalog.graph.graph import Graph
from catalog.projection import delete_graph, write_graph
from catalog.projection.rows import Rows
from catalog.projection.write import WHOLE
from catalog.settings.connections import ConnectionSettings
from catalog.stack.state import connection_env
from catalog.storage.migrations import migrate
from catalog.storage.store import Store
from tests.questions.support import residual_net
from tests.stacks import Stack, private_stack

# The settings that `catalog up` gives Neo4j, in the place of the tests' small ones.
FULL_SIZE = {
    "CATALOG_NEO4J_HEAP": "",
    "CATALOG_NEO4J_PAGE_CACHE": "",
    "CATALOG_NEO4J_JAVA_OPTIONS": "",
}


def open_store(stack: Stack) -> Store:
    fields = connection_env(stack.home).items()
    return Store.open(
        ConnectionSettings(**{key.removeprefix("CATALOG_").lower(): v for key, v in fields})
    )


@contextmanager
def fresh_stack(roles: str) -> Iterator[Stack]:
    with (
        tempfile.TemporaryDirectory() as home,
        private_stack(home, CATALOG_STACK_ROLES=roles, **FULL_SIZE) as stack,
    ):
        yield stack


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def bare_write(store: Store, graph: Graph) -> Callable[[], object]:
    return partial(store.db.write, WHOLE, graph=graph.id[::-1], batch=Rows(graph).whole())


def main(rounds: int = 30, large_ops: int = 100_000) -> None:
    # The ResNet-50s of the corpus. The first half warms Neo4j.
    numbers = range(0, 2 * rounds * len(corpus.ARCHITECTURES), len(corpus.ARCHITECTURES))
    corpus.prepare(numbers)
    with fresh_stack("none") as stack, open_store(stack) as store:
        migrate(store)
        bare, ours = [], []
        for number in numbers:
            bare.append(seconds(bare_write(store, corpus.load(number))))
            ours.append(seconds(partial(write_graph, store, corpus.load(number))))
        count = partial(store.db.read, "MATCH (n) RETURN count(n) AS nodes")
        before = count()[0]["nodes"]
        known = [seconds(partial(write_graph, store, corpus.load(n))) for n in numbers[rounds:]]
        added = count()[0]["nodes"] - before
        large = residual_net(large_ops // 3)
        large_seconds = seconds(partial(write_graph, store, large))
        delete_seconds = seconds(partial(delete_graph, store, large.id))

    floor, new = statistics.median(bare[rounds:]), statistics.median(ours[rounds:])
    per_op = large_seconds / len(large.ops) / (new / len(corpus.load(0).ops))
    print("| Work | Target | Measured |\n|---|---|---|")
    print(
        f"| Writing ResNet-50 to Neo4j | Within 1.5× of bare `CREATE`s | {new / floor:.2f}× "
        f"({new * 1000:.0f} ms against {floor * 1000:.0f} ms) |"
    )
    print(
        f"| Writing a known graph | No nodes | {added} nodes, "
        f"{statistics.median(known) / new:.2f}× the time of a new one |"
    )
    print(
        f"| Writing {len(large.ops):,} ops and their backward graph | Fits Neo4j's memory limit | "
        f"{large_seconds:.0f} s, {per_op:.2f}× ResNet-50's time per op; "
        f"{delete_seconds:.0f} s to delete |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--large-ops", type=int, default=100_000)
    main(**vars(parser.parse_args()))
