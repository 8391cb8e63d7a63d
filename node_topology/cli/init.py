"""`node-topology init`."""

import shlex
from pathlib import Path

import click

from .. import project


@click.command("init")
@click.argument("directory", type=click.Path(path_type=Path))
def command(directory: Path) -> None:
    """Start a Pulumi project in DIRECTORY, on the installed package."""
    files = project.create(directory)
    click.echo(f"Wrote {', '.join(files)}.")
    click.echo("Edit Pulumi.dev.yaml. Then, with this Python environment active:")
    click.echo(f"  cd {shlex.quote(str(directory))} && pip install -r requirements.txt")
    click.echo("  pulumi stack init dev && pulumi preview")
