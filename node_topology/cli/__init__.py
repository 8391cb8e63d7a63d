"""The `node-topology` command. Each subcommand is the `command` of its module, imported only when used."""

import importlib
from typing import Any

import click

from ..errors import UserError

COULD_NOT_TELL = 2

_COMMANDS = {
    "demo": "Install the platform in a sandbox and show where each pod lands.",
    "init": "Start a Pulumi project, with an example config.",
    "diff": "Summarise a preview: downtime, models, clients and placement.",
    "check": "Log in and call each model through the gateway.",
    "login": "Log in with a browser, and print your token.",
    "status": "Show what is broken, where pods run, and why any is misplaced.",
    "rebalance": "Move misplaced pods back to the nodes meant for them.",
    "rehearse": "Try the stack, a change or a drain on a copy of the cluster.",
    "images": "List every image and chart that a config needs.",
    "sandbox": "Run a local Kubernetes control plane to try the stack on.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(COULD_NOT_TELL)


@click.group(cls=_Commands)
@click.version_option(package_name="pulumi-node-topology")
def main() -> None:
    """Keep platform pods on control-plane nodes and models on workers, and prove it."""
