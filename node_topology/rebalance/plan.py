"""Which pods to move. Each move is counted before the next is judged, so that no room is given twice."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from ..audit.causes import diagnose
from ..audit.replicas import Crowded, crowded
from ..kube.cluster import Cluster
from ..names import Json
from ..scheduler.cache import SchedulerCache
from ..scheduler.filters import SchedulingCycle
from ..scheduler.nodes import NodeSet
from ..scheduler.pods import Pod
from ..scheduler.rules import PeerRules, PeerTerm, SpreadConstraint
from ..scheduler.scores import Ranking, Scoring
from ..scheduler.snapshot import Snapshot
from .safety import Method, Safety, Unsafe
from .workloads import TEMPLATE_HASH, Controller

Purpose = Literal["class", "spread", "free"]
"""To reach the nodes of its class, to leave its replicas' domain, or to free its node."""

_NO_ROOM = {
    "spread": "no node in another domain can take it",
    "free": "no other node that is in use has room for it, away from its replicas",
}
_Rule = TypeVar("_Rule", PeerTerm, SpreadConstraint)
_NEXT = "next"


@dataclass(frozen=True)
class Move:
    """`result` is `planned`, `moved`, `missed` or `unfinished`. `to` is first a forecast, then the fact."""

    pod: Pod
    workload: Controller
    method: Method
    to: str | None
    result: str = "planned"
    purpose: Purpose = "class"
    targets: NodeSet = 0
    """Where it counts as having arrived, in the numbering of the snapshot for which it was planned."""

    def as_json(self) -> Json:
        return {
            **_who(self.pod),
            "from": self.pod.node,
            "to": self.to,
            "method": self.method,
            "result": self.result,
            "purpose": self.purpose,
        }


@dataclass(frozen=True)
class Left:
    pod: Pod
    reason: str

    def as_json(self) -> Json:
        return {**_who(self.pod), "node": self.pod.node, "reason": self.reason}


class Planner:
    """`given_up` has the reason for each workload, by its path, that is not to be touched again.

    Replicas that share a rack are always parted. With `spread`, so are those that share a node or a zone.
    """

    def __init__(
        self,
        cluster: Cluster,
        snapshot: Snapshot,
        given_up: Mapping[str, str] | None = None,
        *,
        spread: bool = False,
    ) -> None:
        self.cache = SchedulerCache(snapshot)
        self._spread = spread
        self._parted: set[Pod] = set()
        self._safety = Safety(cluster, self.cache)
        self._given_up = given_up or {}
        self._strays = [pod for pod in self.cache.reported if pod.node and not self.cache.is_placed(pod)]
        self._pending = [pod for pod in snapshot.pods.values() if not pod.node and not pod.terminating]
        self._refused: dict[Pod, str] = {}

    def moves(self) -> Iterator[Move]:
        """In order, and lazily. A move can free the room that an earlier stray lacked, so passes repeat."""
        progress = True
        while progress:
            progress = False
            self._schedule_pending()
            for pod in self._strays:
                if pod.node_rules.node_class is None or self.cache.is_placed(pod):
                    continue
                if move := self._move(pod, "class", self.cache.preferred_nodes(pod)):
                    progress = True
                    yield move
            for shared in () if progress else self._crowded():  # a stray's move may part them too
                for pod in (pod for pod in reversed(shared.pods) if pod not in self._parted):
                    if move := self._move(pod, "spread", shared.elsewhere):
                        self._parted.add(pod)
                        progress = True
                        yield move
                        break

    def left(self) -> list[Left]:
        """The pods that stay, and why, once `moves` is exhausted."""
        found = [Left(pod, self._reason(pod)) for pod in self._strays if not self.cache.is_placed(pod)]
        for shared in self._crowded():
            pod = shared.pods[-1]
            why = self._refused.get(pod, "it has been moved once already")
            found.append(Left(pod, f"it shares the {shared.word} {shared.value} with a replica, but {why}"))
        return found

    def _crowded(self) -> list[Crowded]:
        return [shared for shared in crowded(self.cache) if self._spread or shared.word == "rack"]

    def _schedule_pending(self) -> None:
        """A Pending pod that fits is ahead of any replacement in the scheduler's queue."""
        for pod in self._pending:
            if pod not in self.cache.where:
                cycle = SchedulingCycle(self.cache, pod)
                if room := cycle.feasible(self.cache.preferred_nodes(pod)):
                    self.cache.move(pod, Scoring(cycle, room).rank().node)

    def _move(self, pod: Pod, purpose: Purpose, targets: NodeSet, barred: NodeSet = 0) -> Move | None:
        """If it is safe, and the scheduler would choose one of `targets`. The `barred` nodes are cordoned."""
        self._refused.pop(pod, None)
        ranking = self._rank(pod, targets, barred)
        if purpose == "class" and (ranking is None or ranking.winner is not None):
            return None  # a stray's cause is the audit's to give
        try:
            if ranking is None:
                raise Unsafe(_NO_ROOM[purpose])
            if ranking.winner is not None:
                winner = self.cache.nodes.names[ranking.winner]
                raise Unsafe(f"the scheduler could put its replacement on {winner}, which would not help")
            workload, method = self._safety.clear(pod)
            if workload.path in self._given_up:
                raise Unsafe(self._given_up[workload.path])
            # A ReplicaSet makes the new pod while the old one is still there. Other controllers wait.
            overlaps = workload.item["kind"] not in ("StatefulSet", "Cluster")
            new = _next_revision(pod) if method == "rollout" else pod
            ranking = self._rank(new, targets, barred, terminating=overlaps)
            if ranking is None or ranking.winner is not None:
                raise Unsafe(
                    "its replacement is scheduled while this pod still exists, and this pod's anti-affinity or "
                    "spread would then keep it off the preferred nodes. Add such a node, or scale it down and up"
                )
        except Unsafe as refusal:
            self._refused[pod] = str(refusal)
            return None
        self.cache.move(pod, ranking.node)
        return Move(pod, workload, method, self.cache.nodes.names[ranking.node], "planned", purpose, targets)

    def _rank(
        self, pod: Pod, targets: NodeSet, barred: NodeSet, *, terminating: bool = False
    ) -> Ranking | None:
        cycle = SchedulingCycle(self.cache, pod, terminating=terminating)
        feasible = cycle.feasible(~barred)
        return Scoring(cycle, feasible, targets).rank() if feasible & targets else None

    def _reason(self, pod: Pod) -> str:
        if pod in self._refused or pod.identity is None:
            return self._refused[pod]
        cause, detail, _ = diagnose(self.cache, pod, pod.identity)
        return f"{cause}: {detail}"


def _who(pod: Pod) -> Json:
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "component": pod.identity and pod.identity.component,
    }


def _next_revision(pod: Pod) -> Pod:
    """The pod that a rollout would add: of another ReplicaSet, so `matchLabelKeys` tell it from the old."""
    rules = pod.peer_rules
    return replace(
        pod,
        labels={**pod.labels, TEMPLATE_HASH: _NEXT},
        owner=pod.owner and pod.owner._replace(uid=_NEXT),
        peer_rules=PeerRules(tuple(map(_rehashed, rules.terms)), tuple(map(_rehashed, rules.spreads))),
    )


def _rehashed(rule: _Rule) -> _Rule:
    labels = tuple(r._replace(values=(_NEXT,)) if r.key == TEMPLATE_HASH else r for r in rule.pods.labels)
    return rule._replace(pods=rule.pods._replace(labels=labels))
