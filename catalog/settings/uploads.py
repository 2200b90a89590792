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
    model_file_bytes: PositiveInt = 16 * 1024**3
    """Largest upload of a saved model or of weights, and the most that it may expand to."""
    archive_files: PositiveInt = 20_000
    """Most entries in a zip."""
    archive_depth: PositiveInt = 40
    """Most folders around a file in a zip."""
    unisolated_code: Literal["local", "allow", "refuse"] = "local"
    """Whether submitted code may go to a worker that cannot isolate it. `local` allows that only
    while the API is reached over loopback alone. Set it on the API."""

    def upload_limit(self, is_model: bool) -> tuple[int, str]:
        """The most bytes in an upload, and the variable that sets it."""
        if is_model:
            return self.model_file_bytes, "CATALOG_MODEL_FILE_BYTES"
        return self.upload_bytes, "CATALOG_UPLOAD_BYTES"

    def expansion_limit(self, is_model: bool) -> tuple[int, str]:
        """The same, for what a zip expands to."""
        return (
            self.upload_limit(True) if is_model else (self.archive_bytes, "CATALOG_ARCHIVE_BYTES")
        )
