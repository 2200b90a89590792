"""The `catalog` command."""

import os
import sys

from catalog.cli.output import EXIT_ERROR, EXIT_INTERRUPTED, note
from catalog.errors import CatalogError


def main() -> None:
    """Run one command. A failure ends with one message and no traceback."""
    # httpx loads Rich and Pygments for a command line of its own, unless this import
    # fails. They take longer to load than most questions take to answer.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """Run the command that `arguments` name, and return its exit status."""
    try:
        from catalog.cli.commands import dispatch

        status = dispatch(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        note("Interrupted.")
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        _settle_output()  # The reader has left, as `head` does.
        return 1
    except Exception as error:
        if os.environ.get("CATALOG_DEBUG"):
            raise
        _settle_output()
        note(f"Error: {_describe(error)}")
        return EXIT_ERROR
    return status


def _settle_output() -> None:
    """Drop output that cannot be written, of which Python would complain again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _describe(error: Exception) -> str:
    if isinstance(error, CatalogError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return (
        f"{type(error).__name__}: {error}\n"
        "This is a fault in torch-catalog. Set CATALOG_DEBUG=1 to see where."
    )
