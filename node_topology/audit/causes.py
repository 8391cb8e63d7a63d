"""The one cause of a stray or Pending pod, with the figures behind it and the fix."""

from collections.abc import Iterable, Mapping
from typing import Final, Literal, NamedTuple, get_args

from ..catalog.recognise import Identity
from ..errors import listed
from ..kube.quantity import show
from ..kube.taints import CONDITION_TAINTS
from ..names import CLASS_LABEL, COMPONENTS, PLATFORM
from ..scheduler import verdicts
from ..scheduler.cache import SchedulerCache
from ..scheduler.filters import Filter, FilterResult, SchedulingCycle
from ..scheduler.nodes import NodeSet, NodeTaint, members, union
from ..scheduler.pods import DEFAULT_SCHEDULER, Owner, Pod
from ..scheduler.rules import Selector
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
    found = _Diagnoser(cache, pod, identity).diagnose()
    if not (pod.node or pod.gates) and found.cause != "movable":
        found = _in_a_pool(cache, pod, found)
    if pod.scheduler == DEFAULT_SCHEDULER or pod.gates:
        return found
    if found.cause not in ("movable", "kept-apart"):
        return found._replace(detail=f"{found.detail}; its scheduler is {pod.scheduler}")
    if pod.verdict:
        what = f"refuses it: {verdicts.reasons(pod.verdict)}"
    else:
        what = "chose this node" if pod.node else "has not placed it"
    fix = (
        f"Check that {pod.scheduler} is running and honours node affinity, or remove the pod's schedulerName."
    )
    return Diagnosis("other-constraint", f"its scheduler, {pod.scheduler}, {what}", fix)


def _in_a_pool(cache: SchedulerCache, pod: Pod, found: Diagnosis) -> Diagnosis:
    """A Pending pod that asks for a pool's labels, where the pool has no node or none with room."""
    selector = pod.node_rules.selector
    pool = next((one for one in cache.policy.pools if one.has({r.key: r.values[0] for r in selector})), None)
    if not pool:
        return found
    count = cache.nodes.matching(tuple(r for r in selector if r.key in pool.labels)).bit_count()
    if count and found.cause != "no-room":
        return found
    size = f"the pool {pool.name} has {count or 'none'} of its {pool.max_nodes} nodes"
    fix = (
        "Wait for the autoscaler to add one. If it does not, read why in the pod's events, with "
        f"`kubectl describe pod -n {pod.namespace}`."
        if count < pool.max_nodes
        else "Let the autoscaler add more nodes and raise the pool's `max_nodes`, or run fewer replicas."
    )
    return Diagnosis("no-room", f"{found.detail}; {size}" if count else size, fix)


class _Diagnoser:
    def __init__(self, cache: SchedulerCache, pod: Pod, identity: Identity) -> None:
        self.cache, self.pod, self.identity = cache, pod, identity
        self.cycle = SchedulingCycle(cache, pod)
        self.preferred = cache.preferred_nodes(pod)
        self.named = cache.nodes.named
        self.kind = f"{identity.node_class} node" if cache.has_classes else "node"
        self.a_node = f"{'an' if self.kind.startswith('i') else 'a'} {self.kind}"

    def diagnose(self) -> Diagnosis:
        pod, node_class = self.pod, self.identity.node_class
        label = f"{CLASS_LABEL}={node_class}"
        if pod.gates:
            return Diagnosis(
                "other-constraint",
                f"it is held by the scheduling gate {', '.join(pod.gates)}, so no scheduler has looked at it",
                "Check the controller that should remove the gate.",
            )
        if self.cache.has_classes and pod.node_rules.node_class is None:
            return Diagnosis(
                "no-rule",
                f"it has no node affinity for the label {CLASS_LABEL}",
                f"Run `pulumi up` with node_topology_enabled: true, or give it a node affinity for {label}.",
            )
        if not self.preferred:
            return Diagnosis(
                "no-preferred-node",
                f"no node is labelled {label}",
                f"Run `pulumi up`. If no node has that role, name some in topology.{node_class}.nodes.",
            )
        if unlabelled := self._only_unlabelled():
            return Diagnosis(
                "no-preferred-node",
                f"it may run only on {self.named(unlabelled)}, where the label {label} is missing",
                f"Label the node: `pulumi up` gives it {label}, and restarts nothing.",
            )
        found = self._by_filters(self.cycle.filters())
        if found.cause == "volume-bound" and pod.node:
            # A replica that anti-affinity sent away gets its volume there. The volume is then no cause.
            otherwise = self._by_filters(
                each for each in self.cycle.filters() if each.filter != Filter.VOLUME
            )
            if otherwise.cause == "kept-apart":
                return otherwise._replace(fix="Nothing needs doing: its replicas are meant to run apart.")
        if found.cause == "movable" and pod.scheduler == DEFAULT_SCHEDULER:
            if pod.verdict:
                return self._refused(pod.verdict)
            if pod.has_resource_claims and pod.node:
                return Diagnosis(
                    "other-constraint",
                    f"its ResourceClaims were allocated on {pod.node}, and may not be met elsewhere",
                    f"If `kubectl get resourceslices` shows such devices free on {self.a_node}, delete the pod.",
                )
        return found

    def _only_unlabelled(self) -> NodeSet:
        """The nodes of its class that lack their label, if its own rules leave it none that has the label."""
        nodes, rules = self.cache.nodes, self.pod.node_rules
        if not self.cache.has_classes or self.preferred & self.cycle.allowed.selected:
            return 0

        def matching(term: Selector) -> NodeSet:
            return nodes.matching(tuple(one for one in term if one.key != CLASS_LABEL))

        left = matching(rules.selector) & union(map(matching, rules.required or [()]))
        classes = self.cache.classes.by_node
        left &= ~nodes.labelled(CLASS_LABEL)
        return union(1 << n for n in members(left) if classes[nodes.names[n]] == self.identity.node_class)

    def _by_filters(self, results: Iterable[FilterResult]) -> Diagnosis:
        candidates = self.preferred
        for could_ever in (self.cache.large_enough(self.pod), self.cycle.allowed.selected):
            candidates = candidates & could_ever or candidates
        feasible = self.cache.nodes.every
        for result in results:
            if not candidates & feasible & result.nodes:
                return self._blocked(result, candidates & feasible)
            feasible &= result.nodes
        return (self._outscored(feasible) if self.pod.node else None) or self._movable(candidates & feasible)

    def _blocked(self, result: FilterResult, left: NodeSet) -> Diagnosis:
        """`left` are the preferred nodes that had passed every filter before this one."""
        subject, names = result.subject, self.named(left)
        match result.filter:
            case Filter.AVAILABILITY:
                return self._unavailable(left)
            case Filter.TAINTS:
                return self._tainted({t: n & left for t, n in self.cycle.allowed.hard_taints.items()})
            case Filter.SELECTOR:
                return self._unselected(left)
            case Filter.TOPOLOGY_LABEL:
                return Diagnosis(
                    "other-constraint",
                    f"its topology spread constraint needs the node label {subject}, which is not on {names}",
                    f"Give the nodes the label {subject}, or spread by a label that they have.",
                )
            case Filter.PORT:
                detail = f"its host port {subject} is taken on {names}"
                return Diagnosis(
                    "other-constraint", detail, f"Free or change the port, or add {self.a_node}."
                )
            case Filter.AFFINITY:
                detail = f"its pod affinity asks for pods with the same {subject}, and {names} has none"
                return Diagnosis(
                    "other-constraint", detail, "Move those pods first, or relax its pod affinity."
                )
            case Filter.VOLUME:
                return self._volume_bound(result)
            case Filter.VOLUME_LIMIT:
                detail = f"the volume limit of the driver {subject} is reached on {names}"
                return Diagnosis("no-room", detail, self._fewer_volumes())
            case Filter.ANTI_AFFINITY:
                return self._kept_apart(f"required anti-affinity by {subject} bars {names}")
            case Filter.SPREAD:
                return self._spread(subject, left)
        return self._no_room(left)

    def _refused(self, verdict: str) -> Diagnosis:
        """It passes every filter that is modelled here, so the nearest cause comes from the verdict."""
        detail = f"the scheduler refuses it: {verdicts.reasons(verdict)}"
        match verdicts.failed_filter(verdict):
            case Filter.VOLUME_LIMIT:
                return Diagnosis("no-room", detail, self._fewer_volumes())
            case Filter.DEVICE_CLAIMS:
                fix = "Check with `kubectl get resourceclaims,resourceslices -A` that its devices exist and are free."
                return Diagnosis("no-room", detail, fix)
            case Filter.VOLUME:
                fix = (
                    "Read its claims' events, and check that their StorageClass exists and has free storage."
                )
                return Diagnosis("volume-bound", detail, fix)
            case Filter.ROOM:
                return Diagnosis("no-room", detail, self._more_room())
            case Filter.ANTI_AFFINITY | Filter.SPREAD:
                return self._kept_apart(detail)
        fix = f"Read its events with `kubectl describe pod -n {self.pod.namespace}`, and fix what they name."
        return Diagnosis("other-constraint", detail, fix)

    def _outscored(self, feasible: NodeSet) -> Diagnosis | None:
        scoring = Scoring(self.cycle, feasible)
        if scoring.preference_always_wins() or (ranking := scoring.rank()).winner is None:
            return None
        names, (ours, theirs) = self.cache.nodes.names, ranking.scores
        scores = f"{names[ranking.winner]} scores {theirs} and {names[ranking.node]} scores {ours}"
        if ranking.plugin == "taint":
            found = self._tainted({t: n & self.preferred for t, n in scoring.soft_taints.items()})
            return found._replace(detail=f"{found.detail}: {scores}")
        if ranking.plugin in ("anti-affinity", "spread"):
            return self._kept_apart(f"its {ranking.plugin} outweighs its node preference: {scores}")
        what = "pod affinity outweighs" if ranking.plugin == "affinity" else "other preferences weaken"
        return Diagnosis(
            "other-constraint",
            f"its {what} its node preference: {scores}",
            "Remove the competing term, or set topology.enforcement: strict.",
        )

    def _movable(self, room: NodeSet) -> Diagnosis:
        pod = self.pod
        detail = f"it would fit on {self.named(room)} now"
        if unread := [claim for claim in pod.claims if self.cache.reach(pod, claim) is None]:
            detail += f", unless the volume of {listed(unread)}, which was not read, is tied to another node"
        if pod.node is None:
            fix = "The scheduler has not tried it yet. If it stays Pending, check that the scheduler is running."
        elif pod.owner is None:
            fix = "It has no controller, so delete it and create it again."
        elif pod.owner.kind == "Job":
            fix = "Let its Job finish."
        elif pod.is_primary:
            fix = f"It is a database primary. Switch over to a replica, then run {_REBALANCE}."
        elif pod.eviction_objection:
            fix = "Delete the pod at a quiet time. `rebalance` does not move it, because {}.".format(
                *pod.eviction_objection
            )
        elif self._restarts_with_a_gap(pod.owner):
            fix = f"It is the only replica. Delete it at a quiet time, or add a replica and run {_REBALANCE}."
        else:
            fix = f"Run {_REBALANCE}."
            if len(self.cache.nodes.names) > ALL_SCORED_UP_TO and not pod.node_rules.required:
                fix += " In a cluster this large, topology.enforcement: bounded stops new strays."
        return Diagnosis("movable", detail, fix)

    def _restarts_with_a_gap(self, owner: Owner) -> bool:
        """Whether it is alone, under a controller that cannot start a second copy first."""
        part_of = self.pod.labels.get("app.kubernetes.io/part-of")
        stops_first = owner.kind == "StatefulSet" or part_of == "llminferenceservice"
        return stops_first and len(self.cache.pod_index.selected(owner)) == 1

    def _unavailable(self, left: NodeSet) -> Diagnosis:
        down = left & self.cache.nodes.down
        states = (("cordoned", left & ~down), ("not ready", down))
        which = self.kind if left == self.preferred else f"{self.kind} that could hold it"
        return Diagnosis(
            "node-unavailable",
            f"no {which} is available: " + "; ".join(f"{self.named(n)} {state}" for state, n in states if n),
            f"{'Repair' if down == left else 'Uncordon'} {self.a_node}"
            + (f", then run {_REBALANCE}." if self.pod.node else "."),
        )

    def _tainted(self, taints: Mapping[NodeTaint, NodeSet]) -> Diagnosis:
        conditions = {
            taint: nodes for taint, nodes in taints.items() if nodes and taint.key in CONDITION_TAINTS
        }
        unwell = union(conditions.values())
        present = {str(taint): nodes & ~unwell for taint, nodes in taints.items() if nodes & ~unwell}
        if conditions and not present:
            taint, nodes = min(conditions.items())
            (state, fix), first = CONDITION_TAINTS[taint.key], self.named(1 << next(members(nodes)))
            others = f", as it has {self.named(nodes & (nodes - 1))}" if nodes & (nodes - 1) else ""
            return Diagnosis(
                "node-unavailable",
                f"the node {first} {state}, so the cluster has given it the taint {taint}{others}",
                f"{fix.format(first)}. The taint then goes by itself.",
            )
        ours = self.identity.model or self.identity.component in COMPONENTS
        where = f"topology.{self.identity.node_class}.tolerations" if ours else "its pod template"
        return Diagnosis(
            "untolerated-taint",
            f"it does not tolerate the taint {listed(present, 3)} on {self.named(union(present.values()))}",
            f"Add a toleration to {where}, or remove the taint.",
        )

    def _unselected(self, left: NodeSet) -> Diagnosis:
        rules, nodes = self.pod.node_rules, self.cache.nodes
        by_selector = not nodes.matching(rules.selector) & left
        required = rules.selector if by_selector else [r for term in rules.required or () for r in term]
        unmet = [r for r in required if not nodes.meeting(r) & left] or required
        what = "node selector" if by_selector else "required node affinity"
        return Diagnosis(
            "other-constraint",
            f"its {what} ({listed(map(str, unmet), 3)}) rules out {self.named(left)}",
            f"Relax its {what}, or give {self.a_node} those labels.",
        )

    def _volume_bound(self, result: FilterResult) -> Diagnosis:
        name = result.subject
        claim = self.cache.snapshot.claims.get((self.pod.namespace, name))
        if claim is None:
            return Diagnosis("volume-bound", f"its claim {name} does not exist", "Create the claim.")
        if claim.volume is None:
            return Diagnosis(
                "volume-bound",
                f"its claim {name} is not bound, and can get no volume on a usable {self.kind}",
                "Read the claim's events, and check that its StorageClass exists and serves those nodes.",
            )
        return Diagnosis(
            "volume-bound",
            f"the volume of its claim {name} is tied to {self.named(result.nodes) or 'a node that is gone'}",
            f"{'Leave it there' if self.pod.node else 'Make that node usable again'}, or copy the data to a "
            f"volume that {self.a_node} can mount. For a database, add an instance, switch over to it and "
            "remove this one. Deleting the claim loses the data.",
        )

    def _no_room(self, left: NodeSet) -> Diagnosis:
        room, requests, names = self.cache.room, self.pod.requests, self.cache.nodes.names
        scarcest = min(requests, key=lambda name: (room.having(name, requests[name]) & left).bit_count())
        with_unhealthy = left & self.cache.with_unhealthy.get(scarcest, 0)
        node = room.roomiest(scarcest, with_unhealthy or left)
        short = room.short_of(node, requests)
        detail = (
            f"it needs {amounts(requests, short)}; {names[node]} has {amounts(room.free[node], short)} free"
        )
        if with_unhealthy and scarcest in short:
            lost = amounts(self.cache.snapshot.unhealthy[names[node]], [scarcest])
            return Diagnosis(
                "no-room",
                f"{detail}, and {lost} unhealthy (the node's allocatable is below its capacity)",
                f"Read the log of the device plugin on {names[node]}, and reset or replace the device.",
            )
        others = f", and none of the {left.bit_count()} {self.kind}s has more" if left & (left - 1) else ""
        return Diagnosis("no-room", detail + others, self._more_room())

    def _more_room(self) -> str:
        lower = "requests" if self.identity.node_class == PLATFORM else "requests or replicas"
        return f"Add or enlarge {self.a_node}, move other pods off one, or lower its {lower}."

    def _fewer_volumes(self) -> str:
        return f"Add {self.a_node}, or move pods that have volumes off one."

    def _spread(self, topology: str, left: NodeSet) -> Diagnosis:
        detail = f"its required spread by {topology} bars {self.named(left)}"
        if not (unusable := self.cycle.unusable_domains(left)):
            return self._kept_apart(detail)
        first = 1 << next(members(unusable))
        taints = [taint for taint, nodes in self.cycle.allowed.hard_taints.items() if nodes & first]
        why = f"has the taint {taints[0]}" if taints else "is cordoned or not ready"
        return Diagnosis(
            "other-constraint",
            f"{detail}, because it also counts {self.named(unusable)}, where the pod cannot run: "
            f"{self.named(first)} {why}",
            "Set nodeTaintsPolicy: Honor on the constraint, or make those nodes usable.",
        )

    def _kept_apart(self, detail: str) -> Diagnosis:
        need = (
            f"Nothing needs doing. For it to run on {self.a_node} too" if self.pod.node else "For it to start"
        )
        return Diagnosis("kept-apart", detail, f"{need}, add {self.a_node} or run fewer replicas.")
