"""What the services log."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from catalog.settings.base import Section


class LogSettings(Section):
    """Logs"""

    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)
    ] = "info"
    """The least severe level that is logged: `debug`, `info`, `warning` or `error`."""
