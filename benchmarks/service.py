"""Starting, asking, publishing and submitting, against another installation of the catalog.

    python -m benchmarks.service --against path/to/other/.venv/bin/python

Each installation has a stack with the default settings, and traces its own graphs. The two take
turns, and each figure is a median of wall time. The CPU time is that of all the stack's processes.

    start    `catalog up` on a home that holds ResNet-18, until `feeders` has answered by call
    ask      the first `feeders` after that start, against the same once it has run 300 times
    publish  a new Llama with 32 narrow blocks, over HTTP, after five others
    submit   a new ResNet-50, until `feeders` has answered, after three others
    size     what Neo4j's files grow by with ten more such Llamas, for each of their ops
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks.scale import folder_bytes
from catalog.stack.state import read_state
from tests.stacks import SMALL, Stack

_TRACE_LLAMAS = """
import sys, torch, catalog
from transformers import LlamaConfig, LlamaForCausalLM

for number in map(int, sys.argv[2:]):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=100 + number, num_hidden_layers=32, use_cache=False, **sizes)
    graph = catalog.trace(LlamaForCausalLM(config).eval(), torch.ones(1, 8, dtype=torch.long))
    open(f"{sys.argv[1]}/llama-{number}.json", "w").write(graph.to_json())
"""
_SUBMIT = """
import sys, time, catalog

client, started = catalog.Client(), time.perf_counter()
client.submit("torchvision:resnet50", arguments={"num_classes": int(sys.argv[1])})
assert client.feeders("resnet50", "layer2.1.bn1")["items"][0]["path"] == "layer2.1.conv1"
print(time.perf_counter() - started)
"""
_FIRST_PUBLISHED, _FIRST_SUBMITTED, _FIRST_ASKED = 5, 3, 300


class Installation:
    """A Python that has the catalog, its stack, and the seconds that each kind of work took."""

    def __init__(self, python: str, folder: Path) -> None:
        self.python, self.folder = python, folder
        defaults = dict.fromkeys(SMALL, "") | {"CATALOG_STACK_DEVICES": "cpu"}
        # Bytecode is cached, as it is once installed.
        bytecode = {"PYTHONPYCACHEPREFIX": str(folder / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
        command = (python, "-P", "-m", "catalog.cli")
        self.stack = Stack(folder / "home", command, **defaults, **bytecode)
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.bytes_per_op: float | None = None

    def run(self, code: str, *arguments: object) -> str:
        command = [self.python, "-P", "-c", code, *map(str, arguments)]
        return subprocess.check_output(command, env=self.stack.environ, text=True)

    def ask(self, by: str = "call") -> float:
        route = "/models/resnet18/versions/latest/feeders"
        http, started = self.stack.http, time.perf_counter()
        answer = http.get(route, params={"of": "layer2.1.bn1", "by": by}).raise_for_status()
        elapsed = time.perf_counter() - started
        assert [item["path"] for item in answer.json()["items"]] == ["layer2.1.conv1"]
        return elapsed

    def send(self, number: int) -> None:
        body = b'{"graph": %s}' % (self.folder / f"llama-{number}.json").read_bytes()
        kind = {"Content-Type": "application/json"}
        self.stack.http.post("/models/llama/publish", content=body, headers=kind).raise_for_status()

    def stored_bytes(self) -> int:
        """Stop the stack, so that all is on disk, and return the size of Neo4j's files."""
        self.stack.down()
        return folder_bytes(self.stack.home / "neo4j/data/databases/neo4j")

    def cpu_seconds(self) -> float:
        if (state := read_state(self.stack.home)) is None:
            return 0
        supervisor = psutil.Process(state["supervisor"]["pid"])
        return sum(sum(p.cpu_times()[:4]) for p in (supervisor, *supervisor.children(True)))

    @contextmanager
    def timed(self, work: str) -> Iterator[None]:
        cpu, started = self.cpu_seconds(), time.perf_counter()
        yield
        self.seconds[work].append(time.perf_counter() - started)
        self.seconds[f"{work}: CPU time"].append(self.cpu_seconds() - cpu)
        print(f"{self.python}: {work}: {self.seconds[work][-1]:.2f} s", file=sys.stderr)


def start(sides: list[Installation], rounds: int) -> None:
    for side in sides:
        side.stack.down()
    for _ in range(rounds):
        for side in sides:
            with side.timed("`catalog up`, to the first answer by call"):
                side.stack.up()
                side.seconds["The first question, by call"].append(side.ask())
            side.seconds["The second question, by module"].append(side.ask("module"))
            side.stack.down()
    for side in sides:
        side.stack.up()


def ask(sides: list[Installation], rounds: int) -> None:
    for by in ("call", "module"):
        for turn in range(_FIRST_ASKED + 60 * rounds):
            for side in sides:
                elapsed = side.ask(by)
                if turn >= _FIRST_ASKED:
                    side.seconds[f"A warm question, by {by}"].append(elapsed)


def publish(sides: list[Installation], rounds: int) -> None:
    for side in sides:
        side.run(_TRACE_LLAMAS, side.folder, *range(_FIRST_PUBLISHED + rounds))
        for number in range(_FIRST_PUBLISHED):
            side.send(number)
    for number in range(_FIRST_PUBLISHED, _FIRST_PUBLISHED + rounds):
        for side in sides:
            with side.timed("Publishing a new 32-block Llama"):
                side.send(number)


def submit(sides: list[Installation], rounds: int) -> None:
    for turn in range(_FIRST_SUBMITTED + rounds):
        for side in sides:
            elapsed = float(side.run(_SUBMIT, 1001 + turn))
            if turn >= _FIRST_SUBMITTED:
                side.seconds["Submit to first answer, ResNet-50"].append(elapsed)


def size(sides: list[Installation], rounds: int) -> None:
    numbers = range(1000, 1010)
    for side in sides:
        side.run(_TRACE_LLAMAS, side.folder, *numbers)
        ops = len(json.loads((side.folder / "llama-1000.json").read_bytes())["ops"]) * len(numbers)
        before = side.stored_bytes()
        side.stack.up()
        for number in numbers:
            side.send(number)
        side.bytes_per_op = (side.stored_bytes() - before) / ops
        side.stack.up()


WORK: dict[str, Callable[[list[Installation], int], None]] = {
    work.__name__: work for work in (start, ask, publish, submit, size)
}


def report(sides: list[Installation]) -> None:
    medians = [{work: statistics.median(s) for work, s in side.seconds.items()} for side in sides]
    ours, theirs = medians[0], medians[-1]
    print("| Work | This installation | The other | Ratio |\n|---|--:|--:|--:|")
    for work in ours:
        a, b = ours[work], theirs[work]
        print(f"| {work} | {a * 1000:,.1f} ms | {b * 1000:,.1f} ms | {a / b:.2f}× |")
    cold, warm = "The first question, by call", "A warm question, by call"
    if cold in ours and warm in ours:
        a, b = (side[cold] / side[warm] for side in (ours, theirs))
        print(f"| The first question against a warm one | {a:.1f}× | {b:.1f}× | |")
    if (a := sides[0].bytes_per_op) and (b := sides[-1].bytes_per_op):
        print(f"| Neo4j's bytes for an op of that Llama | {a:,.0f} | {b:,.0f} | {a / b:.2f}× |")


def main(only: list[str], against: str | None, rounds: int) -> None:
    with ExitStack() as cleanup:
        sides = []
        for python in filter(None, (sys.executable, against)):
            side = Installation(python, Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
            cleanup.callback(side.stack.down)
            side.stack.up()
            side.stack.run("submit", "torchvision:resnet18")
            sides.append(side)
        for name in only:
            WORK[name](sides, rounds)
        report(sides)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--against", metavar="PYTHON", help="by default, no other")
    parser.add_argument("--rounds", type=int, default=5)
    main(**vars(parser.parse_args()))
