"""`node-topology rebalance`: print the plan or, with --yes, carry it out."""

from collections.abc import Iterator

import click

from ..audit import json_text, verdict
from ..audit.layout import columns, counted, heading, wrapped
from ..errors import UserError
from ..kube.cluster import Cluster, Target
from ..rebalance import Move, Outcome, preview, rebalance
from ..rebalance.run import DEFAULT_TIMEOUT


@click.command("rebalance")
@click.option("--yes", is_flag=True, help="Make the moves. Without it, only the plan is printed.")
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table")
@click.option(
    "--timeout",
    type=click.IntRange(min=1),
    default=DEFAULT_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="How long a replacement may take to become ready before the run stops.",
)
@click.option("--kubeconfig", type=click.Path(), help="The kubeconfig file. Default: kubectl's.")
@click.option("--context", help="The kubeconfig context. Default: the current one.")
@click.pass_context
def command(
    ctx: click.Context, yes: bool, output: str, timeout: int, kubeconfig: str | None, context: str | None
) -> None:
    """Move pods that run on the wrong class of node, one at a time. You can stop it at any moment.

    Exits 0 when nothing needs doing, 1 when something does, and 2 when it could not tell.
    """

    def progress(move: Move) -> None:
        click.echo(_progress(move), err=output == "json")

    try:
        with Cluster(Target(kubeconfig, context)) as cluster:
            outcome = rebalance(cluster, timeout=timeout, progress=progress) if yes else preview(cluster)
    except KeyboardInterrupt:
        raise UserError(
            "Stopped. A move that had begun finishes by itself. Run this command again to go on."
        ) from None
    click.echo(json_text(outcome.as_json()) if output == "json" else "\n".join(_lines(outcome, yes)))
    ctx.exit(outcome.exit_code)


def _progress(move: Move) -> str:
    return {
        "planned": f"{'Evicting' if move.method == 'evict' else 'Restarting'} {move.pod} on {move.pod.node}",
        "moved": f"  ready on {move.to}",
        "missed": f"  missed: the scheduler chose {move.to}, which is outside its class",
        "unfinished": f"  its replacement was not ready in time. Check {move.workload} in {move.pod.namespace}",
    }[move.result]


def _lines(outcome: Outcome, made: bool) -> Iterator[str]:
    if outcome.moves:
        if not made:
            rows = [[str(m.pod), m.pod.node or "", m.to or "", m.method] for m in outcome.moves]
            yield from columns(("POD", "FROM", "TO", "BY"), rows)
        yield ""
    if outcome.left:
        yield heading("These strays are left where they are:")
        yield from (wrapped(f"{left.pod} (on {left.pod.node}): {left.reason}.", 2) for left in outcome.left)
        yield ""
    yield from (wrapped(f"Note: {note}") for note in outcome.report.notes)
    if outcome.report.faults:
        yield "Moving pods does not fix the faults. Run `node-topology status` to see them."
    now = verdict(outcome.report)
    if not outcome.moves:
        yield f"Nothing to move. {now}"
    elif made:
        yield f"Moved {counted(sum(move.result == 'moved' for move in outcome.moves), 'pod')}. {now}"
    else:
        yield f"{now} To make {counted(len(outcome.moves), 'move')}, run this again with --yes."
