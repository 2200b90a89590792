"""Questions over HTTP as the catalog grows, and while it is being written to.

Each question is about a random layer of a random stored graph, and is sent on a kept connection.
Kinds of request that are compared take turns, so that noise falls on all alike. So does a second
catalog with only ten graphs.
"""

import argparse
import multiprocessing
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import httpx
import psutil

from benchmarks import corpus
from benchmarks.write import fresh_stack, open_store, seconds
from catalog.graph.graph import Graph
from catalog.storage.store import Store
from tests.questions.support import stored
from tests.stacks import Stack

FEW = len(corpus.ARCHITECTURES)
CLIENTS = 32
# Graphs of one architecture differ only in their shapes, so the first gives the answers for all.
reference = cache(corpus.load)


def store_graphs(stack: Stack, numbers: Iterable[int]) -> int:
    """Publish graphs, and return how many ops they have."""
    ops = 0
    with open_store(stack) as store:
        for number in numbers:
            graph = corpus.load(number)
            stored(store, graph, corpus.model_name(number), team=f"team-{number % 7}")
            ops += len(graph.ops)
    return ops


def random_layer(rng: random.Random, graphs: int) -> tuple[str, Graph, str]:
    number = rng.randrange(graphs)
    graph = reference(number % FEW)
    layer = rng.choice([module.path for module in graph.modules if module.is_layer])
    return f"/models/{corpus.model_name(number)}/versions/latest", graph, layer


def get(http: httpx.Client, route: str, **params: object) -> dict:
    return http.get(route, params=params).raise_for_status().json()


def p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20)[-1]


def question_round(stack: Stack, store: Store, graphs: int, rng: random.Random) -> dict[str, float]:
    taken = {}
    for question in ("upstream", "feeders"):
        route, _, layer = random_layer(rng, graphs)
        start = time.perf_counter()
        answer = get(stack.http, f"{route}/{question}", of=layer)
        taken[question] = time.perf_counter() - start
    taken["bolt"] = seconds(partial(store.db.read, answer["cypher"], **answer["parameters"]))
    return taken


def question_times(stack: Stack, graphs: int, rounds: int) -> list[dict[str, float]]:
    """Return the p95 of each kind of question in a small catalog, and in this one."""
    with fresh_stack("api") as small, open_store(small) as few, open_store(stack) as many:
        store_graphs(small, range(FEW))
        sides = (small, few, FEW, random.Random(0)), (stack, many, graphs, random.Random(0))
        # All but the last rounds are for Java to compile what it needs.
        turns = [[question_round(*side) for side in sides] for _ in range(4 * rounds)][-rounds:]
    return [
        {kind: p95([taken[kind] for taken in side]) for kind in side[0]}
        for side in zip(*turns, strict=True)
    ]


def catalog_times(stack: Stack, rounds: int) -> dict[str, float]:
    http, rng = stack.http, random.Random(0)
    types = sorted({m.type for n in range(FEW) for m in reference(n).modules if m.is_layer})
    route = f"/models/{corpus.model_name(0)}"

    def after_a_change() -> float:
        http.patch(route, json={"description": str(rng.random())}).raise_for_status()
        return seconds(partial(get, http, "/overview"))

    def timed(path: str, **params: object) -> float:
        return seconds(partial(get, http, path, **params))

    kinds: dict[str, Callable[[], float]] = {
        "The first overview after a change": after_a_change,
        "Overview": partial(timed, "/overview"),
        "Model list": partial(timed, "/models"),
        "Layer-type search": lambda: timed("/search", type=rng.choice(types)),
        "Setting search": partial(timed, "/search", type="Conv2d", setting="kernel_size=5"),
        "Similar models": partial(timed, f"{route}/versions/1/similar", limit=10),
    }
    times = [{kind: measure() for kind, measure in kinds.items()} for _ in range(2 * rounds)]
    return {kind: p95([taken[kind] for taken in times[rounds:]]) for kind in kinds}


def ask_until(stack: Stack, graphs: int, deadline: float, seed: int) -> Counter[str]:
    rng, outcomes = random.Random(seed), Counter[str]()
    with httpx.Client(
        base_url=stack.http.base_url, headers=stack.http.headers, timeout=60, trust_env=False
    ) as http:
        while time.monotonic() < deadline:
            route, graph, layer = random_layer(rng, graphs)
            question = rng.choice(["feeders", "consumers", "upstream", "downstream"])
            try:
                items = get(http, f"{route}/{question}", of=layer)["items"]
            except httpx.HTTPError:
                outcomes["errors"] += 1
                continue
            right = [item["path"] for item in items] == getattr(graph, question)(layer)
            outcomes["right" if right else "wrong"] += 1
    return outcomes


def publish_until(stack: Stack, numbers: range, duration: float) -> Counter[str]:
    """Publish new graphs at an even pace, and ask each as soon as it is in."""
    start, outcomes = time.monotonic(), Counter[str]()
    for done, number in enumerate(numbers):
        time.sleep(max(0, start + duration * done / len(numbers) - time.monotonic()))
        if time.monotonic() > start + duration:
            break
        graph, route = corpus.load(number), f"/models/{corpus.model_name(number)}"
        try:
            body, kind = f'{{"graph": {graph.to_json()}}}', {"Content-Type": "application/json"}
            stack.http.post(f"{route}/publish", content=body, headers=kind).raise_for_status()
            edges = get(stack.http, f"{route}/versions/latest/edges")["items"]
        except httpx.HTTPError:
            outcomes["errors"] += 1
            continue
        right = [(e["source"], e["target"]) for e in edges] == sorted(graph.edges())[:1000]
        outcomes["written" if right else "wrong"] += 1
    return outcomes


def under_load(stack: Stack, graphs: int, new: range, duration: float) -> str:
    processes = {name: psutil.Process(stack.pid(name)) for name in ("api", "neo4j")}
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        deadline = time.monotonic() + duration
        work = [pool.submit(ask_until, stack, graphs, deadline, seed) for seed in range(CLIENTS)]
        work.append(pool.submit(publish_until, stack, new, duration))
        memory = []
        for _ in range(4):
            time.sleep(duration / 4)
            memory.append({name: p.memory_info().rss for name, p in processes.items()})
        total = sum((future.result() for future in work), Counter[str]())
    growth = {name: memory[-1][name] / memory[0][name] for name in processes}
    return (
        f"{total['errors']} errors and {total['wrong']} wrong in "
        f"{total['right'] + total['wrong']:,} answers, {total['written']} graphs written. From the "
        f"first quarter to the end, memory is {growth['api']:.2f}× in the API and "
        f"{growth['neo4j']:.2f}× in Neo4j"
    )


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_blocks * 512 for file in folder.rglob("*") if file.is_file())


def database_bytes(folder: Path) -> Counter[str]:
    """Return the size of each of Neo4j's store files. `schema` is the indexes."""
    return Counter(
        {
            path.name: folder_bytes(path) if path.is_dir() else path.stat().st_blocks * 512
            for path in folder.iterdir()
        }
    )


def main(graphs: int = 1000, load_seconds: float = 120, rounds: int = 500) -> None:
    new = range(graphs, graphs + round(load_seconds / 2))
    corpus.prepare(range(new.stop))
    spawn = multiprocessing.get_context("spawn")
    with fresh_stack("api") as stack, open_store(stack) as store:
        publish = partial(store_graphs, Stack(stack.home))
        with ProcessPoolExecutor(2, spawn) as pool:
            ops = sum(pool.map(publish, [range(half, graphs, 2) for half in (0, 1)]))
        few, many = question_times(stack, graphs, rounds)
        lists = catalog_times(stack, max(rounds // 10, 20))
        files = folder_bytes(Path(stack.env["CATALOG_FILES_URL"]))
        load = under_load(stack, graphs, new, load_seconds)
        ops_in_all = store.db.read("MATCH (op:Op) RETURN count(op) AS ops")[0]["ops"]
        stack.down()  # So that all is on disk.
        database = database_bytes(stack.home / "neo4j/data/databases/neo4j")

    def ratio(taken: float, base: float) -> str:
        return f"{taken / base:.2f}× ({taken * 1000:.1f} ms against {base * 1000:.1f} ms)"

    print("| Work | Target | Measured |\n|---|---|---|")
    for question in ("feeders", "upstream"):
        print(
            f"| `{question}` with {graphs:,} graphs | p95 within 1.3× of that with {FEW} | "
            f"{ratio(many[question], few[question])} |"
        )
    print(
        f"| `feeders` over HTTP | p95 within 3× of Bolt | {ratio(many['feeders'], many['bolt'])} |"
    )
    for kind, taken in lists.items():
        target = "None" if kind == "Similar models" else "p95 within 10× of `feeders`"
        print(f"| {kind}, {graphs:,} models | {target} | {ratio(taken, many['feeders'])} |")
    print(
        f"| {CLIENTS} clients and a writer, {load_seconds:g} s | No fault, level memory | {load} |"
    )
    print(
        f"| Bytes stored per op | None | {database.total() / ops_in_all:,.0f} in Neo4j and "
        f"{files / ops:,.0f} in files, at {ops / graphs:.0f} ops a graph |"
    )
    parts = (f"{size / ops_in_all:,.0f} in {name}" for name, size in database.most_common(7))
    print(f"| Of those in Neo4j | None | {', '.join(parts)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=1000)
    parser.add_argument("--load-seconds", type=float, default=120)
    parser.add_argument("--rounds", type=int, default=500)
    main(**vars(parser.parse_args()))
