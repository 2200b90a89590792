"""A container's health check: exit 0 if a worker on this host has a fresh heartbeat."""

import sys

from catalog.settings.connections import ConnectionSettings
from catalog.stack.health import workers_here

if __name__ == "__main__":
    sys.exit(0 if workers_here(ConnectionSettings.load()) else "No worker here has a heartbeat.")
