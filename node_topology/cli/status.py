"""`node-topology status`: the audit of a live cluster or of saved files."""

import sys

import click

from .. import drift
from ..audit import Snapshot, audit, prometheus_text, table_text
from ..audit.report import json_pieces
from ..kube.cluster import Cluster, Target
from ..recovery import backups
from ..scheduler.snapshot import collector_paused

_FILE = click.Path(allow_dash=True)


@click.command("status", options_metavar="[OPTIONS] [--from FILE...]")
@click.option("-o", "--output", type=click.Choice(["table", "json", "prometheus"]), default="table")
@click.option(
    "--from",
    "files",
    type=_FILE,
    multiple=True,
    metavar="FILE...",
    help="Read saved files in place of a cluster: the output of `kubectl get -o json|yaml` or "
    "`kubectl cluster-info dump`, or the folder of a dump, a support bundle or a must-gather. "
    "- is standard input.",
)
@click.argument("more_files", type=_FILE, nargs=-1, metavar="")
@click.option("--all", "everything", is_flag=True, help="List every node and pod, however many.")
@click.option("--kubeconfig", type=click.Path(), help="The kubeconfig file. Default: kubectl's.")
@click.option("--context", help="The kubeconfig context. Default: the current one.")
@click.pass_context
def command(
    ctx: click.Context,
    output: str,
    files: tuple[str, ...],
    more_files: tuple[str, ...],
    everything: bool,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Show what is broken, where pods run, and why any is on the wrong class of node. Nothing is written.

    Exits 0 when nothing needs doing, 1 when something does, and 2 when it could not tell.
    """
    if more_files and not files:
        raise click.UsageError(f"To read a file, name it after --from: --from {more_files[0]}")
    if files and (kubeconfig or context):
        raise click.UsageError("--from reads no cluster, so leave out --kubeconfig and --context.")
    ctx.with_resource(collector_paused())
    if files:
        report = audit(Snapshot.from_files((*files, *more_files)))
    else:
        with Cluster(Target(kubeconfig, context)) as cluster:
            report = audit(Snapshot.from_cluster(cluster), [*drift.faults(cluster), *backups.faults(cluster)])
    if output == "json":
        sys.stdout.writelines(json_pieces(report.as_json(lazy=True)))
        click.echo()
    else:
        click.echo(
            prometheus_text(report) if output == "prometheus" else table_text(report, everything=everything)
        )
    ctx.exit(report.exit_code)
