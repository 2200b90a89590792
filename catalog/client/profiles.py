"""Profiles: adding them to versions, and asking about memory, time and stages."""

from typing import TYPE_CHECKING, cast

from catalog.client.connection import Body, Progress
from catalog.client.jobs import Jobs
from catalog.client.models import Model, is_saved, local_graph, version_route
from catalog.client.saved_profiles import find_profile, local_profile

if TYPE_CHECKING:
    from catalog.graph.analysis.cuts.answers import Balance
    from catalog.graph.profiles.document import Optimizer
    from catalog.graph.profiles.profile import Profile


class Profiles(Jobs):
    """`device` picks among a version's profiles: "cpu", "cuda", or part of a GPU's name."""

    def profile(
        self,
        model: str,
        *,
        device: str | None = None,
        queue: str | None = None,
        autocast: str | None = None,
        wait: bool = True,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> Body:
        """Have a worker profile a version that was submitted. Return what `submit` does."""
        options = {"device": device, "queue": queue, "autocast": autocast}
        body = {name: value for name, value in options.items() if value is not None}
        accepted = self._connection.call(
            "POST", version_route(model, "profiles", "jobs"), json=body
        )
        if not wait:
            return accepted
        return accepted | self.wait(accepted["job"], timeout=timeout, progress=progress)

    def profiles(self, model: str) -> Body:
        """The totals of a version's profiles, one for each kind of device."""
        return self._connection.get(version_route(model, "profiles"))

    def get_profile(self, model: Model, device: str | None = None) -> "Profile":
        """Return the whole profile of a stored version or a saved file."""
        from catalog.graph.profiles.profile import Profile

        if found := local_profile(model, device):
            return found
        route = version_route(model, "profile")
        return Profile.from_json(self._connection.send("GET", route, query={"device": device}).text)

    def add_profile(self, model: str, profile: "Profile") -> Body:
        """Give a version a profile that was made here, in place of any for that kind of device."""
        return self._connection.call(
            "POST",
            version_route(model, "profiles"),
            content=profile.to_json().encode(),
            headers={"Content-Type": "application/json"},
        )

    def delete_profile(self, model: str, device: str) -> None:
        """Delete a version's profile for one kind of device."""
        self._connection.send("DELETE", version_route(model, "profile"), query={"device": device})

    def memory(
        self,
        model: Model,
        batch: int | None = None,
        length: int | None = None,
        *,
        train: bool = False,
        optimizer: "Optimizer | None" = "adamw",
        fits: int | str | None = None,
        device: str | None = None,
    ) -> Body:
        """The peak memory of inference or a training step, and with `fits` the largest batch."""
        if found := local_profile(model, device):
            return cast(Body, found.memory(batch, length, train, optimizer, fits=fits))
        return self._connection.get(
            version_route(model, "memory"),
            batch=batch,
            length=length,
            train=train,
            optimizer=optimizer or "none",
            fits=fits,
            device=device,
        )

    def costs(self, model: Model, device: str | None = None) -> Body:
        """The time, with its spread, and the saved memory of each module and op."""
        if found := local_profile(model, device):
            return cast(Body, found.costs())
        return self._connection.get(version_route(model, "costs"), device=device)

    def stages(
        self, model: Model, count: int, by: "Balance" = "params", *, device: str | None = None
    ) -> Body:
        """Pipeline stages, by "params" or "flops", or by a profile's "memory" or "seconds"."""
        if by in ("params", "flops"):
            if graph := local_graph(model):
                return cast(Body, graph.stages(count, by))
        elif found := local_profile(model, device):
            return cast(Body, found.stages(count, by))
        route = version_route(model, "stages")
        return self._connection.get(route, count=count, by=by, device=device)

    def _profiles_of(self, a: Model, b: Model) -> tuple[list["Profile"], list["Profile"]]:
        """For a diff with a local side. A server is asked only if that side has a profile."""
        local = [find_profile(model) for model in (a, b)]

        def of(model: Model, own: "Profile | None") -> list["Profile"]:
            if own or not any(local) or not isinstance(model, str) or is_saved(model):
                return [own] if own else []
            wanted = {profile.device for profile in local if profile}
            kinds = wanted & {item["device"] for item in self.profiles(model)["items"]}
            return [self.get_profile(model, kind) for kind in kinds]

        return of(a, local[0]), of(b, local[1])
