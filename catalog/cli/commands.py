"""The commands, by the section of `catalog --help` that lists them.

Every command's module is imported at each start, so each imports heavy libraries only inside the
function that needs them.
"""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from catalog.cli import (
    access,
    adding,
    cypher,
    imports,
    jobs,
    profiles,
    questions,
    registry,
    review,
    search,
    stack,
    view,
)
from catalog.cli.output import say

# A function is one command, and a `typer.Typer` is a group of subcommands.
SECTIONS: dict[str, dict[str, Callable[..., Any] | typer.Typer]] = {
    "Add models": {
        "trace": adding.trace,
        "submit": adding.submit,
        "publish": adding.publish,
        "import": imports.imports,
        "jobs": jobs.jobs,
    },
    "Ask about one model": {
        "feeders": questions.feeders,
        "consumers": questions.consumers,
        "upstream": questions.upstream,
        "downstream": questions.downstream,
        "path": questions.path,
        "edges": questions.edges,
        "tree": questions.tree,
        "ops": questions.ops,
        "op": questions.op,
        "shape": questions.shape,
        "coupled": questions.coupled,
        "channel-groups": questions.channel_groups,
        "costliest": questions.costliest,
        "draw": questions.draw,
        "view": view.view,
        "export": questions.export,
    },
    "Review a change": {
        "findings": review.findings,
        "check": review.check,
        "compare": review.compare,
        "diff": review.diff,
    },
    "Ask what a model costs": {
        "profile": profiles.profile,
        "profiles": profiles.profiles,
        "memory": profiles.memory,
        "cuts": profiles.cuts,
    },
    "Ask about the catalog": {
        "search": search.search,
        "similar": search.similar,
        "totals": search.totals,
        "cypher": cypher.cypher,
        "schema": cypher.schema,
        "query": cypher.query,
    },
    "Keep the registry": {
        "models": registry.models,
        "versions": registry.versions,
        "show": registry.describe,
        "alias": registry.alias,
        "tag": registry.tag,
        "edit": registry.edit,
        "archive": registry.archive,
        "delete": registry.delete,
        "history": registry.history,
        "lineage": registry.lineage,
    },
    "Run a catalog": {
        "up": stack.up,
        "status": stack.status,
        "down": stack.down,
        "rescue": stack.rescue,
        "backup": stack.backup,
        "restore": stack.restore,
        "verify": stack.verify,
        "reindex": stack.reindex,
        "worker": stack.worker,
        "workers": jobs.workers,
    },
    "Work in a team": {
        "whoami": access.whoami,
        "token": access.token,
        "people": access.people,
        "webhook": access.webhook,
    },
}


class _BySection(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                rows = [(name, self.commands[name].get_short_help_str(100)) for name in section]
                formatter.write_dl(rows)


# Without Rich, no text is ever read as markup.
app = typer.Typer(
    cls=_BySection,
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="A MODEL is name, name:3, name@alias or the path of a saved graph's .json file. "
    "The server is CATALOG_URL, with CATALOG_TOKEN, or else the one that `catalog up` runs. "
    "`catalog COMMAND --help` tells more.",
)
for _section in SECTIONS.values():
    for _name, _command in _section.items():
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name=_name)
        else:
            app.command(_name)(_command)


@app.callback(invoke_without_command=True)
def _catalog(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the release.")] = False,
) -> None:
    """Trace PyTorch models exactly, and ask what feeds what across all of them."""
    if version:
        from importlib import metadata

        say(f"torch-catalog {metadata.version('torch-catalog')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        say(context.get_help())


def dispatch(arguments: list[str]) -> int:
    """Run the command that `arguments` name, and return its exit status."""
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
    try:
        typer.main.get_command(app)(arguments, prog_name="catalog")
    except SystemExit as end:
        if isinstance(end.code, str):
            raise
        return end.code or 0
    return 0
