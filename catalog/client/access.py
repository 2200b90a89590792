"""Tokens and people."""

from catalog.client.connection import Body, Connected, route


class Access(Connected):
    def whoami(self) -> Body:
        """Whom this token speaks for: `name`, `role`, `team`, and when it expires."""
        return self._connection.get("/me")

    def create_token(self, name: str, role: str = "reader", team: str | None = None) -> Body:
        """Make a token, whose secret is in `token` this once. For admins."""
        body = {"name": name, "role": role, "team": team}
        return self._connection.call("POST", "/tokens", json=body)

    def tokens(self, *, revoked: bool = False, own: bool = False) -> Body:
        """The live tokens; with `revoked`, those too. For admins, or with `own` for any person."""
        return self._connection.pages("/me/tokens" if own else "/tokens", revoked=revoked)

    def revoke_token(self, name_or_id: str, *, own: bool = False) -> None:
        """End a token and its sessions. For admins, or with `own` for any person."""
        self._connection.call("DELETE", ("/me" if own else "") + route("tokens", name_or_id))

    def people(self) -> Body:
        """Everyone who has signed in through the provider. For admins."""
        return self._connection.pages("/people")

    def revoke_person(self, name: str) -> Body:
        """End a person's sessions and tokens, and refuse their sign-ins. For admins."""
        return self._connection.call("POST", route("people", name, "revoke"))

    def reset_person(self, name: str) -> None:
        """Forget a person, so that they can sign in afresh. For admins."""
        self._connection.call("DELETE", route("people", name))
