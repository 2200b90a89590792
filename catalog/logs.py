"""Structured logs for the services: one JSON object a line, on standard error.

Fields go in `extra`: `logger.info("job finished", extra={"job": job_id})`.
"""

import json
import logging
from datetime import UTC, datetime

from catalog.redaction import mask
from catalog.settings.connections import LogSettings

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry.update((key, value) for key, value in vars(record).items() if key not in _STANDARD)
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        # ASCII escapes keep users' newlines and terminal codes from forging a line.
        return json.dumps({key: _masked(value) for key, value in entry.items()}, default=str)


def _masked(value: object) -> object:
    """A library may log a URL with its password."""
    return mask(value) if isinstance(value, str) else value


def configure_logging(service: str) -> None:
    """Send every log record and warning of this process to standard error as JSON."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(service))
    logging.basicConfig(level=LogSettings.load().log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    # The driver logs each failed connection, and at debug level every parameter.
    logging.getLogger("neo4j").setLevel(logging.CRITICAL)
    # These log each request's address, and a webhook's is a secret.
    for name in ("httpx", "httpcore"):
        logging.getLogger(name).setLevel(logging.WARNING)
