"""The background process of `catalog up --detach`."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from catalog.errors import CatalogError
from catalog.stack.control import ALREADY_RUNNING, STARTED
from catalog.stack.processes import log_path
from catalog.stack.supervisor import serve


def main(home: Path, host: str | None, port: int | None, temporary: bool) -> None:
    def report(outcome: str) -> None:
        with suppress(OSError):  # the command that waited for it may have been killed
            os.write(sys.stdout.fileno(), outcome.encode(errors="replace"))

    def daemonize() -> None:
        report(STARTED)
        os.chdir(home)
        with log_path(home, "supervisor").open("ab") as log:
            os.dup2(log.fileno(), sys.stderr.fileno())
            os.dup2(log.fileno(), sys.stdout.fileno())

    try:
        if not serve(home, host, port, daemonize, temporary=temporary):
            report(ALREADY_RUNNING)
    except CatalogError as error:
        report(str(error))
    except KeyboardInterrupt:
        report("The stack was stopped while it started.")


if __name__ == "__main__":
    main(
        Path(sys.argv[1]),
        sys.argv[2] or None,
        int(sys.argv[3]) or None,
        "temporary" in sys.argv[4:],
    )
