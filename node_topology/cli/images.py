"""`node-topology images`: every image and chart that a config needs."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import click

from ..errors import ProblemsError
from ..mirror import Needs, needs
from ..rehearse.config import WITHHELD, wanted
from ..rehearse.stack import UserStack
from . import COULD_NOT_TELL


@click.command("images")
@click.option("-s", "--stack", help="The Pulumi stack. Default: the selected one.")
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text")
@click.pass_context
def command(ctx: click.Context, stack: str | None, output: str) -> None:
    """List every image and chart that the stack's config needs, to fill a mirror. It reads no cluster.

    Exits 0 when the list is complete, and 2 when it may not be.
    """
    needed = _of_stack(UserStack.find(Path.cwd(), stack))
    if output == "json":
        click.echo(json.dumps(asdict(needed), indent=2))
    else:
        for kind, entries in (("image", needed.images), ("chart", needed.charts)):
            for entry in entries:
                click.echo(" ".join([kind, *filter(None, entry.values())]))
        for reason in needed.unknown:
            click.echo(f"warning: {reason}", err=True)
    ctx.exit(COULD_NOT_TELL if needed.unknown else 0)


def _of_stack(stack: UserStack) -> Needs:
    """From the stack's files where they are enough, since Pulumi needs a login and the passphrase."""
    config = stack.config()
    if not stack.has_environments:
        try:
            needed = needs(wanted(config, ()), stack.directory)
            if WITHHELD not in repr(needed):
                return needed
        except ProblemsError:  # the placeholder of a secret is no valid URL or number
            if '{"secure": ' not in json.dumps(config, default=str):
                raise
    text = stack.pulumi("config", "--json", "--show-secrets")
    entries = {key: entry.get("value") for key, entry in json.loads(text).items()}
    return needs(wanted(replace(stack, entries=entries).config(), ()), stack.directory)
