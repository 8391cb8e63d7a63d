"""Which strays to move. Each move is counted before the next is judged, so that no room is given twice."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from ..audit.causes import diagnose
from ..kube.cluster import Cluster
from ..names import Json
from ..scheduler.cache import SchedulerCache
from ..scheduler.filters import SchedulingCycle
from ..scheduler.pods import Pod
from ..scheduler.rules import PeerRules, PeerTerm, SpreadConstraint
from ..scheduler.scores import Scoring
from ..scheduler.snapshot import Snapshot
from .safety import Method, Safety, Unsafe
from .workloads import TEMPLATE_HASH, Controller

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

    def as_json(self) -> Json:
        return {
            **_who(self.pod),
            "from": self.pod.node,
            "to": self.to,
            "method": self.method,
            "result": self.result,
        }


@dataclass(frozen=True)
class Left:
    pod: Pod
    reason: str

    def as_json(self) -> Json:
        return {**_who(self.pod), "node": self.pod.node, "reason": self.reason}


class Planner:
    """`given_up` has the reason for each workload, by its path, that is not to be touched again."""

    def __init__(
        self, cluster: Cluster, snapshot: Snapshot, given_up: Mapping[str, str] | None = None
    ) -> None:
        self.cache = SchedulerCache(snapshot)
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
                if not self.cache.is_placed(pod) and (move := self._move(pod)):
                    progress = True
                    yield move

    def left(self) -> list[Left]:
        """The strays that stay, and why, once `moves` is exhausted."""
        return [Left(pod, self._reason(pod)) for pod in self._strays if not self.cache.is_placed(pod)]

    def _schedule_pending(self) -> None:
        """A Pending pod that fits is ahead of any replacement in the scheduler's queue."""
        for pod in self._pending:
            if pod not in self.cache.where:
                cycle = SchedulingCycle(self.cache, pod)
                if room := cycle.feasible() & self.cache.preferred_nodes(pod):
                    self.cache.move(pod, Scoring(cycle, room).rank().node)

    def _move(self, pod: Pod) -> Move | None:
        self._refused.pop(pod, None)
        if pod.node_rules.node_class is None or self._destination(pod) is None:
            return None
        try:
            workload, method = self._safety.clear(pod)
            if workload.path in self._given_up:
                raise Unsafe(self._given_up[workload.path])
            # A ReplicaSet makes the new pod while the old one is still there. Other controllers wait.
            overlaps = workload.item["kind"] not in ("StatefulSet", "Cluster")
            node = self._destination(
                _next_revision(pod) if method == "rollout" else pod, terminating=overlaps
            )
            if node is None:
                raise Unsafe(
                    "its replacement is scheduled while this pod still exists, and this pod's anti-affinity or "
                    "spread would then keep it off the preferred nodes. Add such a node, or scale it down and up"
                )
        except Unsafe as refusal:
            self._refused[pod] = str(refusal)
            return None
        self.cache.move(pod, node)
        return Move(pod, workload, method, self.cache.nodes.names[node])

    def _destination(self, pod: Pod, *, terminating: bool = False) -> int | None:
        cycle = SchedulingCycle(self.cache, pod, terminating=terminating)
        feasible = cycle.feasible()
        if not feasible & self.cache.preferred_nodes(pod):
            return None
        ranking = Scoring(cycle, feasible).rank()
        return ranking.node if ranking.winner is None else None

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
