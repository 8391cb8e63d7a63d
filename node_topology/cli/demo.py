"""`node-topology demo`: the whole platform on a sandbox, where its pods land, and what the flag changes."""

import tempfile
import time
from pathlib import Path

import click

from .. import drift, project
from ..audit import Snapshot, audit, table_text
from ..diff import rule_lines
from ..sandbox import Sandbox, demo
from .sandbox import charts_option, offline_option, unwinding


@click.command("demo")
@charts_option
@offline_option
@click.pass_context
def command(ctx: click.Context, charts: Path | None, offline: bool) -> None:
    """Install the platform in a sandbox, show where each pod lands, and preview turning the policy off."""
    with unwinding(), tempfile.TemporaryDirectory(prefix="node-topology-demo-") as scratch:
        folder = Path(scratch, "project")
        project.create(folder, demo.CONFIG)
        _step("1. A real control plane on loopback: three tainted control-plane nodes, three workers")
        with Sandbox.start(Path(scratch, "sandbox"), charts=charts, offline=offline) as sandbox:
            _show(sandbox.notes)
            _step("\n2. pulumi up")
            began = time.monotonic()
            demo.up(sandbox, folder, lambda name: _show([f"chart {name}"]))
            _show([f"The platform and two models are up, after {time.monotonic() - began:.0f} s"])

            _step("\n3. node-topology status")
            with sandbox.cluster() as cluster:
                report = audit(Snapshot.from_cluster(cluster), drift.faults(cluster))
            _show(table_text(report).splitlines())

            _step("\n4. pulumi config set node_topology_enabled false; pulumi preview")
            changes = demo.preview_flag_off(sandbox, folder)
            _show([*rule_lines(changes), "", changes.summary])
    click.echo("\nThe sandbox is gone. Next: node-topology init my-platform")
    ctx.exit(report.exit_code)


def _step(title: str) -> None:
    click.secho(title, bold=True)


def _show(lines: list[str]) -> None:
    for line in lines:
        click.echo(f"   {line}".rstrip())
