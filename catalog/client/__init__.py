"""The Python client."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from catalog.client.connection import Body, Connection, Progress, route
from catalog.client.models import (
    Model,
    check_stored,
    find_profile,
    is_stored,
    local_graph,
    local_profile,
    model_route,
    names_a_version,
    version_route,
)
from catalog.client.submissions import (
    Options,
    as_source,
    job_route,
    post_profile,
    publish_model,
    silent,
    submit_source,
    wait_for_job,
    wait_for_submission,
)
from catalog.errors import InvalidInput
from catalog.graph.figures import MEASURES
from catalog.names import check_alias, is_version_number, parse_reference

if TYPE_CHECKING:
    from catalog.graph.analysis.stages import Balance
    from catalog.graph.answers import By, Cost, ExportFormat
    from catalog.graph.graph import Graph
    from catalog.graph.profiles.document import Optimizer
    from catalog.graph.profiles.profile import Profile

__all__ = ["Client"]

Parameters = Mapping[str, Any] | None
Time = str | date | None
_CHANNELS_A_REQUEST = 400


class Client:
    """A catalog's HTTP API. Methods return the response's JSON body, with all pages joined.

    `url` and `token` default to CATALOG_URL and CATALOG_TOKEN, and then to the local stack's.
    A model is `name`, `name:3` or `name@alias`. A question also takes a `Graph` or a saved graph's
    path, and then needs no server. Failures raise `CatalogError`.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float | None = None
    ) -> None:
        self._connection = Connection(url, token, timeout)

    def close(self) -> None:
        """Close the open connections. A later call opens new ones."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Add models

    def submit(
        self,
        source: str | os.PathLike[str],
        name: str | None = None,
        *,
        device: str | None = None,
        queue: str | None = None,
        wait: bool = True,
        timeout: float | None = None,
        idempotency_key: str | None = None,
        progress: Progress | None = None,
        **options: Unpack[Options],
    ) -> Body:
        """Have a worker trace `source`, uploading its local files.

        Return `job`, `model` and `version`, and after a `wait` all that `job()` gives.
        """
        tell = progress or silent
        own = {"name": name, "device": device, "queue": queue, "idempotency_key": idempotency_key}
        text = as_source(source)
        accepted = submit_source(self._connection, text, own | dict(options), tell, Path())
        if not wait:
            return accepted
        return wait_for_submission(self._connection, accepted, text, timeout, tell)

    def publish(
        self,
        graph: Model,
        name: str | None = None,
        *,
        if_changed: bool = False,
        device: str | None = None,
        idempotency_key: str | None = None,
        progress: Progress | None = None,
        **options: Unpack[Options],
    ) -> Body:
        """Store a `Graph`, a saved graph, or a source that is first traced in this process.

        Return `model`, `version`, and whether it was `created`. With `if_changed` it is not, when
        the latest version has the same fingerprint and weights URI.
        """
        own = {"name": name, "device": device, "if_changed": if_changed}
        everything = own | {"idempotency_key": idempotency_key} | dict(options)
        return publish_model(
            self._connection, as_source(graph), everything, progress or silent, None
        )

    def submit_manifest(
        self,
        path: str | os.PathLike[str],
        *,
        wait: bool = True,
        timeout: float | None = None,
        idempotency_key: str | None = None,
        progress: Progress | None = None,
        **defaults: Any,
    ) -> Body:
        """Submit every model of a YAML manifest, and then wait for each.

        Return `items`, one an entry, and how many `failed`. An item has `line`, `source`, `model`,
        `version`, `job`, `status`, `error` and `blind_spots`. `defaults` are options for entries
        that do not give their own.
        """
        from catalog.client.manifest import Batch

        batch = Batch(self._connection, Path(path), progress or silent)
        batch.submit(defaults, idempotency_key)
        if wait:
            batch.wait(timeout)
        return batch.summary()

    def publish_manifest(
        self,
        path: str | os.PathLike[str],
        *,
        idempotency_key: str | None = None,
        progress: Progress | None = None,
        **defaults: Any,
    ) -> Body:
        """Trace every model of a YAML manifest here, each factory in its own process."""
        from catalog.client.manifest import Batch

        batch = Batch(self._connection, Path(path), progress or silent)
        batch.publish(defaults, idempotency_key)
        return batch.summary()

    def import_mlflow(
        self,
        uri: str | None = None,
        *,
        rename: Mapping[str, str] | None = None,
        trust: bool = False,
        team: str | None = None,
        device: str | None = None,
        queue: str | None = None,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> Body:
        """Submit the PyTorch versions of an MLflow registry that are not here yet, and wait.

        `uri` defaults to MLFLOW_TRACKING_URI. `rename` maps MLflow's names to the catalog's.
        Return `items`, one a version, the `aliases` that moved or could not, and how many were
        `added`, `unchanged`, `skipped` and `failed`.
        """
        from catalog.client.mlflow_import import Import, read_registry
        from catalog.sources.mlflow_store import using_registry

        self._connection.check()  # One message for a bad token, and not one for every model.
        options = {"trust": trust, "team": team, "device": device, "queue": queue}
        with using_registry(uri):
            run = Import(self, options, progress or silent)
            return run.run(read_registry(), rename or {}, timeout)

    # Jobs and workers. A `job` is an id, or its version as `name:3`.

    def jobs(
        self, *, status: str | None = None, model: str | None = None, limit: int | None = None
    ) -> Body:
        """Jobs, the newest first."""
        return self._connection.pages("/jobs", status=status, model=model, limit=limit)

    def job(self, job: str) -> Body:
        """One job's status, stage and error."""
        return self._connection.get(job_route(self._connection, job))

    def log(self, job: str, offset: int = 0) -> Body:
        """What the job's model printed, from `offset` on."""
        return self._connection.get(job_route(self._connection, job, "log"), offset=offset)

    def cancel(self, job: str) -> Body:
        """Stop a job that is queued or running."""
        return self._connection.call("POST", job_route(self._connection, job, "cancel"))

    def retry(self, job: str) -> Body:
        """Queue a failed or cancelled job again."""
        return self._connection.call("POST", job_route(self._connection, job, "retry"))

    def workers(self) -> Body:
        """The live workers, and how many jobs are queued and running."""
        return self._connection.get("/workers")

    def wait(
        self, job: str, *, timeout: float | None = None, progress: Progress | None = None
    ) -> Body:
        """Return the job once it is ready, or raise why it is not. Waits out a server's restart."""
        return wait_for_job(self._connection, job, timeout, progress)

    # Questions about one or two graphs. A server answers for stored ones, and memory for the rest.

    def graph(self, model: Model) -> "Graph":
        """Return the whole graph of a stored version or a saved file."""
        from catalog.graph.graph import Graph

        return local_graph(model) or Graph.from_json(self.export(model))

    def ask(
        self, model: Model, question: str, /, *values: Any, limit: int | None = None, **named: Any
    ) -> Body:
        """Answer any question in the table by its name, with all of its items or `limit`."""
        from catalog.graph.analysis.questions import bind

        return self._ask(model, question, limit, **bind(question, values, named))

    def _ask(
        self, model: Model, question: str, limit: int | None = None, /, **arguments: Any
    ) -> Body:
        if "types" in arguments:
            arguments["types"] = type_names(arguments["types"])
        is_measured = question == "costliest" and arguments["by"] in MEASURES
        if is_measured and (profile := local_profile(model)):
            return profile.costliest(arguments["by"], limit)
        if graph := local_graph(model):
            return cast(Body, graph.ask(question, limit=limit, **arguments))
        route = ["ops", str(arguments.pop("index"))] if question == "op" else [question]
        query = {"of" if name == "layer" else name: value for name, value in arguments.items()}
        body = self._connection.get(version_route(model, *route), limit=limit, **query)
        if not body.get("next") or len(body["items"]) == limit:
            return body
        path = version_route(self._numbered(model), *route)
        return self._connection.pages(path, limit=limit, **query)

    def _numbered(self, model: Model) -> str:
        """`latest` or an alias may move between two requests, which would mix two graphs."""
        version = self._connection.get(version_route(model))
        return f"{version['model']}:{version['number']}"

    def feeders(
        self,
        model: Model,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Iterable[str | type] | None = None,
        by: "By" = "module",
    ) -> Body:
        """Return what feeds `layer` directly; with `grad`, what hands it gradients."""
        return self._ask(model, "feeders", layer=layer, depth=depth, types=types, by=by, grad=grad)

    def consumers(
        self,
        model: Model,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Iterable[str | type] | None = None,
        by: "By" = "module",
    ) -> Body:
        """Return what `layer` feeds directly."""
        return self._ask(
            model, "consumers", layer=layer, depth=depth, types=types, by=by, grad=grad
        )

    def upstream(
        self,
        model: Model,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Iterable[str | type] | None = None,
        by: "By" = "module",
    ) -> Body:
        """Return all that `layer` depends on."""
        return self._ask(model, "upstream", layer=layer, depth=depth, types=types, by=by, grad=grad)

    def downstream(
        self,
        model: Model,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Iterable[str | type] | None = None,
        by: "By" = "module",
    ) -> Body:
        """Return all that depends on `layer`."""
        return self._ask(
            model, "downstream", layer=layer, depth=depth, types=types, by=by, grad=grad
        )

    def path(
        self, model: Model, a: str, b: str, *, grad: bool = False, by: "By" = "module"
    ) -> Body:
        """The layers on a shortest route from `a` to `b`, ends included."""
        return self._ask(model, "path", a=a, b=b, by=by, grad=grad)

    def edges(
        self,
        model: Model,
        depth: int | None = None,
        types: Iterable[str | type] | None = None,
        *,
        grad: bool = False,
        by: "By" = "module",
    ) -> Body:
        """Every edge between layers, modules at `depth` or the outermost modules of `types`."""
        return self._ask(model, "edges", depth=depth, types=types, by=by, grad=grad)

    def tree(self, model: Model, module: str = "", depth: int | None = None) -> Body:
        """`module` and all below it, or only `depth` levels of that, with totals."""
        return self._ask(model, "tree", module=module, depth=depth)

    def ops(self, model: Model, module: str = "", *, reverse: bool = False) -> Body:
        """The ops that ran inside `module`, in execution order or reversed."""
        return self._ask(model, "ops", module=module, reverse=reverse)

    def op(self, model: Model, index: int) -> Body:
        """One op with its tensors, its aten ops and its neighbours."""
        return self._ask(model, "op", index=index)

    def costliest(self, model: Model, by: "Cost" = "flops", limit: int | None = None) -> Body:
        """The layers with the most "params", "flops" or "output_bytes", or "seconds" measured."""
        return self._ask(model, "costliest", limit, by=by)

    def shape(self, model: Model, layer: str) -> Body:
        """The `shape` and `symbolic_shape` of a tensor, or of a layer's or call's first result."""
        return self._ask(model, "shape", layer=layer)

    def coupled(self, model: Model, layer: str, channels: Iterable[int]) -> Body:
        """Each slice of a parameter or buffer that must go with these output channels."""
        # A URL holds some hundreds of channels, and the slices of more are the union of theirs.
        chosen, model = list(channels), local_graph(model) or model
        if len(chosen) > _CHANNELS_A_REQUEST and is_stored(model):
            model = self._numbered(model)
        merged: dict[tuple[str, int], set[int]] = {}
        for start in range(0, len(chosen) or 1, _CHANNELS_A_REQUEST):
            part = chosen[start : start + _CHANNELS_A_REQUEST]
            body = self._ask(model, "coupled", layer=layer, channels=part)
            if body["fixed"]:
                return body
            for item in body["items"]:
                merged.setdefault((item["tensor"], item["dim"]), set()).update(item["indices"])
        slices = [{"tensor": t, "dim": d, "indices": sorted(at)} for (t, d), at in merged.items()]
        return body | {"items": slices}

    def channel_groups(self, model: Model, layer: str | None = None) -> Body:
        """Each set of layers whose channels go together, or those of one layer's result."""
        return self._ask(model, "channel_groups", layer=layer)

    def cuts(self, model: Model, max_tensors: int | None = None) -> Body:
        """The places between modules that few tensors cross, with those tensors."""
        return self._ask(model, "cuts", max_tensors=max_tensors)

    def findings(self, model: Model) -> Body:
        """What never ran, gets no gradient, is thrown away, is tied or cannot be seen."""
        return self._ask(model, "findings")

    def check(self, model: Model, baseline: str | os.PathLike[str] | None = None) -> Body:
        """`findings`, with those `unaccepted` by a baseline file, and its `stale` entries."""
        from catalog.graph.format.baseline import read_baseline, stale, unaccepted, unjudged

        accepted = set() if baseline is None else read_baseline(os.fspath(baseline))
        body = self.findings(model)
        found = body["items"]
        return body | {
            "unaccepted": unaccepted(found, accepted),
            "stale": stale(found, accepted),
            "unjudged": unjudged(found, accepted),
        }

    def diff(
        self,
        a: Model,
        b: Model,
        *,
        ignore: str | Iterable[str] = (),
        max: Mapping[str, str] | None = None,
    ) -> Body:
        """What changed from `a` to `b`, as `Graph.diff`. A local graph is never sent anywhere."""
        patterns = [ignore] if isinstance(ignore, str) else list(ignore)
        first, second = local_graph(a), local_graph(b)
        if first or second:
            from catalog.graph.profiles.comparison import diff_with_profiles

            graphs = first or self.graph(a), second or self.graph(b)
            return cast(Body, diff_with_profiles(graphs, self._profiles_of(a, b), patterns, max))
        limits = [f"{name}={limit}" for name, limit in (max or {}).items()]
        return self._connection.get("/diff", a=a, b=b, ignore=patterns, max=limits)

    def export(
        self,
        model: Model,
        format: "ExportFormat" = "json",
        depth: int | None = None,
        types: Iterable[str | type] | None = None,
        *,
        by: "By" = "module",
    ) -> str:
        """The graph as text in another tool's format, or drawn as "text" or "svg"."""
        names = type_names(types)
        if graph := local_graph(model):
            return graph.export(format, depth, names, by=by)
        query: Body = {"format": format, "depth": depth, "types": names, "by": by}
        return self._connection.send("GET", version_route(model, "export"), query=query).text

    # Profiles. `device` picks among a version's: "cpu", "cuda", or part of a GPU's name.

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
        return post_profile(self._connection, model, profile)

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
        gpus: int | None = None,
        device: str | None = None,
    ) -> Body:
        """The peak memory of inference or a training step, and with `fits` the largest batch."""
        if found := local_profile(model, device):
            return cast(Body, found.memory(batch, length, train, optimizer, fits=fits, gpus=gpus))
        return self._connection.get(
            version_route(model, "memory"),
            batch=batch,
            length=length,
            train=train,
            optimizer=optimizer or "none",
            fits=fits,
            gpus=gpus,
            device=device,
        )

    def costs(self, model: Model, device: str | None = None) -> Body:
        """The time, with its spread, and the saved memory of each module and op."""
        if found := local_profile(model, device):
            return cast(Body, found.costs())
        return self._connection.get(version_route(model, "costs"), device=device)

    def stages(
        self,
        model: Model,
        count: int,
        by: "Balance" = "params",
        *,
        batch: int | None = None,
        length: int | None = None,
        device: str | None = None,
    ) -> Body:
        """Pipeline stages, by "params" or "flops", or by a profile's "memory" or "seconds"."""
        if by in ("params", "flops"):
            if graph := local_graph(model):
                return cast(Body, graph.stages(count, by, batch=batch, length=length))
        elif found := local_profile(model, device):
            return cast(Body, found.stages(count, by, batch=batch, length=length))
        route = version_route(model, "stages")
        return self._connection.get(
            route, count=count, by=by, batch=batch, length=length, device=device
        )

    def _profiles_of(self, a: Model, b: Model) -> tuple[list["Profile"], list["Profile"]]:
        """For a diff with a local side. A server is asked only if that side has a profile."""
        local = [find_profile(model) for model in (a, b)]
        devices = {profile.device for profile in local if profile}

        def of(model: Model, own: "Profile | None") -> list["Profile"]:
            if not (devices and is_stored(model)):
                return [own] if own else []
            kinds = devices & {item["device"] for item in self.profiles(model)["items"]}
            return [self.get_profile(model, kind) for kind in kinds]

        return of(a, local[0]), of(b, local[1])

    # Questions about the whole catalog, and raw Cypher

    def search(self, q: str | None = None, *, limit: int | None = None, **filters: Any) -> Body:
        """Models, and the places in them, that fit every filter of `GET /search`."""
        if types := filters.get("type"):
            filters["type"] = type_names(types)
        body = self._connection.pages("/search", q=q, limit=limit, **filters)
        # Where the server ran out of time, the next page went on from there.
        return body | {"incomplete": False}

    def similar(self, model: str, limit: int = 10) -> Body:
        """The models most like this one by structure, the nearest first."""
        return self._connection.pages(version_route(model, "similar"), limit=limit)

    def totals(self, period: str | None = None) -> Body:
        """Totals of the catalog, by team, and by "day", "week", "month" or "year"."""
        return self._connection.get("/overview", period=period)

    def cypher(self, query: str, parameters: Parameters = None, model: str | None = None) -> Body:
        """Run a query that only reads. `model` binds `$graph`."""
        body = {"query": query, **_arguments(parameters, model)}
        return self._connection.call("POST", "/cypher", json=body)

    def schema(self) -> Body:
        """The labels and relationships to write Cypher against, and queries to start from."""
        return self._connection.get("/cypher/schema")

    def queries(self) -> Body:
        """The saved queries."""
        return self._connection.pages("/queries")

    def query(self, name: str) -> Body:
        """One saved query."""
        return self._connection.get(route("queries", name))

    def save_query(
        self,
        name: str,
        query: str,
        parameters: Parameters = None,
        model: str | None = None,
        **details: Any,
    ) -> Body:
        """Save or replace a query. `details` are `description`, `display` and `pinned`."""
        body = {"query": query, **_arguments(parameters, model), **details}
        return self._connection.call("PUT", route("queries", name), json=body)

    def update_query(self, name: str, **details: Any) -> Body:
        """Change a saved query's `description`, `display` or `pinned`."""
        return self._connection.call("PATCH", route("queries", name), json=details)

    def run_query(self, name: str, parameters: Parameters = None, model: str | None = None) -> Body:
        """Run a saved query, with these in place of the values that it was saved with."""
        body = _arguments(parameters, model)
        return self._connection.call("POST", route("queries", name, "run"), json=body)

    def delete_query(self, name: str) -> None:
        """Delete a saved query."""
        self._connection.call("DELETE", route("queries", name))

    # The registry. A bare name is the model, and `name:3` or `name@alias` is one version.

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

    # Tokens and people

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

    # Webhooks, which are for admins

    def create_webhook(self, url: str, events: Iterable[str] = (), format: str = "json") -> Body:
        """Send these actions of the history, or all, to `url`. `secret` is given this once."""
        wanted = [events] if isinstance(events, str) else list(events)
        body = {"url": url, "events": wanted, "format": format}
        return self._connection.call("POST", "/webhooks", json=body)

    def webhooks(self) -> Body:
        """The webhooks, each with its `state`, and how many deliveries are pending or failed."""
        return self._connection.pages("/webhooks")

    def delete_webhook(self, webhook: str) -> None:
        """Delete a webhook and its deliveries."""
        self._connection.call("DELETE", route("webhooks", webhook))

    def pause_webhook(self, webhook: str) -> Body:
        """Send nothing until it is resumed. Its deliveries wait."""
        return self._connection.call("POST", route("webhooks", webhook, "pause"))

    def resume_webhook(self, webhook: str) -> Body:
        """Send again, starting with the deliveries that waited."""
        return self._connection.call("POST", route("webhooks", webhook, "resume"))

    def test_webhook(self, webhook: str) -> Body:
        """Send a test, and return its delivery. `status` and `error` say how it went."""
        return self._connection.call("POST", route("webhooks", webhook, "test"))

    def deliveries(
        self, webhook: str, *, status: str | None = None, limit: int | None = None
    ) -> Body:
        """A webhook's deliveries, the newest first."""
        path = route("webhooks", webhook, "deliveries")
        return self._connection.pages(path, status=status, limit=limit)

    def retry_delivery(self, webhook: str, delivery: str) -> Body:
        """Send a delivery again."""
        path = route("webhooks", webhook, "deliveries", delivery, "retry")
        return self._connection.call("POST", path)


def type_names(types: Iterable[str | type] | None) -> list[str] | None:
    if types is None:
        return None
    kinds = [types] if isinstance(types, str | type) else types
    return [kind if isinstance(kind, str) else kind.__name__ for kind in kinds]


def _arguments(parameters: Parameters, model: str | None) -> Body:
    bound = {} if model is None else {"model": check_stored(model)}
    return {"parameters": dict(parameters or {}), **bound}


def _model_or_version(model: str) -> str:
    return version_route(model) if names_a_version(model) else model_route(model)


def _alias_route(name: str, alias: str) -> str:
    return model_route(name, "aliases", check_alias(alias))


def _time(moment: Time) -> str | None:
    if not isinstance(moment, Time):
        raise InvalidInput(f"{moment!r} is not a time. Give a date, a datetime or text: '2026-03'.")
    return moment.isoformat() if isinstance(moment, date) else moment
