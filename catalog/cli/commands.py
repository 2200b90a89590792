"""The commands, by the section of `catalog --help` that lists them.

Every command's module is imported at each start, so each imports heavy libraries only inside the
function that needs them.
"""

import click

from catalog.cli import (
    access,
    adding,
    cypher,
    exports,
    jobs,
    profiles,
    questions,
    registry,
    review,
    search,
    stack,
)
from catalog.cli.output import note

SECTIONS: dict[str, list[click.Command]] = {
    "Add models": [adding.trace, adding.submit, adding.publish, adding.imports, jobs.jobs],
    "Ask about one model": [
        questions.feeders,
        questions.consumers,
        questions.upstream,
        questions.downstream,
        questions.path,
        questions.edges,
        questions.tree,
        questions.ops,
        questions.op,
        questions.shape,
        questions.coupled,
        questions.channel_groups,
        questions.costliest,
        exports.draw,
        exports.view,
        exports.export,
    ],
    "Review a change": [review.findings, review.check, review.compare, review.diff],
    "Ask what a model costs": [profiles.profile, profiles.profiles, profiles.memory, profiles.cuts],
    "Ask about the catalog": [
        search.search,
        search.similar,
        search.totals,
        cypher.cypher,
        cypher.schema,
        cypher.query,
    ],
    "Keep the registry": [
        registry.models,
        registry.versions,
        registry.describe,
        registry.alias,
        registry.tag,
        registry.edit,
        registry.archive,
        registry.delete,
        registry.history,
        registry.lineage,
    ],
    "Run a catalog": [
        stack.up,
        stack.status,
        stack.down,
        stack.rescue,
        stack.backup,
        stack.restore,
        stack.verify,
        stack.reindex,
        stack.worker,
        jobs.workers,
    ],
    "Work in a team": [access.whoami, access.token, access.people, access.webhook],
}


class _BySection(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(str(c.name), c.get_short_help_str(100)) for c in commands])


@click.group(
    cls=_BySection,
    commands=[command for commands in SECTIONS.values() for command in commands],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "show_default": True,
    },
    epilog="A MODEL is name, name:3, name@alias or the path of a saved graph's .json file. "
    "The server is CATALOG_URL, with CATALOG_TOKEN, or else the one that `catalog up` runs. "
    "`catalog COMMAND --help` tells more.",
)
@click.version_option(package_name="torch-catalog", message="%(package)s %(version)s")
def app() -> None:
    """Trace PyTorch models exactly, and ask what feeds what across all of them."""


def dispatch(arguments: list[str]) -> int:
    """Run the command that `arguments` name, and return its exit status."""
    if arguments[:1] in ([], ["help"]):
        arguments = [*arguments[1:], "--help"]
    try:
        # Not `app.main`, which would end with 1, an answer of no, after Ctrl-C.
        with app.make_context("catalog", list(arguments)) as context:
            app.invoke(context)
    except click.exceptions.Exit as end:
        return end.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        note("Aborted.")
        return 1
    return 0
