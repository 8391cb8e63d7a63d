"""The audit itself: a snapshot in, findings out."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..drift.fault import Fault
from ..errors import listed
from ..kube.objects import labels_of
from ..names import (
    CLASS_LABEL,
    CLASSES,
    FALLBACK_LABEL,
    HOSTNAME_LABEL,
    ZONE_LABEL,
    Enforcement,
    Json,
    NodeClass,
)
from ..nodes.roles import as_class, foreign_label, labelled_class
from ..scheduler import verdicts
from ..scheduler.cache import SchedulerCache
from ..scheduler.pods import Pod
from ..scheduler.scores import ALL_SCORED_UP_TO
from ..scheduler.snapshot import Snapshot, collector_paused
from . import domains, not_running
from .causes import Cause, Diagnosis, diagnose
from .costs import costs
from .domains import DomainFinding
from .faults import faults_in


@dataclass(frozen=True, slots=True)
class NodeFinding:
    """Amounts are in thousandths. `state` is `ready`, `cordoned` or `not-ready`."""

    name: str
    node_class: NodeClass | None
    expected_class: NodeClass | None
    state: str
    allocatable: Mapping[str, int]
    free: Mapping[str, int]
    rack: str | None = None
    zone: str | None = None

    @property
    def mislabelled(self) -> bool:
        return self.node_class != self.expected_class

    @property
    def label_problem(self) -> str | None:
        if not self.mislabelled:
            return None
        if self.node_class is None:
            return f"lacks {CLASS_LABEL}={self.expected_class}"
        return f"is labelled {self.node_class} but should be {self.expected_class or 'unlabelled'}"

    def as_json(self) -> Json:
        return {
            "name": self.name,
            "class": self.node_class,
            "expected_class": self.expected_class,
            "state": self.state,
            "allocatable": {resource: in_units(amount) for resource, amount in self.allocatable.items()},
            "free": {resource: in_units(self.free[resource]) for resource in self.allocatable},
            "rack": self.rack,
            "zone": self.zone,
        }


@dataclass(frozen=True, slots=True)
class PodFinding:
    """A Pending pod has no node. A placed one has no cause."""

    namespace: str
    name: str
    component: str
    node_class: NodeClass
    model: str | None
    node: str | None
    cause: Cause | None = None
    detail: str | None = None
    fix: str | None = None
    cost: str | None = None
    scheduler_message: str | None = None

    @property
    def placed(self) -> bool:
        return self.cause is None

    @property
    def needs_doing(self) -> bool:
        return self.node is None or self.cause not in (None, "kept-apart")

    @property
    def state(self) -> str:
        return "placed" if self.placed else "stray" if self.node else "pending"

    def as_json(self) -> Json:
        return {
            "namespace": self.namespace,
            "name": self.name,
            "component": self.component,
            "class": self.node_class,
            "model": self.model,
            "node": self.node,
            "placed": self.placed,
            "cause": self.cause,
            "detail": self.detail,
            "fix": self.fix,
            "cost": self.cost,
            "scheduler_message": self.scheduler_message,
        }


@dataclass(frozen=True)
class Report:
    enabled: bool
    enforcement: Enforcement
    published: bool
    nodes: Sequence[NodeFinding]
    pods: Sequence[PodFinding]
    notes: Sequence[str]
    faults: Sequence[Fault] = ()
    domains: Sequence[DomainFinding] = ()

    @property
    def exit_code(self) -> int:
        """0 when nothing needs doing, 1 when something does."""
        misplaced = any(pod.needs_doing for pod in self.pods) or any(node.mislabelled for node in self.nodes)
        return int(misplaced or bool(self.faults) or any(one.needs_doing for one in self.domains))

    def counts(self) -> dict[str, int]:
        states = Counter(pod.state for pod in self.pods)
        return {
            **{state: states[state] for state in ("placed", "stray", "pending")},
            "kept_apart": sum(pod.cause == "kept-apart" for pod in self.pods),
            "mislabelled_nodes": sum(node.mislabelled for node in self.nodes),
        }

    def as_json(self, *, lazy: bool = False) -> Json:
        """With `lazy`, nodes and pods are iterators, so that `json_pieces` never holds them all."""
        nodes, pods = map(NodeFinding.as_json, self.nodes), map(PodFinding.as_json, self.pods)
        return {
            "ok": self.exit_code == 0,
            "faults": [asdict(fault) for fault in self.faults],
            "policy": {"enabled": self.enabled, "enforcement": self.enforcement, "published": self.published},
            "summary": self.counts(),
            "notes": list(self.notes),
            "domains": [one.as_json() for one in self.domains],
            "nodes": nodes if lazy else list(nodes),
            "pods": pods if lazy else list(pods),
        }


def audit(snapshot: Snapshot, drift: Sequence[Fault] = ()) -> Report:
    """`drift` has the faults that only the install's record can show. They are reported first."""
    with collector_paused():
        cache = SchedulerCache(snapshot)
        expected, notes = _expected_classes(cache)
        nodes = [
            NodeFinding(
                name,
                labelled_class(snapshot.nodes[name]),
                expected[name],
                _state(cache, 1 << number),
                cache.room.allocatable[number],
                cache.room.free[number],
                cache.nodes.labels[number].get(cache.policy.rack_label or ""),
                cache.nodes.labels[number].get(ZONE_LABEL),
            )
            for number, name in enumerate(cache.nodes.names)
        ]
        policy, published = cache.policy, snapshot.policy is not None
        by_domain = domains.findings(cache)
        return Report(
            policy.enabled,
            policy.enforcement,
            published,
            nodes,
            _pods(cache),
            [*snapshot.notes, *notes, *domains.notes(by_domain), *not_running.notes(snapshot)],
            [*drift, *faults_in(cache)],
            by_domain,
        )


def json_text(document: Mapping[str, Any]) -> str:
    return "".join(json_pieces(document))


def json_pieces(document: Mapping[str, Any]) -> Iterator[str]:
    """JSON with the members of a list, or of an iterator, one to a line, so that grep can search it."""
    for number, (key, value) in enumerate(document.items()):
        yield f"{',' if number else '{'}\n  {json.dumps(key)}: "
        if isinstance(value, list | Iterator):
            count = 0
            for count, member in enumerate(value, 1):
                yield f"{',' if count > 1 else '['}\n    {json.dumps(member)}"
            yield "\n  ]" if count else "[]"
        else:
            yield json.dumps(value)
    yield "\n}"


def in_units(thousandths: int) -> int | float:
    """Cores, bytes or pieces."""
    return thousandths / 1000 if thousandths % 1000 else thousandths // 1000


def _pods(cache: SchedulerCache) -> list[PodFinding]:
    unplaced = [pod for pod in cache.reported if not cache.is_placed(pod)]
    diagnoses, cost_of = dict(_diagnoses(cache, unplaced)), costs(cache, unplaced)
    findings = []
    for pod in cache.reported:
        if identity := pod.identity:
            cause, detail, fix = diagnoses.get(pod, (None, None, None))
            who = (pod.namespace, pod.name, identity.component, identity.node_class, identity.model)
            findings.append(
                PodFinding(
                    *who,
                    pod.node,
                    cause,
                    detail,
                    fix,
                    cost_of.get(pod),
                    pod.verdict and verdicts.reasons(pod.verdict),
                )
            )
    return findings


def _diagnoses(cache: SchedulerCache, unplaced: Sequence[Pod]) -> Iterator[tuple[Pod, Diagnosis]]:
    """In a large cluster, replicas share one: the node that a stray leaves is then one candidate among many."""
    large = len(cache.nodes.names) > ALL_SCORED_UP_TO
    rules = {pod.peer_rules for pod in cache.snapshot.pods.values()} if large and unplaced else ()
    shared = {key for each in rules for key in each.topologies} - {HOSTNAME_LABEL}
    known: dict[object, Diagnosis] = {}
    previous = None
    for pod in unplaced:
        if not (large and previous and pod.schedules_like(previous)):
            known.clear()
        node, previous = cache.where.get(pod), pod
        place: object = pod.node
        if node is not None and not any(spread.required for spread in pod.peer_rules.spreads):
            place = tuple(map(cache.nodes.labels[node].get, shared))
        if place not in known and pod.identity:
            known[place] = diagnose(cache, pod, pod.identity)
        yield pod, known[place]


def _expected_classes(cache: SchedulerCache) -> tuple[Mapping[str, NodeClass | None], list[str]]:
    nodes = cache.snapshot.nodes
    if not cache.policy.enabled:  # only labels that someone else set stay
        return {name: as_class(foreign_label(node)) for name, node in nodes.items()}, []
    classes = cache.classes
    unfilled = [name for name in classes.empty if cache.has_classes and not cache.nodes.of_class(name)]
    notes = [f"No node has the role of {name}. Choose some with topology.{name}.nodes." for name in unfilled]
    labels = {name: labels_of(node).get(CLASS_LABEL) for name, node in nodes.items()}
    if odd := [f"{name} ({label!r})" for name, label in labels.items() if label not in (None, *CLASSES)]:
        notes.append(
            f"{CLASS_LABEL} is neither platform nor inference on {listed(odd, 3)}, so no pod prefers them."
        )
    if cache.policy.enforcement == "bounded" and not any(
        FALLBACK_LABEL in labels_of(n) for n in nodes.values()
    ):
        notes.append(
            "All fallback nodes are gone, so platform pods have nowhere else to run. `pulumi up` chooses new ones."
        )
    return classes.by_node, notes


def _state(cache: SchedulerCache, node: int) -> str:
    return "not-ready" if cache.nodes.down & node else "cordoned" if cache.nodes.cordoned & node else "ready"
