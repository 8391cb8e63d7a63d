"""`node-topology init`."""

import shlex
from pathlib import Path

import click

from .. import project
from ..errors import UserError


@click.command("init")
@click.argument("directory", type=click.Path(path_type=Path))
def command(directory: Path) -> None:
    """Start a Pulumi project in DIRECTORY, with an example config to edit."""
    files = project.create(directory)
    click.echo(f"Wrote {', '.join(files)}.")
    if source := project.local_source():
        click.echo("Building a wheel of this package, since it was installed from a local path.")
        try:
            wheel = project.vendor(directory, source)
            click.echo(f"Wrote {wheel}. Commit it too, so that other machines can install this project.")
        except UserError as error:
            click.echo(
                f"warning: requirements.txt names {source}, which only this machine has, and {error}\n"
                "  Fix: Before you use the project in CI, replace that line with a git URL or a wheel's path.",
                err=True,
            )
    click.echo("Edit Pulumi.dev.yaml. Then, with this Python environment active:")
    click.echo(f"  cd {shlex.quote(str(directory))} && pip install -r requirements.txt")
    click.echo("  pulumi stack init dev && pulumi preview")
