"""Check style, types and the rules on imports, in Python and in the dashboard."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from environment import BIN, PYTHON, ROOT, install, run


def check_python():
    for tool, *arguments in (
        ("ruff", "check"),
        ("ruff", "format", "--check"),
        ("lint-imports",),
        ("mypy",),
    ):
        run(BIN / tool, *arguments, cwd=ROOT)


def check_dashboard():
    find_node = "from catalog.stack.node import path_with_node; print(path_with_node())"
    path = subprocess.check_output([PYTHON, "-c", find_node], text=True).strip()
    dashboard = {"cwd": ROOT / "api/dashboard", "env": {**os.environ, "PATH": f"{BIN}:{path}"}}
    run("npm", "install", "--no-save", "--ignore-scripts", "--no-audit", "--no-fund", **dashboard)
    for check in ("lint", "typecheck", "types:check", "test"):
        run("npm", "run", check, **dashboard)


def main():
    os.environ["CATALOG_DASHBOARD"] = "require"
    install("dev")
    with ThreadPoolExecutor() as pool:
        for check in [pool.submit(check_python), pool.submit(check_dashboard)]:
            check.result()


if __name__ == "__main__":
    main()
