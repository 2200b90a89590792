"""Commands for jobs and workers."""

import sys
import time
from typing import Any

import click
from click import Argument

from catalog.cli import options
from catalog.cli.adding import show_ready
from catalog.cli.options import JSON, flag, option
from catalog.cli.output import (
    Body,
    cell,
    moment,
    note,
    reference,
    say,
    show,
    show_fields,
    show_list,
)
from catalog.client import Client
from catalog.graph.formatting import bytes_text, printable_lines

JOB = Argument(["job"], help="A job's id, or its version: name:3.")
LISTING = [
    option("--status", help="queued, running, ready, failed or cancelled."),
    option("--model", help="Only this model's."),
    options.limit(50),
    JSON,
]
_FOLLOW_SECONDS = 0.5


@click.group(params=[*LISTING], invoke_without_command=True)
@click.pass_context
def jobs(context: click.Context, /, **listing: Any) -> None:
    """List jobs; show, follow, cancel or retry one."""
    if context.invoked_subcommand is None:
        context.invoke(list_jobs, **listing)


@jobs.command("list", params=[*LISTING])
def list_jobs(json: bool, **filters: Any) -> None:
    """List jobs, the newest first. `catalog jobs` alone does the same."""
    show_list(
        Client().jobs(**filters),
        {
            "JOB": lambda job: job["id"],
            "VERSION": reference,
            "STATUS": lambda job: job["stage"] if job["status"] == "running" else job["status"],
            "DEVICE": lambda job: job["ran_on"] or job["device"],
            "CREATED": lambda job: moment(job["created_at"]),
            "WHY": lambda job: job["waiting"] or _gist(job["error"] or ""),
        },
        "No jobs.",
        json,
    )


@jobs.command("show", params=[JOB, JSON])
def show_job(job: str, json: bool) -> None:
    """Show a job's stage, and why it waits or failed."""
    show(Client().job(job), _show_job, json)


@jobs.command("log", params=[JOB, flag("--follow", "-f", help="Go on until it ends.")])
def log(job: str, follow: bool) -> None:
    """Print what a job's model printed."""
    client, offset = Client(), 0
    while True:
        part = client.log(job, offset)
        sys.stdout.write(printable_lines(part["text"]))
        sys.stdout.flush()
        offset = part["offset"]
        if part["done"] or not follow:
            break
        time.sleep(_FOLLOW_SECONDS)
    if not offset:
        note("Its model has printed nothing.")


@jobs.command("wait", params=[JOB, options.TIMEOUT, JSON])
def wait(job: str, timeout: float | None, json: bool) -> None:
    """Follow a job until it ends, and fail if it does."""
    client = Client()
    show_ready(client, client.wait(job, timeout=timeout, progress=note), json)


@jobs.command("cancel", params=[JOB, JSON])
def cancel(job: str, json: bool) -> None:
    """Stop a job that is queued or running."""
    show(Client().cancel(job), _show_status, json)


@jobs.command("retry", params=[JOB, JSON])
def retry(job: str, json: bool) -> None:
    """Queue a failed or cancelled job again."""
    show(Client().retry(job), _show_status, json)


@click.command(params=[JSON])
def workers(json: bool) -> None:
    """List the live workers, with their devices, queues and isolation."""
    body = Client().workers()
    show_list(
        body,
        {
            "HOST": lambda worker: worker["host"],
            "DEVICE": lambda worker: worker["device"],
            "NAME": lambda worker: worker["device_name"],
            ">MEMORY": lambda worker: bytes_text(worker["memory_bytes"]),
            "QUEUE": lambda worker: worker["queue"],
            "ISOLATION": lambda worker: worker["isolation"],
            "JOB": lambda worker: (
                worker["job"] or ("needs upgrading" if worker.get("outdated") else "idle")
            ),
            "NOTE": lambda worker: worker["isolation_detail"],
        },
        "No worker is live. Start one with: catalog worker --device cpu",
        json,
    )
    if not json:
        note(f"Jobs: {body['queued']} queued, {body['running']} running.")


def _gist(error: str) -> str:
    """The first line that is neither a traceback's heading nor one of its frames."""
    lines = (line for line in error.splitlines() if line[:1].strip() and not line.endswith(":"))
    return next(lines, "")


def _show_status(job: Body) -> None:
    say(f"Job {job['id']}, for {reference(job)}, is {job['status']}.")


def _show_job(job: Body) -> None:
    show_fields(
        {
            "Job": job["id"],
            "Version": reference(job),
            **{name.replace("_", " ").capitalize(): job[name] for name in _FIELDS},
            "Created": moment(job["created_at"]),
            "Started": moment(job["started_at"]),
            "Finished": moment(job["finished_at"]),
        }
    )
    for line in job["notes"]:
        say(f"Note: {cell(line)}")
    if job["error"]:
        say(f"\n{job['error']}")


_FIELDS = (
    *("source", "status", "stage", "waiting", "device", "ran_on", "queue"),
    *("attempts", "worker", "isolation", "submitted_by"),
)
