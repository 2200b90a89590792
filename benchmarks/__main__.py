"""Runs the benchmarks, each in a process of its own. Name some to run only those."""

import argparse
import subprocess
import sys

# `zoo` takes much the longest, so it comes last.
NAMES = (
    "exactness",
    "exported",
    "tracer",
    "cli",
    "write",
    "service",
    "throughput",
    "scale",
    "large",
    "profiles",
    "operators",
    "libraries",
    "axes",
    "checks",
    "zoo",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
chosen = parser.parse_args().names or NAMES
if unknown := sorted(set(chosen) - set(NAMES)):
    parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(NAMES)}")

failed = []
for name in chosen:
    print(f"\n## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
