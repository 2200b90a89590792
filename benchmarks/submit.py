"""From submitting ResNet-50 to the first answer about it, against `import torchvision`.

Each submission has another number of classes, so its graph is new and has to be written. The
stack has served a few jobs before. The two take turns, and each figure is a median of wall time.
A new stack's first job is compared with its second on several stacks, since one pair varies much.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import catalog
from tests.stacks import private_stack

ROUNDS = 7
WARM_UP = 3
NEW_STACKS = 5
# Java as `catalog up` runs it, and not as the tests do.
USUAL = {
    "CATALOG_WARM_UP": "",
    "CATALOG_NEO4J_JAVA_OPTIONS": "",
    "CATALOG_NEO4J_HEAP": "",
    "CATALOG_NEO4J_PAGE_CACHE": "",
}

_classes = count(1001)


def submit_and_ask(client: catalog.Client) -> float:
    started = time.perf_counter()
    client.submit("torchvision:resnet50", arguments={"num_classes": next(_classes)})
    answer = client.feeders("resnet50", "layer2.1.bn1")
    elapsed = time.perf_counter() - started
    if [item["path"] for item in answer["items"]] != ["layer2.1.conv1"]:
        raise SystemExit(f"Wrong answer: {answer}")
    return elapsed


def import_torchvision() -> float:
    """Timed inside the process, so that neither its start nor its slow exit counts."""
    code = (
        "import time; t = time.perf_counter(); import torchvision; print(time.perf_counter() - t)"
    )
    return float(subprocess.check_output([sys.executable, "-c", code]))


@contextmanager
def new_stack() -> Iterator[catalog.Client]:
    with tempfile.TemporaryDirectory() as home, private_stack(Path(home), **USUAL) as stack:
        yield catalog.Client(stack.url, stack.token)


def first_two_jobs() -> tuple[float, float]:
    with new_stack() as client:
        return submit_and_ask(client), submit_and_ask(client)


def main() -> None:
    pairs = [first_two_jobs() for _ in range(NEW_STACKS - 1)]
    with new_stack() as client:
        first, second, *_ = (submit_and_ask(client) for _ in range(WARM_UP))
        pairs.append((first, second))
        rounds = [(import_torchvision(), submit_and_ask(client)) for _ in range(ROUNDS)]
        in_a_row = statistics.median(submit_and_ask(client) for _ in range(ROUNDS))
    bare, idle = map(statistics.median, zip(*rounds, strict=True))
    print("| Work | Target | Measured |\n|---|---|---|")
    for work, target, seconds in (
        (
            "Submit to first answer, ResNet-50, idle CPU worker, new graph",
            "2× as fast as `import torchvision`",
            idle,
        ),
        ("The same, one job straight after another", "The same", in_a_row),
    ):
        print(
            f"| {work} | {target} | {bare / seconds:.1f}× ({seconds:.2f} s against {bare:.2f} s) |"
        )
    ratios = sorted(first / second for first, second in pairs)
    print(
        "| The first job of a new stack | Within 2× of its second | "
        f"{statistics.median(ratios):.1f}× (from {ratios[0]:.1f}× to {ratios[-1]:.1f}×) |"
    )


if __name__ == "__main__":
    main()
