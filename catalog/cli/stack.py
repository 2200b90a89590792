"""The commands that run a catalog: its stack and workers, backups, and repairs."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click import Argument
from click.exceptions import Exit

from catalog.cli.options import PATH, flag, option
from catalog.cli.output import EXIT_FOUND, note, say, show_json
from catalog.errors import DiskFull, InvalidInput
from catalog.graph.formatting import counted, some
from catalog.home import catalog_home

if TYPE_CHECKING:
    from catalog.backup.verify import Harm
    from catalog.storage.store import Store

_PROGRESS_SECONDS = 2
_VERSIONS_SHOWN = 10

SKIP_DAMAGED = flag("--skip-damaged", help="Leave out lost or damaged files, and name them.")
JSON = flag("--json", help="Print JSON.")


@click.command(params=[Argument(["file"], type=PATH, help="The .zip to write."), SKIP_DAMAGED])
def backup(file: Path, skip_damaged: bool) -> None:
    """Save the whole catalog to one file, while it runs."""
    from catalog.backup.save import check_target, save
    from catalog.stack.maintenance import opened_store

    check_target(file)
    with opened_store(catalog_home(), create=False) as store:
        manifest = save(store, file, skip_damaged=skip_damaged)
    for loss in manifest.losses():
        note(f"Left out {loss}, which is lost or damaged.")
    say(f"Saved {manifest} to {file}")


@click.command(params=[Argument(["file"], type=PATH, help="What `backup` wrote."), SKIP_DAMAGED])
def restore(file: Path, skip_damaged: bool) -> None:
    """Load a backup into an empty catalog."""
    from catalog.backup import restore as restoring
    from catalog.backup.archive import check_backup
    from catalog.stack.maintenance import opened_store

    manifest = check_backup(file, skip_damaged=skip_damaged)
    with opened_store(catalog_home(), create=True) as store:
        restoring.restore(store, file, manifest, note)
    for loss in manifest.losses():
        note(f"The backup lacks {loss}.")
    say(f"Restored {manifest}, as of {manifest.created_at:%Y-%m-%d %H:%M %Z}")


@click.command(
    params=[
        option("--from", "source", type=PATH, help="Repair files from this backup."),
        flag("--dry-run", help="Repair nothing."),
        JSON,
    ]
)
def verify(source: Path | None, dry_run: bool, json: bool) -> None:
    """Check every stored file and graph, and repair what can be. Exits 1 if harm remains."""
    from catalog.backup.archive import opened_backup
    from catalog.backup.verify import Verifier

    with ExitStack() as stack:
        archive = stack.enter_context(opened_backup(source))[0] if source else None
        store = stack.enter_context(_current_store())
        try:
            store.require_room()
        except DiskFull as error:
            note(f"Nothing can be repaired now. {error}")
        harms = Verifier(store, not dry_run, archive).run(_Progress("Checked", "files"))
    if json:
        show_json({"items": list(map(asdict, harms))})
    else:
        say("\n".join(map(_describe, harms)) or "Every file and graph is intact.")
    remaining = [harm for harm in harms if not harm.repaired]
    if any(harm.kind != "projection" for harm in remaining):
        note(
            "To repair a file, run `catalog verify --from BACKUP`, or publish or upload it again. "
            "Otherwise delete those versions, or back up the rest with --skip-damaged."
        )
    if remaining:
        raise Exit(EXIT_FOUND)


@click.command(params=[flag("--all", "every", help="Rebuild current graphs too.")])
def reindex(every: bool) -> None:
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
    say(f"Rebuilt {counted(rebuilt, 'graph')}. {rest}.")
    if failed:
        raise Exit(EXIT_FOUND)


@contextmanager
def _current_store() -> Iterator["Store"]:
    from catalog.stack.maintenance import opened_store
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
    return some(versions, _VERSIONS_SHOWN) or "a graph that no version has"


# Without the last, a worker on another host would keep documents where the API never looks.
_CONNECTIONS = ("CATALOG_NEO4J_URL", "CATALOG_REDIS_URL", "CATALOG_FILES_URL")


@click.command(
    params=[
        option("--device", default="cpu", help="cpu or cuda:N. Run one worker for each."),
        option("--queue", default="default", help="Take only jobs submitted with this --queue."),
    ]
)
def worker(device: str, queue: str) -> None:
    """Run one more worker, here or on another host.

    It joins the catalog that CATALOG_NEO4J_URL, CATALOG_REDIS_URL and CATALOG_FILES_URL name, or
    else the one that `catalog up` runs on this machine.
    """
    from catalog.jobs.routing import check_queue, check_worker_device
    from catalog.stack import connection_env
    from catalog.stack.programs import bubblewrap

    options = ["--device", check_worker_device(device), "--queue", check_queue(queue)]
    environment = {name: value for name, value in os.environ.items() if value}
    if "CATALOG_NEO4J_URL" not in environment or "CATALOG_REDIS_URL" not in environment:
        environment = {**connection_env(), **environment}
    if missing := [name for name in _CONNECTIONS if name not in environment]:
        raise InvalidInput(
            f"A worker needs a catalog to join. Run `catalog up` here, or set {', '.join(missing)}."
        )
    wants_namespaces = environment.get("CATALOG_ISOLATION", "auto") in ("auto", "namespaces")
    has_one = "CATALOG_BWRAP" in environment or shutil.which("bwrap")
    if wants_namespaces and not has_one and (program := bubblewrap()):
        environment["CATALOG_BWRAP"] = str(program)
    sys.stdout.flush()
    os.execve(
        sys.executable, [sys.executable, "-P", "-m", "catalog_workers", *options], environment
    )


@click.command(
    params=[
        flag("--detach", "-d", help="Return once it answers, and leave it running."),
        option("--host", help="Where the API listens: 0.0.0.0 serves other machines too."),
        option("--port", type=click.IntRange(1, 65535), help="The API's. By default, a free one."),
    ]
)
def up(detach: bool, host: str | None, port: int | None) -> None:
    """Start Neo4j, Redis, the API and workers, installing what is missing."""
    from catalog.stack import control

    home = catalog_home()
    control.stop_temporary(home, wait=True)
    if detach:
        started = control.detach(home, host, port)
    else:
        from catalog.stack.supervisor import serve

        started = serve(home, host, port, lambda: _welcome(home, "is running", "Ctrl-C"))
    if detach or not started:
        _welcome(home, "is running" if started else "is already running", "`catalog down`")


def _welcome(home: Path, condition: str, stopper: str) -> None:
    from catalog.stack.ports import is_loopback
    from catalog.stack.state import local_token, read_state

    state = read_state(home)
    if state and state["url"]:
        say(f"The catalog {condition} at {state['url']}")
        say(f"Sign in: {state['url']}/login#token={local_token(home)}")
        if not is_loopback(state["host"]):
            note(
                f"Other machines can reach it on {state['host']}, over plain HTTP: put TLS in "
                "front, and give each person a token from `catalog token create`."
            )
    else:
        say(f"The stack {condition}, without an API.")
    note(f"Its data and logs are in {home}. {stopper} stops it.")


@click.command(params=[JSON])
def status(json: bool) -> None:
    """Show whether each local service answers. Exits 1 unless all do."""
    from catalog.stack.health import stack_status

    home = catalog_home()
    report = stack_status(home)
    services = report["services"]
    if json:
        show_json(report)
    elif not any(service["pid"] or service["healthy"] for service in services.values()):
        idle = "is starting" if report["supervisor"] else "is not running. `catalog up` starts it"
        say(f"The stack in {home} {idle}.")
    else:
        say(f"{report['url'] or 'No API'}, with logs in {home / 'logs'}")
        width = max(map(len, services))
        for name, service in services.items():
            condition = "not ready" if "problem" in service else "not answering"
            condition = "healthy" if service["healthy"] else condition
            process = f"pid {service['pid']}" if service["pid"] else "no process here"
            isolation = f", isolation: {service['isolation']}" if "isolation" in service else ""
            say(f"  {name:<{width}}  {condition:<13}  {process}{isolation}")
            if "problem" in service:
                say(f"    {service['problem']}")
        if not report["supervisor"]:
            note("The supervisor died, so nothing is restarted. Run `catalog up` again.")
    if not all(service["healthy"] for service in services.values()):
        raise Exit(EXIT_FOUND)


@click.command()
def down() -> None:
    """Stop the local stack. Its data stays."""
    from catalog.stack import control

    home = catalog_home()
    say(f"Stopped. The data stays in {home}." if control.stop(home) else "Nothing was running.")


@click.command(
    params=[
        option(
            "--copy-to",
            type=PATH,
            help="A folder to copy the database to first. By default, the home.",
        )
    ]
)
def rescue(copy_to: Path | None) -> None:
    """Recover a local database that does not start after a full disk."""
    from catalog.stack import maintenance

    copy = maintenance.rescue(catalog_home(), copy_to)
    say("The database starts again. Run `catalog up`, and then `catalog verify`.")
    note(f"Its earlier state is in {copy}, which you can delete once all is well.")
