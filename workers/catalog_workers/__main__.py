"""Run a worker: `python -m catalog_workers --device D --queue Q`."""

import argparse
import logging
import sys

from catalog.errors import CatalogError
from catalog.jobs.routing import DEFAULT_QUEUE, check_queue, check_worker_device
from catalog.logs import configure_logging
from catalog_workers.app import serve


def main() -> int:
    parser = argparse.ArgumentParser("python -m catalog_workers", description="Run a worker.")
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    parser.add_argument("--queue", default=DEFAULT_QUEUE)
    arguments = parser.parse_args()
    try:
        configure_logging("worker")
        serve(check_worker_device(arguments.device), check_queue(arguments.queue))
    except CatalogError as error:
        logging.getLogger("catalog_workers").error("%s", error)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
