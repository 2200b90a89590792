"""The commands that go to a catalog's stores directly: backup, restore, verify and reindex."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from catalog.cli.terminal import EXIT_FOUND, note, say
from catalog.errors import DiskFull
from catalog.home import catalog_home

if TYPE_CHECKING:
    from catalog.backup.verify import Harm
    from catalog.storage.store import Store

_PROGRESS_SECONDS = 2
_VERSIONS_SHOWN = 10

SkipDamaged = Annotated[
    bool, typer.Option("--skip-damaged", help="Leave out lost or damaged files, and name them.")
]


def backup(
    file: Annotated[Path, typer.Argument(help="The archive to write, as in catalog.zip.")],
    skip_damaged: SkipDamaged = False,
) -> None:
    """Save the whole catalog to one file, while it runs."""
    from catalog.backup.save import check_target, save
    from catalog.stack.connect import opened_store

    check_target(file)
    with opened_store(catalog_home(), create=False) as store:
        manifest = save(store, file, skip_damaged=skip_damaged)
    for loss in manifest.losses():
        note(f"Left out {loss}, which is lost or damaged.")
    say(f"Saved {manifest} to {file}")


def restore(
    file: Annotated[Path, typer.Argument(help="An archive that `catalog backup` wrote.")],
    skip_damaged: SkipDamaged = False,
) -> None:
    """Load a backup into an empty catalog."""
    from catalog.backup import restore as restoring
    from catalog.backup.reading import check_backup
    from catalog.stack.connect import opened_store

    manifest = check_backup(file, skip_damaged=skip_damaged)
    with opened_store(catalog_home(), create=True) as store:
        restoring.restore(store, file, manifest, note)
    for loss in manifest.losses():
        note(f"The backup lacks {loss}.")
    say(f"Restored {manifest}, as of {manifest.created_at:%Y-%m-%d %H:%M %Z}")


def verify(
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="BACKUP", help="Repair files from this backup."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Repair nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check every stored file and graph, and repair what can be. Exits 1 if harm remains."""
    from catalog.backup.reading import opened_backup
    from catalog.backup.verify import Verifier

    with ExitStack() as stack:
        archive = stack.enter_context(opened_backup(source))[0] if source else None
        store = stack.enter_context(_current_store())
        try:
            store.require_room()
        except DiskFull as error:
            note(f"Nothing can be repaired now. {error}")
        harms = Verifier(store, not dry_run, archive).run(_Progress("Checked", "files"))
    if as_json:
        print(json.dumps({"items": list(map(asdict, harms))}, indent=2))
    else:
        say("\n".join(map(_describe, harms)) or "Every file and graph is intact.")
    remaining = [harm for harm in harms if not harm.repaired]
    if any(harm.kind != "projection" for harm in remaining):
        note(
            "To repair a file, run `catalog verify --from BACKUP`, or publish or upload it again. "
            "Otherwise delete those versions, or back up the rest with --skip-damaged."
        )
    if remaining:
        raise typer.Exit(EXIT_FOUND)


def reindex(
    every: Annotated[bool, typer.Option("--all", help="Rebuild current graphs too.")] = False,
) -> None:
    """Rebuild the graphs that an earlier release stored. Exits 1 if any cannot be."""
    from catalog.registry import reindex as reindexing

    progress, rebuilt, failed = _Progress("Reindexed", "graphs"), 0, 0
    with _current_store() as store:
        for outcome in reindexing.reindex(store, every=every):
            if outcome.error:
                failed += 1
                note(f"Could not rebuild {_listed(outcome.versions)}. {outcome.error}")
            else:
                rebuilt += 1
            progress(outcome.done, outcome.total)
    rest = f"{failed:,} could not be" if failed else "Every graph is current"
    say(f"Rebuilt {rebuilt:,} graph{'s' * (rebuilt != 1)}. {rest}.")
    if failed:
        raise typer.Exit(EXIT_FOUND)


@contextmanager
def _current_store() -> Iterator["Store"]:
    from catalog.stack.connect import opened_store
    from catalog.storage.migrations import migrate, require_catalog

    with opened_store(catalog_home(), create=False) as store:
        require_catalog(store.db)
        migrate(store)
        yield store


class _Progress:
    """Prints the first step, the last, and one now and then between them."""

    def __init__(self, verb: str, noun: str) -> None:
        self._verb, self._noun, self._due = verb, noun, 0.0

    def __call__(self, done: int, total: int) -> None:
        if done == total or time.monotonic() >= self._due:
            self._due = time.monotonic() + _PROGRESS_SECONDS
            note(f"{self._verb} {done:,} of {total:,} {self._noun}")


def _describe(harm: "Harm") -> str:
    outcome = "Repaired" if harm.repaired else "Not repaired"
    return f"{_listed(harm.versions)}: {harm.fault} {harm.kind} {harm.digest[:12]}. {outcome}."


def _listed(versions: list[str]) -> str:
    more = len(versions) - _VERSIONS_SHOWN
    shown = ", ".join(versions[:_VERSIONS_SHOWN]) or "a graph that no version has"
    return f"{shown} and {more:,} more" if more > 0 else shown
