"""The one exception tree. Each message names the cause and the fix.

`status` and `code` carry an error over HTTP, so a client raises the class that the server did.
"""

from collections.abc import Iterable


class CatalogError(Exception):
    """Base of every error that torch-catalog raises on purpose."""

    status = 500
    code = "error"


class InvalidInput(CatalogError, ValueError):
    """An argument, file or request is malformed."""

    status = 422
    code = "invalid-input"


class InvalidDocument(InvalidInput):
    """A graph document is malformed, or contradicts itself."""

    code = "invalid-document"


class InvalidQuery(InvalidInput):
    """A Cypher query does not parse, or does something other than read."""

    status = 400
    code = "invalid-query"


class TraceError(CatalogError):
    """A model could not be built or traced."""

    status = 422
    code = "trace-failed"


class NotFound(CatalogError, LookupError):
    """No model, version, layer, job or source has that name."""

    status = 404
    code = "not-found"


class Conflict(CatalogError):
    """The request does not fit the present state, as when a version is not ready."""

    status = 409
    code = "conflict"


class PreconditionFailed(Conflict):
    """A conditional write found that its record had changed, or exists already."""

    status = 412
    code = "precondition-failed"


class Unauthorized(CatalogError):
    """The token is missing, unknown or revoked."""

    status = 401
    code = "unauthorized"


class Forbidden(CatalogError):
    """The token's role or team does not allow this."""

    status = 403
    code = "forbidden"


class TooLarge(CatalogError):
    """Something is over a limit; the message names the setting."""

    status = 413
    code = "too-large"


class Busy(CatalogError):
    """Every slot for this kind of work is taken; try again shortly."""

    status = 429
    code = "busy"


class TimedOut(CatalogError):
    """The work ran past its time limit and was stopped."""

    status = 408
    code = "timed-out"


class Unavailable(CatalogError):
    """A service cannot be reached."""

    status = 503
    code = "unavailable"


class DiskFull(Unavailable):
    """A disk has no room for a write. Reads go on, and writes resume when there is room."""

    status = 507
    code = "disk-full"


class Damaged(CatalogError):
    """A stored file no longer matches its digest."""

    code = "damaged"


def unknown(kind: str, name: str, known: Iterable[str], hint: str = "") -> NotFound:
    """Return the error for a name that is not among `known`, with the nearest ones."""
    from difflib import get_close_matches

    names = [candidate for candidate in known if candidate]
    endings = [candidate for candidate in names if candidate.endswith(f".{name}")]
    nearest = list(dict.fromkeys(endings[:3] + get_close_matches(name[:200], names, cutoff=0.5)))
    parts = [f"There is no {kind} {name!r}."]
    if nearest:
        parts.append(f"Nearest: {', '.join(nearest)}.")
    return NotFound(" ".join([*parts, hint]).strip())
