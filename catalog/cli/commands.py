"""The table of commands. Only the one that was asked for is imported."""

from importlib import import_module
from typing import Any

import typer

from catalog.cli.shortcut import plain_question
from catalog.cli.terminal import say
from catalog.errors import unknown
from catalog.graph.analysis.questions import QUESTIONS

# "module:attribute" in this package: a function with Typer's annotations, or a `typer.Typer` of
# subcommands. The first line of its docstring, or of its help, is shown by `catalog --help`.
SECTIONS: dict[str, dict[str, str]] = {
    "Add models": {
        "trace": "adding:trace",
        "submit": "adding:submit",
        "publish": "adding:publish",
        "import": "imports:imports",
        "jobs": "jobs:jobs",
    },
    "Ask about one model": {
        **{name: f"questions:{name}" for name in QUESTIONS if name not in ("findings", "cuts")},
        "draw": "contents:draw",
        "view": "view:view",
        "export": "contents:export",
    },
    "Review a change": {
        "findings": "review:findings",
        "check": "review:check",
        "diff": "review:diff",
    },
    "Ask what a model costs": {
        "profile": "profiles:profile",
        "profiles": "profiles:profiles",
        "memory": "profiles:memory",
        "cuts": "cuts:cuts",
    },
    "Ask about the catalog": {
        "search": "search:search",
        "similar": "search:similar",
        "totals": "search:totals",
        "cypher": "cypher:cypher",
        "schema": "cypher:schema",
        "query": "cypher:query",
    },
    "Keep the registry": {
        "models": "registry:models",
        "versions": "registry:versions",
        "show": "registry:describe",
        "alias": "aliases:alias",
        "tag": "registry:tag",
        "edit": "registry:edit",
        "archive": "registry:archive",
        "delete": "registry:delete",
        "history": "history:history",
        "lineage": "lineage:lineage",
    },
    "Run a catalog": {
        "up": "stack:up",
        "status": "stack:status",
        "down": "stack:down",
        "rescue": "stack:rescue",
        "backup": "maintenance:backup",
        "restore": "maintenance:restore",
        "verify": "maintenance:verify",
        "reindex": "maintenance:reindex",
        "worker": "worker:worker",
        "workers": "jobs:workers",
    },
    "Work in a team": {
        "whoami": "people:whoami",
        "token": "tokens:token",
        "people": "people:people",
        "webhook": "webhooks:webhook",
    },
}
COMMANDS = {name: home for section in SECTIONS.values() for name, home in section.items()}


def dispatch(arguments: list[str]) -> int:
    name, *rest = arguments or ["--help"]
    if name == "help" and rest:
        return dispatch([*rest, "--help"])
    if name in ("help", "--help", "-h"):
        say(_overview())
        return 0
    if name == "--version":
        from importlib.metadata import version

        say(f"torch-catalog {version('torch-catalog')}")
        return 0
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS, "`catalog --help` lists them all.")
    if options := plain_question(name, rest):
        _load(name)(**options)
        return 0
    try:
        typer.main.get_command(_application(name))(
            rest, prog_name=f"catalog {name}", help_option_names=["-h", "--help"]
        )
    except SystemExit as end:
        if isinstance(end.code, str):
            raise
        return end.code or 0
    return 0


def group(help: str | None = None) -> typer.Typer:
    """Return an empty group of subcommands. Without Rich, no text is ever read as markup."""
    return typer.Typer(help=help, add_completion=False, rich_markup_mode=None, no_args_is_help=True)


def _load(name: str) -> Any:
    module, attribute = COMMANDS[name].split(":")
    return getattr(import_module(f"catalog.cli.{module}"), attribute)


def _application(name: str) -> typer.Typer:
    command = _load(name)
    if isinstance(command, typer.Typer):
        return command
    application = group()
    application.command(name)(command)
    return application


def _summary(name: str) -> str:
    command = _load(name)
    text = command.info.help if isinstance(command, typer.Typer) else command.__doc__
    return str(text).strip().splitlines()[0]


def _overview() -> str:
    lines = [
        "Usage: catalog COMMAND [ARGUMENTS]",
        "",
        "Trace PyTorch models exactly, and ask what feeds what across all of them.",
    ]
    for title, section in SECTIONS.items():
        lines += ["", f"{title}:", *(f"  {name:<11} {_summary(name)}" for name in section)]
    lines += [
        "",
        "A MODEL is name, name:3, name@alias or the path of a saved graph's .json file.",
        "The server is CATALOG_URL, with CATALOG_TOKEN, or else the one that `catalog up` runs.",
        "`catalog COMMAND --help` tells more.",
    ]
    return "\n".join(lines)
