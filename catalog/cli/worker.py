"""`catalog worker`."""

import os
import shutil
import sys
from typing import Annotated

import typer

from catalog.errors import InvalidInput

# Without the last, a worker on another host would keep documents where the API never looks.
_CONNECTIONS = ("CATALOG_NEO4J_URL", "CATALOG_REDIS_URL", "CATALOG_FILES_URL")


def worker(
    device: Annotated[str, typer.Option(help="cpu or cuda:N. Run one worker for each.")] = "cpu",
    queue: Annotated[
        str, typer.Option(help="Take only the jobs that were submitted with this --queue.")
    ] = "default",
) -> None:
    """Run one more worker, here or on another host.

    It joins the catalog that CATALOG_NEO4J_URL, CATALOG_REDIS_URL and CATALOG_FILES_URL name, or
    else the one that `catalog up` runs on this machine.
    """
    from catalog.jobs.routing import check_queue, check_worker_device
    from catalog.stack import connection_env
    from catalog.stack.programs import bubblewrap

    options = ["--device", check_worker_device(device), "--queue", check_queue(queue)]
    environment = {name: value for name, value in os.environ.items() if value}
    if "CATALOG_NEO4J_URL" not in environment or "CATALOG_REDIS_URL" not in environment:
        environment = {**connection_env(), **environment}
    if missing := [name for name in _CONNECTIONS if name not in environment]:
        raise InvalidInput(
            f"A worker needs a catalog to join. Run `catalog up` here, or set {', '.join(missing)}."
        )
    wants_namespaces = environment.get("CATALOG_ISOLATION", "auto") in ("auto", "namespaces")
    has_one = "CATALOG_BWRAP" in environment or shutil.which("bwrap")
    if wants_namespaces and not has_one and (program := bubblewrap()):
        environment["CATALOG_BWRAP"] = str(program)
    sys.stdout.flush()
    os.execve(
        sys.executable, [sys.executable, "-P", "-m", "catalog_workers", *options], environment
    )
