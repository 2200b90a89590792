"""Limits on submitted code, and the rule for running it without isolation."""

from typing import Literal

from pydantic import PositiveInt

from catalog.settings.base import Section


class UploadSettings(Section):
    """Submitted code"""

    upload_bytes: PositiveInt = 1024**3
    """Largest `.py` file or zip."""
    archive_bytes: PositiveInt = 4 * 1024**3
    """Most that a zip may expand to."""
    archive_files: PositiveInt = 20_000
    """Most entries in a zip."""
    archive_depth: PositiveInt = 40
    """Most folders around a file in a zip."""
    unisolated_code: Literal["local", "allow", "refuse"] = "local"
    """Whether submitted code may go to a worker that cannot isolate it. `local` allows that only
    while the API is reached over loopback alone. Set it on the API."""
