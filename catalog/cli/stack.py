"""The commands that run the local stack."""

import json
from pathlib import Path
from typing import Annotated

import typer

from catalog.cli.terminal import EXIT_FOUND, note, say
from catalog.home import catalog_home


def up(
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Return once it answers, and leave it running.")
    ] = False,
    host: Annotated[
        str | None,
        typer.Option(help="Where the API listens: 0.0.0.0 serves other machines. [default: here]"),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The API's port. [default: a free one]")
    ] = None,
) -> None:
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


def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show whether each local service answers. Exits 1 unless all do."""
    from catalog.stack.status import stack_status

    home = catalog_home()
    report = stack_status(home)
    services = report["services"]
    if as_json:
        print(json.dumps(report, indent=2))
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
        raise typer.Exit(EXIT_FOUND)


def down() -> None:
    """Stop the local stack. Its data stays."""
    from catalog.stack import control

    home = catalog_home()
    say(f"Stopped. The data stays in {home}." if control.stop(home) else "Nothing was running.")


def rescue(
    copy_to: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Where to copy the database first. [default: the home]"
        ),
    ] = None,
) -> None:
    """Recover a local database that does not start after a full disk."""
    from catalog.stack import rescue as rescuing

    copy = rescuing.rescue(catalog_home(), copy_to)
    say("The database starts again. Run `catalog up`, and then `catalog verify`.")
    note(f"Its earlier state is in {copy}, which you can delete once all is well.")
