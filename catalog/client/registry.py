"""Models, versions, aliases and history.

Where a method takes a model or a version, a bare name is the model and `name:3` or `name@alias` is
one version.
"""

from collections.abc import Iterable
from datetime import date
from typing import Any

from catalog.client.connection import Body, Connected
from catalog.client.models import model_route, names_a_version, version_route
from catalog.errors import InvalidInput
from catalog.names import check_alias, is_version_number, parse_reference

Time = str | date | None


class Registry(Connected):
    def models(self, q: str | None = None, *, limit: int | None = None, **filters: Any) -> Body:
        """Models, by `tag`, `owner`, `team`, `min_params`, `max_params`, `archived` and `sort`."""
        return self._connection.pages("/models", q=q, limit=limit, **filters)

    def model(self, name: str) -> Body:
        """One model, with its aliases."""
        return self._connection.get(model_route(name))

    def versions(self, name: str, *, archived: bool = False, limit: int | None = None) -> Body:
        """A model's versions, the newest first."""
        return self._connection.pages(model_route(name, "versions"), archived=archived, limit=limit)

    def version(self, model: str) -> Body:
        """One version, ready or not. A bare name is the latest."""
        return self._connection.get(version_route(model))

    def lineage(self, model: str) -> Body:
        """A version's `ancestors`, the parent first, and its children in `items`."""
        return self._connection.pages(f"{version_route(model)}/lineage")

    def update(self, model: str, **changes: Any) -> Body:
        """Change `description`, `tags` or `archived`, or a model's `owner` or `team`."""
        return self._connection.call("PATCH", _model_or_version(model), json=changes)

    def tag(self, model: str, *tags: str, remove: Iterable[str] = ()) -> Body:
        """Add tags to a model or a version, and remove others."""
        unwanted = [remove] if isinstance(remove, str) else list(remove)
        return self.update(model, add_tags=list(tags), remove_tags=unwanted)

    def delete(self, model: str) -> None:
        """Delete one version or, given a bare name, the model with all its versions."""
        self._connection.call("DELETE", _model_or_version(model))

    def set_alias(self, model: str, alias: str) -> Body:
        """Point `alias` at the version that `model` names now."""
        name, version = parse_reference(model)
        target = {"version": int(version) if is_version_number(version) else version}
        return self._connection.call("PUT", _alias_route(name, alias), json=target)

    def alias(self, name: str, alias: str, at: Time = None) -> Body:
        """Where an alias points, or pointed at the end of a month, day or instant."""
        return self._connection.get(_alias_route(name, alias), at=_time(at))

    def aliases(self, name: str | None = None) -> Body:
        """The aliases of one model, or of all."""
        return self._connection.pages("/aliases", model=name)

    def remove_alias(self, name: str, alias: str) -> None:
        """Remove an alias. Its version stays."""
        self._connection.call("DELETE", _alias_route(name, alias))

    def history(
        self,
        model: str | None = None,
        *,
        since: Time = None,
        until: Time = None,
        actor: str | None = None,
        action: str | None = None,
        limit: int | None = None,
    ) -> Body:
        """Who changed what, the newest first: of the catalog, a model, a version or an alias."""
        path, about = "/history", {}
        if model is not None:
            name, version = parse_reference(model)
            path = model_route(name, "history")
            if names_a_version(model):
                if version == "latest":
                    version = str(self.version(model)["number"])
                about = {"version" if is_version_number(version) else "alias": version}
        filters = {"since": _time(since), "until": _time(until), "actor": actor, "action": action}
        return self._connection.pages(path, limit=limit, **about, **filters)


def _model_or_version(model: str) -> str:
    return version_route(model) if names_a_version(model) else model_route(model)


def _alias_route(name: str, alias: str) -> str:
    return model_route(name, "aliases", check_alias(alias))


def _time(moment: Time) -> str | None:
    if not isinstance(moment, Time):
        raise InvalidInput(f"{moment!r} is not a time. Give a date, a datetime or text: '2026-03'.")
    return moment.isoformat() if isinstance(moment, date) else moment
