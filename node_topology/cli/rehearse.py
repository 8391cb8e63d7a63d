"""`node-topology rehearse`: what `pulumi up` or a drain would do, tried on a copy of the cluster."""

from pathlib import Path

import click

from ..audit import json_text
from ..rehearse import outcome_text, rehearse
from .sandbox import offline_option, unwinding


@click.command("rehearse")
@click.option("-s", "--stack", help="The stack. Default: the only one, or the selected one.")
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Try a config change. KEY is a path, such as topology.enforcement or 'models[0].replicas'.",
)
@click.option("--drain", "drained", multiple=True, metavar="NODE", help="Then try the loss of this node.")
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table")
@offline_option
@click.pass_context
def command(
    ctx: click.Context,
    stack: str | None,
    assignments: tuple[str, ...],
    drained: tuple[str, ...],
    output: str,
    offline: bool,
) -> None:
    """Run the stack on a copy of its cluster, and show which pods would restart, stay Pending or
    run outside their class.

    The real cluster and the stack are only read. Exits 0 when nothing needs doing, 1 when something does,
    and 2 when it could not tell.
    """
    with unwinding():
        outcome = rehearse(Path.cwd(), stack=stack, assignments=assignments, drained=drained, offline=offline)
    click.echo(json_text(outcome.as_json()) if output == "json" else outcome_text(outcome))
    ctx.exit(outcome.exit_code)
