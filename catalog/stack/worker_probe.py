"""A container's health check: exit 0 if a worker on this host has a fresh heartbeat."""

import sys

from catalog.settings.connections import ConnectionSettings
from catalog.stack.health import worker_fault

if __name__ == "__main__":
    sys.exit(worker_fault(ConnectionSettings.load()))
