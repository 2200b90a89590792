"""Writing to a terminal. Results go to standard output, and all else to standard error."""

import re
import sys

# As with diff and grep: 1 is an answer ("they differ"), and 2 is a failure to give one.
EXIT_FOUND = 1
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130

# Controls other than tab and newline, and the marks that reorder text on the screen.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out control characters, so that a name or a log cannot steer the terminal."""
    return _UNSAFE.sub(
        lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n")
    )


def say(text: str = "") -> None:
    """Print part of the result."""
    print(printable(text))


def note(text: str) -> None:
    """Print progress, a warning or an error, after whatever was said so far."""
    sys.stdout.flush()
    print(printable(text), file=sys.stderr, flush=True)
