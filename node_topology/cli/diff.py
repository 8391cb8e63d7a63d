"""`node-topology diff`: what a preview changes, for a reviewer."""

from dataclasses import asdict

import click

from ..audit import json_text
from ..diff import markdown_text, preview, table_text


@click.command("diff")
@click.option("-s", "--stack", help="The Pulumi stack. Default: the selected one.")
@click.option("-o", "--output", type=click.Choice(["table", "markdown", "json"]), default="table")
@click.pass_context
def command(ctx: click.Context, stack: str | None, output: str) -> None:
    """Run `pulumi preview`, and show any downtime, and the models, clients and placement that change.

    Exits 0 when nothing would change, 1 when something would, and 2 when it could not tell.
    """
    changes = preview(stack)
    if output == "json":
        click.echo(json_text(asdict(changes)))
    else:
        click.echo(markdown_text(changes) if output == "markdown" else table_text(changes))
    ctx.exit(int(any(changes.counts.values())))
