"""`catalog feeders` as a whole process, against a Python that only imports httpx and click.

The two take turns, so that a change in the machine's load falls on both. Each figure is the median
wall time, from start to exit.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.stacks import private_stack

ROUNDS = 30
WARM_UP = 5


def seconds(command: list[str], environ: dict[str, str], expected: str = "") -> float:
    started = time.perf_counter()
    done = subprocess.run(command, env=environ, capture_output=True, text=True, check=True)
    elapsed = time.perf_counter() - started
    if expected not in done.stdout:
        raise SystemExit(f"{command} printed {done.stdout!r}")
    return elapsed


def main() -> None:
    script = Path(sys.executable).with_name("catalog")
    question = [str(script), "feeders", "resnet18", "layer2.1.bn1"]
    imports = [sys.executable, "-c", "import httpx, click"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        private_stack(Path(scratch, "home"), CATALOG_STACK_ROLES="api") as stack,
    ):
        stack.run("publish", "torchvision:resnet18")
        # Both get cached bytecode, as they have once installed.
        environ = stack.environ | {"PYTHONPYCACHEPREFIX": str(Path(scratch, "bytecode"))}
        environ.pop("PYTHONDONTWRITEBYTECODE", None)
        rounds = [
            (seconds(question, environ, "layer2.1.conv1"), seconds(imports, environ))
            for _ in range(WARM_UP + ROUNDS)
        ]
    ours, bare = (statistics.median(times) for times in zip(*rounds[WARM_UP:], strict=True))
    print("| Work | Target | Measured |\n|---|---|---|")
    print(
        '| `catalog feeders` as a whole process | Within 1.5× of `python -c "import httpx, click"` '
        f"| {ours / bare:.2f}× ({ours * 1000:.0f} ms against {bare * 1000:.0f} ms) |"
    )


if __name__ == "__main__":
    main()
