"""How webhooks are delivered."""

from typing import Annotated, Any

from pydantic import PositiveFloat, PositiveInt, field_validator
from pydantic_settings import NoDecode

from catalog.settings.base import Section


class WebhookSettings(Section):
    """Webhooks"""

    webhook_timeout_seconds: PositiveFloat = 10
    """How long a receiver has to answer, from connecting to the end of its headers."""
    webhook_retry_seconds: Annotated[tuple[PositiveFloat, ...], NoDecode] = (
        *(5, 30, 300, 1800),
        *(7200, 18_000, 36_000, 86_400, 86_400),
    )
    """The pauses between attempts, as in `5,30,300`. After the last, a delivery has failed."""
    webhook_poll_seconds: PositiveFloat = 1
    """How often the API looks for deliveries that are due."""
    webhook_kept_days: PositiveFloat = 30
    """How long the record of a finished delivery is kept."""
    webhook_diff_lines: PositiveInt = 20
    """The most lines of a diff in one delivery. It says how many were left out."""
    max_webhooks: PositiveInt = 100
    """How many webhooks a catalog can have. Each may take a thread of every API process."""

    @field_validator("webhook_retry_seconds", mode="before")
    @classmethod
    def _split_commas(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) else value
