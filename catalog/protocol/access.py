"""The HTTP bodies about people, their own tokens, and webhooks."""

from typing import Annotated, Literal

from pydantic import AfterValidator, AnyHttpUrl, PositiveFloat, TypeAdapter, ValidationError

from catalog.protocol.registry import (
    AccessRole,
    Action,
    Answer,
    Identity,
    Label,
    Line,
    Request,
    Time,
    Token,
)

WebhookFormat = Literal["json", "slack"]
WebhookState = Literal["untried", "ok", "failing", "waiting", "paused"]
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
    state: WebhookState
    """`ok` and `failing` tell of the last attempt, and `untried` that none is on record. `waiting`
    obeys a receiver that asked for a rest. `paused` lasts until an admin resumes the webhook."""
    reason: str | None = None
    """Why it is paused, or else why the last attempt failed."""
    attempted_at: Time | None = None
    """When the last attempt was made."""
    waits_until: Time | None = None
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


class Me(Identity):
    """Who is asking, and with what."""

    person: bool
    """True for someone who signs in through the provider, and false for a token an admin made."""
    token: str | None = None
    """The token's name. Null for a session that single sign-on opened."""
    expires_at: Time | None = None
    """When this token or session ends."""


class Person(Answer):
    """Someone who has signed in through the provider."""

    name: str
    role: AccessRole | None = None
    """As of `confirmed_at`. Null if none of their groups had a role then."""
    team: str | None = None
    created_at: Time
    signed_in_at: Time
    confirmed_at: Time
    """When the provider last vouched for them. Their access lasts only for a time from then."""
    revoked_at: Time | None = None
    tokens: int
    """How many live tokens of their own they have."""
    shared_tokens: list[str]
    """The live tokens that they made for others, as an admin. Revoking them leaves these."""


class NewToken(Request):
    name: Label
    """Who uses it, as the history will show. No two live tokens share a name."""
    role: AccessRole = "reader"
    team: Label | None = None


class NewPersonalToken(Request):
    name: Label
    """What it is for, such as `laptop`. The token is named `PERSON/NAME`."""
    role: AccessRole | None = None
    """At most the person's own role, which is the default."""
    days: PositiveFloat | None = None
    """How long it lasts. CATALOG_PERSONAL_TOKEN_DAYS by default."""


class CreatedToken(Token):
    token: str
    """The secret. It is shown this once."""
