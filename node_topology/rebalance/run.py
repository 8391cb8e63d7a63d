"""The loop: read the cluster, make the first move of the plan, and read it again."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Final

from ..audit import Report, Snapshot, audit
from ..audit.layout import counted
from ..kube.cluster import Cluster, ClusterError, ForbiddenError
from ..kube.kinds import NODE
from ..names import Json
from ..scheduler.cache import SchedulerCache
from ..scheduler.scores import nodes_scored
from .freeing import FREEING_LABEL, Freeing, FreeingPlanner, Goal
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
    freeing: Freeing | None = None
    """If a node was to be freed, what there is still to do."""

    @property
    def exit_code(self) -> int:
        if self.freeing:
            return int(bool(self.freeing.moves or self.freeing.left))
        return self.report.exit_code or int(
            any(move.result in ("planned", "unfinished") for move in self.moves)
        )

    def as_json(self) -> Json:
        return {
            **self.report.as_json(),
            "ok": self.exit_code == 0,
            "moves": [move.as_json() for move in self.moves],
            "left": [left.as_json() for left in self.left],
            **({"freed": {"node": self.freeing.node, "gpus": self.freeing.gpus}} if self.freeing else {}),
        }


def preview(cluster: Cluster, *, spread: bool = False, free: Goal | None = None) -> Outcome:
    """The plan. Nothing is written."""
    snapshot = Snapshot.from_cluster(cluster)
    if free:
        plan = FreeingPlanner(cluster, snapshot, free).plan()
        return Outcome(audit(snapshot), plan.moves, plan.left, plan)
    planner = Planner(cluster, snapshot, spread=spread)
    moves = list(planner.moves())
    return Outcome(audit(snapshot), moves, planner.left())


def rebalance(
    cluster: Cluster,
    *,
    spread: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Callable[[Move], None] = lambda move: None,
) -> Outcome:
    """Move strays, and replicas that share a domain, until none can be.

    `progress` sees each move as it begins and as it ends.
    A replacement that is not ready within `timeout` seconds ends the run.
    """
    _uncordon(cluster)
    done: list[Move] = []
    given_up: dict[str, str] = {}
    misses: Counter[str] = Counter()
    spare: dict[str, int] = {}
    while True:
        snapshot = Snapshot.from_cluster(cluster)
        planner = Planner(cluster, snapshot, given_up, spread=spread)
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
        done.append(_ended(move, new, cache))
        progress(done[-1])
        if new is None:
            return _stopped(cluster, done, timeout, spread=spread)
        arrived = done[-1].result == "moved"
        misses[path] = 0 if arrived else misses[path] + 1
        spare[path] = spare.get(path, move.workload.replicas) - arrived
        if misses[path] >= most_tries(len(snapshot.nodes)):
            given_up[path] = (
                f"it was moved {counted(misses[path], 'time')}, and the scheduler chose a node "
                + (
                    "outside its class. To forbid that, set topology.enforcement: strict"
                    if move.purpose == "class"
                    else "near a replica. To forbid that, give it a required pod_anti_affinity"
                )
            )
            mark_missed(cluster, new, preferred_digest(cache, move.pod))
        elif spare[path] <= 0:  # the run ends even while something else keeps making strays
            given_up[path] = f"every replica of {move.workload} has been moved once already"


def free_node(
    cluster: Cluster,
    goal: Goal,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Callable[[Move], None] = lambda move: None,
) -> Outcome:
    """Make the moves that free a node, each judged again. The first that does not go as planned ends the run."""
    _uncordon(cluster)
    first = preview(cluster, free=goal)
    if not (first.freeing and first.freeing.node and first.moves):
        return first
    goal, left = Goal(first.freeing.node, first.freeing.gpus), []
    done: list[Move] = []
    with _cordoned(cluster, first.freeing.node):
        while len(done) < len(first.moves) and all(move.result == "moved" for move in done):
            planner = FreeingPlanner(cluster, Snapshot.from_cluster(cluster), goal)
            if not (moves := planner.plan().moves):
                break
            progress(moves[0])
            try:
                done.append(_ended(moves[0], carry_out(cluster, moves[0], timeout), planner.cache))
            except Unsafe as refusal:
                left.append(Left(moves[0].pod, str(refusal)))
                break
            progress(done[-1])
        rest = preview(cluster, free=goal).freeing  # before a Pending pod can take the node
    return Outcome(audit(Snapshot.from_cluster(cluster)), done, left or (rest.left if rest else ()), rest)


@contextmanager
def _cordoned(cluster: Cluster, node: str) -> Iterator[None]:
    """Otherwise a replacement could come back to the node. One that was cordoned before stays so."""
    try:
        if not cluster.get(NODE.path(name=node))["spec"].get("unschedulable"):
            _cordon(cluster, node, on=True)
        yield
    finally:
        _uncordon(cluster)


def _uncordon(cluster: Cluster) -> None:
    for node in list(cluster.items(NODE.path(), labels=FREEING_LABEL)):
        _cordon(cluster, node["metadata"]["name"], on=False)


def _cordon(cluster: Cluster, node: str, *, on: bool) -> None:
    patch = {"metadata": {"labels": {FREEING_LABEL: "true" if on else None}}, "spec": {"unschedulable": on}}
    try:
        cluster.patch(NODE.path(name=node), patch)
    except ForbiddenError as error:
        raise ClusterError(
            f"The cluster refused: {error}. Freeing a node takes the right to patch it."
        ) from None


def _ended(move: Move, new: Json | None, cache: SchedulerCache) -> Move:
    if new is None:
        return replace(move, to=None, result="unfinished")
    node = cache.nodes.number.get(new["spec"]["nodeName"])
    arrived = node is not None and bool(move.targets & 1 << node)
    return replace(move, to=new["spec"]["nodeName"], result="moved" if arrived else "missed")


def most_tries(cluster_size: int) -> int:
    """The scheduler's sample moves on with each pod, so this many tries in a row pass over every node."""
    windows = math.ceil(cluster_size / nodes_scored(cluster_size))
    return 1 if windows == 1 else windows + 2


def _stopped(cluster: Cluster, done: Sequence[Move], timeout: float, *, spread: bool) -> Outcome:
    snapshot = Snapshot.from_cluster(cluster)
    planner = Planner(cluster, snapshot, spread=spread)
    reason = f"the run stopped, since {done[-1].workload} was not ready again within {timeout:g} s"
    unmade = [Left(move.pod, reason) for move in planner.moves()]
    return Outcome(audit(snapshot), done, [*unmade, *planner.left()])
