"""From a fresh clone to a first answer: install, start the catalog, and ask about ResNet-18."""

import argparse
import os
import subprocess

from scripts.environment import BIN, install, run

CATALOG = BIN / "catalog"


def catalog(*arguments):
    print("\n$ catalog", *arguments)
    run(CATALOG, *arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, help="as for `catalog up`")
    port = parser.parse_args().port
    install()
    # This is about the local stack, even for someone whose shell points at their team's.
    for name in ("CATALOG_URL", "CATALOG_TOKEN"):
        os.environ.pop(name, None)
    catalog("up", "--detach", *(["--port", str(port)] if port else []))
    question = ("feeders", "resnet18", "layer2.1.bn1")
    if subprocess.run([CATALOG, *question], capture_output=True).returncode:
        catalog("submit", "torchvision:resnet18")
    catalog(*question)
    print("\nThe catalog is still running: open the sign-in link above, or go on here.")
    print("  source", os.path.relpath(BIN / "activate"))
    print("  catalog --help")


if __name__ == "__main__":
    main()
