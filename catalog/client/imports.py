"""Brings in another registry's models."""

from collections.abc import Mapping

from catalog.client.connection import Body, Progress
from catalog.client.registry import Registry
from catalog.client.submissions import Submissions, silent


class Imports(Submissions, Registry):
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
        from catalog.client.mlflow_import import Import
        from catalog.client.mlflow_registry import read_registry
        from catalog.sources.mlflow_store import using_registry

        self._connection.check()  # One message for a bad token, and not one for every model.
        options = {"trust": trust, "team": team, "device": device, "queue": queue}
        with using_registry(uri):
            run = Import(self, self, options, progress or silent)
            return run.run(read_registry(), rename or {}, timeout)
