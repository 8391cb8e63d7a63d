"""`node-topology images`: every image and chart that a config needs."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from ..mirror import needs
from ..rehearse.config import wanted
from ..rehearse.stack import UserStack
from . import COULD_NOT_TELL


@click.command("images")
@click.option("-s", "--stack", help="The Pulumi stack. Default: the selected one.")
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text")
@click.pass_context
def command(ctx: click.Context, stack: str | None, output: str) -> None:
    """List every image and chart that the stack's config needs, to fill a mirror. It reads no cluster.

    Exits 0 when the list is whole, and 2 when it may not be.
    """
    found = UserStack.find(Path.cwd(), stack)
    needed = needs(wanted(found.config(), ()), found.directory)
    if output == "json":
        click.echo(json.dumps(asdict(needed), indent=2))
    else:
        for kind, entries in (("image", needed.images), ("chart", needed.charts)):
            for entry in entries:
                click.echo(" ".join([kind, *filter(None, entry.values())]))
        for reason in needed.unknown:
            click.echo(f"warning: {reason}", err=True)
    ctx.exit(COULD_NOT_TELL if needed.unknown else 0)
