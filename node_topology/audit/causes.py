"""The one cause of a stray or Pending pod, with the figures behind it and the fix."""

from collections.abc import Iterable, Mapping
from typing import Final, Literal, NamedTuple, get_args

from ..catalog.recognise import Identity
from ..errors import listed
from ..kube.quantity import show
from ..names import CLASS_LABEL, COMPONENTS, PLATFORM
from ..scheduler.cache import SchedulerCache
from ..scheduler.filters import Filter, FilterResult, SchedulingCycle
from ..scheduler.nodes import NodeSet, NodeTaint, union
from ..scheduler.pods import Pod
from ..scheduler.scores import ALL_SCORED_UP_TO, Scoring

Cause = Literal[
    "no-rule",
    "no-preferred-node",
    "node-unavailable",
    "untolerated-taint",
    "other-constraint",
    "volume-bound",
    "no-room",
    "kept-apart",
    "movable",
]
CAUSES: Final[tuple[Cause, ...]] = get_args(Cause)

_REBALANCE = "`node-topology rebalance --yes`"
_UNITS = {"cpu": "CPU", "pods": "pod slot"}


class Diagnosis(NamedTuple):
    cause: Cause
    detail: str
    fix: str


def amounts(quantities: Mapping[str, int], resources: Iterable[str]) -> str:
    """Such as `500m CPU and 2Gi memory`."""
    parts = [f"{show(name, max(0, quantities.get(name, 0)))} {_UNITS.get(name, name)}" for name in resources]
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def diagnose(cache: SchedulerCache, pod: Pod, identity: Identity) -> Diagnosis:
    """Why a pod that is not placed is not."""
    case = _Case(cache, pod, identity)
    if cache.has_classes and pod.node_rules.node_class is None:
        return Diagnosis(
            "no-rule",
            f"it has no term on {CLASS_LABEL}",
            f"Run `pulumi up` with node_topology_enabled: true, or give it a node affinity for {case.label}.",
        )
    preferred = cache.preferred_nodes(pod)
    if not preferred:
        return Diagnosis(
            "no-preferred-node",
            f"no node is labelled {case.label}",
            f"Run `pulumi up`. If no node has that role, name some in topology.{identity.node_class}.nodes.",
        )
    feasible = cache.nodes.every
    for step in case.cycle.filters():
        if not preferred & feasible & step.nodes:
            return case.blocked(step, preferred & feasible)
        feasible &= step.nodes
    return (case.outscored(feasible) if pod.node else None) or case.movable(preferred & feasible)


class _Case:
    def __init__(self, cache: SchedulerCache, pod: Pod, identity: Identity) -> None:
        self.cache, self.pod, self.identity = cache, pod, identity
        self.cycle = SchedulingCycle(cache, pod)
        self.named = cache.nodes.named
        self.label = f"{CLASS_LABEL}={identity.node_class}"
        self.kind = f"{identity.node_class} node" if cache.has_classes else "node"
        self.a_node = f"{'an' if self.kind.startswith('i') else 'a'} {self.kind}"

    def blocked(self, step: FilterResult, left: NodeSet) -> Diagnosis:
        """`left` are the preferred nodes that had passed every filter before this one."""
        match step.filter:
            case Filter.AVAILABILITY:
                return self._unavailable(left)
            case Filter.TAINTS:
                untolerated = self.cycle.allowed.untolerated.items()
                return self._tainted({t: n & left for t, n in untolerated if t.effect != "PreferNoSchedule"})
            case Filter.GATES:
                detail = f"it is held by the scheduling gate {step.subject}"
                return Diagnosis(
                    "other-constraint", detail, "Check the controller that should remove the gate."
                )
            case Filter.SELECTOR:
                return self._unselected(left)
            case Filter.PORT:
                detail = f"its host port {step.subject} is taken on {self.named(left)}"
                return Diagnosis(
                    "other-constraint", detail, f"Free or change the port, or add {self.a_node}."
                )
            case Filter.AFFINITY:
                detail = f"it must share a {step.subject} with pods that are not near {self.named(left)}"
                return Diagnosis(
                    "other-constraint", detail, "Move those pods first, or relax its pod affinity."
                )
            case Filter.VOLUME:
                return self._volume_bound(step)
            case Filter.ROOM:
                return self._no_room(left)
            case Filter.ANTI_AFFINITY:
                return self._kept_apart(f"required anti-affinity by {step.subject} bars {self.named(left)}")
            case Filter.SPREAD:
                return self._kept_apart(f"its required spread by {step.subject} bars {self.named(left)}")

    def outscored(self, feasible: NodeSet) -> Diagnosis | None:
        scoring = Scoring(self.cycle, feasible)
        if scoring.preference_always_wins() or (ranking := scoring.rank()).winner is None:
            return None
        names = self.cache.nodes.names
        scores = f"{names[ranking.winner]} scores {ranking.scores[1]} and {names[ranking.node]} {ranking.scores[0]}"
        if ranking.plugin == "taint":
            found = self._tainted(
                {t: n & self.cache.preferred_nodes(self.pod) for t, n in scoring.soft_taints.items()}
            )
            return found._replace(detail=f"{found.detail}: {scores}")
        if ranking.plugin in ("anti-affinity", "spread"):
            return self._kept_apart(f"{ranking.plugin} outscores the preference: {scores}")
        what = (
            "its pod affinity outscores" if ranking.plugin == "affinity" else "its other preferences weaken"
        )
        return Diagnosis(
            "other-constraint",
            f"{what} the preference: {scores}",
            "Remove the competing term, or set topology.enforcement: strict.",
        )

    def movable(self, room: NodeSet) -> Diagnosis:
        pod = self.pod
        detail = f"it would fit on {self.named(room)} now"
        if unread := [claim for claim in pod.claims if self.cache.reach(pod, claim) is None]:
            detail += f", unless the volume of {listed(unread)}, which was not read, is tied elsewhere"
        if pod.node is None:
            fix = "Wait for the scheduler. If it stays Pending, read its events with `kubectl describe pod`."
        elif pod.owner is None:
            fix = "It has no controller: delete it and create it again."
        elif pod.owner.kind == "Job":
            fix = "Let its Job finish."
        elif pod.is_primary:
            fix = f"It is a database primary: switch over to a replica, then run {_REBALANCE}."
        elif self._restarts_with_a_gap():
            fix = f"It is the only replica: delete it at a quiet time, or add one and run {_REBALANCE}."
        else:
            fix = f"Run {_REBALANCE}."
            if len(self.cache.nodes.names) > ALL_SCORED_UP_TO:
                fix += " In a cluster this large, only topology.enforcement: strict stops new strays."
        return Diagnosis("movable", detail, fix)

    def _restarts_with_a_gap(self) -> bool:
        """Whether it is alone, under a controller that cannot start a second copy first."""
        owner, part_of = self.pod.owner, self.pod.labels.get("app.kubernetes.io/part-of")
        if owner and (owner.kind == "StatefulSet" or part_of == "llminferenceservice"):
            return len(self.cache.pod_index.selected(owner)) == 1
        return False

    def _unavailable(self, left: NodeSet) -> Diagnosis:
        down = left & self.cache.nodes.down
        states = (("cordoned", left & ~down), ("not ready", down))
        return Diagnosis(
            "node-unavailable",
            f"no {self.kind} is available: "
            + "; ".join(f"{self.named(n)} {state}" for state, n in states if n),
            f"{'Repair' if down == left else 'Uncordon'} {self.a_node}, then run {_REBALANCE}.",
        )

    def _tainted(self, taints: Mapping[NodeTaint, NodeSet]) -> Diagnosis:
        present = {str(taint): nodes for taint, nodes in taints.items() if nodes}
        ours = self.identity.model or self.identity.component in COMPONENTS
        where = f"topology.{self.identity.node_class}.tolerations" if ours else "its pod template"
        return Diagnosis(
            "untolerated-taint",
            f"it does not tolerate {listed(present, 3)} on {self.named(union(present.values()))}",
            f"Add a toleration to {where}, or remove the taint.",
        )

    def _unselected(self, left: NodeSet) -> Diagnosis:
        rules, nodes = self.pod.node_rules, self.cache.nodes
        by_selector = not nodes.matching(rules.selector) & left
        asked = rules.selector if by_selector else [r for term in rules.required or () for r in term]
        unmet = [r for r in asked if not nodes.meeting(r) & left] or asked
        what = "node selector" if by_selector else "required node affinity"
        return Diagnosis(
            "other-constraint",
            f"its {what} ({listed(map(str, unmet), 3)}) rules out {self.named(left)}",
            f"Relax its {what}, or give {self.a_node} those labels.",
        )

    def _volume_bound(self, step: FilterResult) -> Diagnosis:
        claim = self.cache.snapshot.claims.get((self.pod.namespace, step.subject))
        if claim is None:
            return Diagnosis("volume-bound", f"its claim {step.subject} does not exist", "Create the claim.")
        if claim.volume is None:
            return Diagnosis(
                "volume-bound",
                f"its claim {step.subject} is not bound, and can get no volume on a usable {self.kind}",
                "Check the claim's events, and that its StorageClass exists and serves those nodes.",
            )
        return Diagnosis(
            "volume-bound",
            f"the volume of {step.subject} is tied to {self.named(step.nodes) or 'a node that is gone'}",
            f"Leave it, or copy the data to a volume that {self.a_node} can mount. For a database: add an "
            "instance, switch over to it and remove this one. Deleting the claim loses the data.",
        )

    def _no_room(self, left: NodeSet) -> Diagnosis:
        room, requests = self.cache.room, self.pod.requests
        scarcest = min(requests, key=lambda name: (room.having(name, requests[name]) & left).bit_count())
        node = room.roomiest(scarcest, left)
        short = [name for name, amount in requests.items() if room.free[node].get(name, 0) < amount]
        others = f", the most of {left.bit_count()} {self.kind}s" if left & (left - 1) else ""
        lower = (
            "lower its requests" if self.identity.node_class == PLATFORM else "lower its requests or replicas"
        )
        return Diagnosis(
            "no-room",
            f"it needs {amounts(requests, short)}; "
            f"{self.cache.nodes.names[node]} has {amounts(room.free[node], short)} free{others}",
            f"Add or enlarge {self.a_node}, move other pods off one, or {lower}.",
        )

    def _kept_apart(self, detail: str) -> Diagnosis:
        need = "Nothing needs doing. To bring it home too" if self.pod.node else "For it to start"
        return Diagnosis("kept-apart", detail, f"{need}, add {self.a_node} or run fewer replicas.")
