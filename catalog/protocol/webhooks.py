"""The HTTP bodies about webhooks and their deliveries."""

from typing import Annotated, Literal

from pydantic import AfterValidator, AnyHttpUrl, TypeAdapter, ValidationError

from catalog.protocol.registry import Action, Answer, Line, Request, Time

WebhookFormat = Literal["json", "slack"]
DeliveryStatus = Literal["pending", "delivered", "failed"]


def _http_url(text: str) -> str:
    try:
        return str(TypeAdapter(AnyHttpUrl).validate_python(text))
    except ValidationError:
        raise ValueError("must be an address such as https://ci.example.com/hook") from None


class NewWebhook(Request):
    url: Annotated[Line, AfterValidator(_http_url)]
    events: list[Action] = []
    """The history's actions to send. With none, all are sent."""
    format: WebhookFormat = "json"
    """`slack` sends `{"text": ...}`, as Slack's incoming webhooks take."""


class Webhook(Answer):
    id: str
    url: str | None
    """Without any user name and password. Null if the file store has lost it."""
    events: list[Action]
    format: WebhookFormat
    created_at: Time
    created_by: str
    pending: int
    """How many deliveries wait to be sent or retried."""
    failed: int


class CreatedWebhook(Webhook):
    secret: str
    """What deliveries are signed with. It is shown this once."""


class Delivery(Answer):
    id: str
    """The `webhook-id` header, which is the same in every attempt."""
    webhook: str
    action: Action | Literal["test"]
    model: str | None = None
    version: int | None = None
    alias: str | None = None
    status: DeliveryStatus
    attempts: int
    created_at: Time
    attempted_at: Time | None = None
    due_at: Time | None = None
    """When the next attempt starts."""
    response_status: int | None = None
    error: str | None = None
    """Why the last attempt failed."""
