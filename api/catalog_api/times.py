"""Times as people give them in a query: a month, a day or an instant. UTC unless they say."""

import re
from datetime import UTC, datetime, timedelta

from catalog.errors import InvalidInput

HELP = "A month (`2026-03`), a day (`2026-03-15`) or an ISO 8601 time. UTC unless it has an offset."
TICK = timedelta(microseconds=1)


def period(text: str) -> tuple[datetime, datetime]:
    """Return the first moment that `text` covers, and the first after it."""
    try:
        if re.fullmatch(r"\d{4}-\d\d", text):
            start = datetime.fromisoformat(f"{text}-01").replace(tzinfo=UTC)
            return start, (start + timedelta(days=31)).replace(day=1)
        # The "+" of an offset arrives as a space when nobody escaped it.
        start = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text))
        start = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)
        return start, start + (timedelta(days=1) if len(text) <= len("2026-03-15") else TICK)
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{text[:80]!r} is not a time. Write 2026-03, 2026-03-15 or 2026-03-15T12:00:00Z."
        ) from None
