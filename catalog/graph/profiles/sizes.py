"""Reads an amount of memory as people write it."""

import re

from catalog.errors import InvalidInput

_AMOUNT = re.compile(r"(\d{1,19}(?:\.\d{1,9})?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE | re.ASCII)


def parse_bytes(amount: int | float | str) -> int:
    """Return the bytes of "24GiB", "16 GB" or a plain number. GB are 10⁹ bytes, and GiB 2³⁰."""
    found = _AMOUNT.fullmatch(amount.strip() if isinstance(amount, str) else f"{amount:.0f}")
    if found:
        number, prefix, binary = found.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        count = int(float(number) * (1024 if binary else 1000) ** power)
        if 0 < count < 2**63:
            return count
    raise InvalidInput(f"{amount!r} is not an amount of memory. Write it as in 24GiB or 512MB.")
