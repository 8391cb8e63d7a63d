"""`node-topology rebalance`: print the plan or, with --yes, carry it out."""

from collections.abc import Iterator, Sequence

import click

from ..audit import json_text, verdict
from ..audit.layout import columns, counted, heading, wrapped
from ..errors import UserError
from ..kube.cluster import Cluster, Target
from ..rebalance import Goal, Move, Outcome, free_node, preview, rebalance
from ..rebalance.freeing import Freeing
from ..rebalance.run import DEFAULT_TIMEOUT

_MISSES = {"class": "is outside its class", "spread": "is near a replica", "free": "does not help"}


@click.command("rebalance")
@click.option("--yes", is_flag=True, help="Make the moves. Without it, only the plan is printed.")
@click.option("--spread", is_flag=True, help="Also part replicas that share a node or a zone.")
@click.option(
    "--free-node",
    "node",
    is_flag=False,
    flag_value="",
    metavar="[NAME]",
    help="Only free one more node's GPUs: this node's, or those that take the fewest moves.",
)
@click.option(
    "--gpus", type=click.IntRange(min=1), metavar="N", help="With --free-node, free only this many."
)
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
    ctx: click.Context,
    *,
    yes: bool,
    spread: bool,
    node: str | None,
    gpus: int | None,
    output: str,
    timeout: int,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Move pods that run on the wrong class of node, or share a rack with a replica.

    It moves one at a time, and you can stop it at any moment. Exits 0 when nothing needs doing, 1 when something does,
    and 2 when it could not tell.
    """
    if gpus and node is None:
        raise click.UsageError("--gpus works only with --free-node.")
    if spread and node is not None:
        raise click.UsageError("Run --spread and --free-node one after the other.")
    goal = None if node is None else Goal(node or None, gpus)

    def progress(move: Move) -> None:
        click.echo(_progress(move), err=output == "json")

    try:
        with Cluster(Target(kubeconfig, context)) as cluster:
            if not yes:
                outcome = preview(cluster, spread=spread, free=goal)
            elif goal:
                outcome = free_node(cluster, goal, timeout=timeout, progress=progress)
            else:
                outcome = rebalance(cluster, spread=spread, timeout=timeout, progress=progress)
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
        "missed": f"  missed: the scheduler chose {move.to}, which {_MISSES[move.purpose]}",
        "unfinished": f"  its replacement was not ready in time. Check {move.workload} in {move.pod.namespace}",
    }[move.result]


def _lines(outcome: Outcome, made: bool) -> Iterator[str]:
    if outcome.moves:
        if not made:
            rows = [[str(m.pod), m.pod.node or "", m.to or "", m.method] for m in outcome.moves]
            yield from columns(("POD", "FROM", "TO", "BY"), rows)
        yield ""
    if outcome.left:
        yield heading("These pods are left where they are:")
        yield from (wrapped(f"{left.pod} (on {left.pod.node}): {left.reason}.", 2) for left in outcome.left)
        yield ""
    yield from (wrapped(f"Note: {note}") for note in outcome.report.notes)
    if outcome.freeing:
        yield wrapped(_of_freeing(outcome.freeing, outcome.moves, made))
        return
    if outcome.report.faults:
        yield "Moving pods does not fix the faults. Run `node-topology status` to see them."
    now = verdict(outcome.report)
    if not outcome.moves:
        yield f"Nothing to move. {now}"
    elif made:
        yield f"Moved {counted(sum(move.result == 'moved' for move in outcome.moves), 'pod')}. {now}"
    else:
        yield f"{now} To make {counted(len(outcome.moves), 'move')}, run this again with --yes."


def _of_freeing(rest: Freeing, moves: Sequence[Move], made: bool) -> str:
    gpus, moved = counted(rest.gpus, "GPU"), counted(sum(move.result == "moved" for move in moves), "pod")
    if rest.node and not rest.moves:
        return f"{f'Moved {moved}' if moves else 'Nothing to move'}. {rest.node} has {gpus} free."
    if made and moves:
        return f"Moved {moved}, but the node is not free yet. Run this again to see what is in the way."
    if rest.node and not made:
        return f"To free {gpus} on {rest.node} with {counted(len(moves), 'move')}, run this again with --yes."
    if rest.node or rest.left:
        return f"No safe moves would free {gpus} on one more node."
    return f"Nothing to move. Every ready node that has {gpus} has them free."
