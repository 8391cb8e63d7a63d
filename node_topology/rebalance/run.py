"""The loop: read the cluster, make the first move of the plan, and read it again."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Final

from ..audit import Report, Snapshot, audit
from ..audit.layout import counted
from ..kube.cluster import Cluster
from ..names import Json
from ..scheduler.scores import nodes_scored
from .mover import carry_out, mark_missed
from .plan import Left, Move, Planner
from .safety import Unsafe, preferred_digest

DEFAULT_TIMEOUT: Final = 900


@dataclass(frozen=True)
class Outcome:
    """`report` is the cluster as it is now: before a plan's moves, and after those that were made."""

    report: Report
    moves: Sequence[Move]
    left: Sequence[Left]

    @property
    def exit_code(self) -> int:
        return self.report.exit_code or int(any(move.result == "unfinished" for move in self.moves))

    def as_json(self) -> Json:
        return {
            **self.report.as_json(),
            "ok": self.exit_code == 0,
            "moves": [move.as_json() for move in self.moves],
            "left": [left.as_json() for left in self.left],
        }


def preview(cluster: Cluster) -> Outcome:
    """The plan. Nothing is written."""
    snapshot = Snapshot.from_cluster(cluster)
    planner = Planner(cluster, snapshot)
    moves = list(planner.moves())
    return Outcome(audit(snapshot), moves, planner.left())


def rebalance(
    cluster: Cluster,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Callable[[Move], None] = lambda move: None,
) -> Outcome:
    """Move strays until none can be. `progress` sees each move as it begins and as it ends.

    A replacement that is not ready within `timeout` seconds ends the run.
    """
    done: list[Move] = []
    given_up: dict[str, str] = {}
    misses: Counter[str] = Counter()
    spare: dict[str, int] = {}
    while True:
        snapshot = Snapshot.from_cluster(cluster)
        planner = Planner(cluster, snapshot, given_up)
        move = next(planner.moves(), None)
        if move is None:
            return Outcome(audit(snapshot), done, planner.left())
        path, cache = move.workload.path, planner.cache
        progress(move)
        try:
            new = carry_out(cluster, move, timeout)
        except Unsafe as refusal:
            given_up[path] = str(refusal)
            continue
        if new is None:
            done.append(replace(move, to=None, result="unfinished"))
            progress(done[-1])
            return _stopped(cluster, done, timeout)
        node = cache.nodes.number.get(new["spec"]["nodeName"])
        arrived = node is not None and bool(cache.preferred_nodes(move.pod) & 1 << node)
        done.append(replace(move, to=new["spec"]["nodeName"], result="moved" if arrived else "missed"))
        progress(done[-1])
        misses[path] = 0 if arrived else misses[path] + 1
        spare[path] = spare.get(path, move.workload.replicas) - arrived
        if misses[path] >= most_tries(len(snapshot.nodes)):
            given_up[path] = (
                f"it was moved {counted(misses[path], 'time')}, and the scheduler chose a node outside its class. "
                "To forbid that, set topology.enforcement: strict"
            )
            mark_missed(cluster, new, preferred_digest(cache, move.pod))
        elif spare[path] <= 0:  # the run ends even while something else keeps making strays
            given_up[path] = f"every replica of {move.workload} has been moved once already"


def most_tries(cluster_size: int) -> int:
    """The scheduler's sample moves on with each pod, so this many tries in a row pass over every node."""
    windows = math.ceil(cluster_size / nodes_scored(cluster_size))
    return 1 if windows == 1 else windows + 2


def _stopped(cluster: Cluster, done: Sequence[Move], timeout: float) -> Outcome:
    snapshot = Snapshot.from_cluster(cluster)
    planner = Planner(cluster, snapshot)
    reason = f"the run stopped, since {done[-1].workload} was not ready again within {timeout:g} s"
    unmade = [Left(move.pod, reason) for move in planner.moves()]
    return Outcome(audit(snapshot), done, [*unmade, *planner.left()])
