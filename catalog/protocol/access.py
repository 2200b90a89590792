"""The HTTP bodies about people and their own tokens."""

from pydantic import PositiveFloat

from catalog.protocol.registry import AccessRole, Answer, Identity, Label, Request, Time, Token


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
    """As of their last sign-in. Null if none of their groups had a role then."""
    team: str | None = None
    created_at: Time
    signed_in_at: Time
    revoked_at: Time | None = None
    tokens: int
    """How many live tokens of their own they have."""
    shared_tokens: list[str]
    """The live tokens that they made for others, as an admin. Revoking them leaves these."""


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
