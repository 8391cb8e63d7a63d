"""Replicas that would fail together, although their class has another node, rack or zone with room."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..names import HOSTNAME_LABEL, ZONE_LABEL
from ..scheduler.cache import SchedulerCache
from ..scheduler.filters import SchedulingCycle
from ..scheduler.nodes import NodeSet, members, union
from ..scheduler.pods import Pod
from . import copies


class Crowded(NamedTuple):
    """`pods` share the domain `label=value`, which is a `word`. Their workload has `replicas` on nodes.

    `elsewhere` are the nodes of their class that would take the last of them, in domains that have no replica.
    """

    pods: list[Pod]
    word: str
    label: str
    value: str
    elsewhere: NodeSet
    replicas: int

    @property
    def is_every_replica(self) -> bool:
        return len(self.pods) == self.replicas


def crowded(cache: SchedulerCache) -> list[Crowded]:
    """At most one for each workload. A copy of a model with workers counts as its leader."""
    policy = cache.policy
    labels = {"rack": policy.rack_label} if policy.rack_label else {}
    if policy.high_availability:
        labels |= {"zone": ZONE_LABEL, "node": HOSTNAME_LABEL}
    replicas: dict[object, list[Pod]] = defaultdict(list)
    for pod in cache.reported if labels else ():
        if pod.owner and pod.owner.kind != "Job" and pod in cache.where:
            replicas[pod.owner].append(pod)
    found = []
    for pods in replicas.values():
        if len(pods) > 1 and not copies.belong_together(cache, pods[0]):
            shared = [one for word, label in labels.items() for one in _shared(cache, pods, word, label)]
            found += _with_room(cache, sorted(shared, key=lambda one: not one.is_every_replica))
    return found


def _shared(cache: SchedulerCache, pods: Sequence[Pod], word: str, label: str) -> Iterator[Crowded]:
    """The fullest domain, if it has several replicas and another has none. Room has not been looked at."""
    values = [cache.nodes.labels[cache.where[pod]].get(label) for pod in pods]
    used, domains = set(values), cache.nodes.domains(label)
    if len(used) == len(pods) or len(used - {None}) == len(domains):
        return
    by_value: dict[str, list[Pod]] = defaultdict(list)
    for pod, value in zip(pods, values, strict=True):
        if value is not None and cache.is_placed(pod):
            by_value[value].append(pod)
    if fullest := max(by_value, key=lambda value: len(by_value[value]), default=None):
        empty = cache.nodes.labelled(label) & ~union(domains[value] for value in used if value is not None)
        if len(by_value[fullest]) > 1 and (empty := empty & cache.preferred_nodes(pods[0])):
            yield Crowded(by_value[fullest], word, label, fullest, empty, len(pods))


def _with_room(cache: SchedulerCache, shared: Sequence[Crowded]) -> list[Crowded]:
    """The first of which a pod could move."""
    for one in shared:
        pod = one.pods[-1]
        feasible = SchedulingCycle(cache, pod).feasible(one.elsewhere)
        if feasible and (elsewhere := _for_its_workers(cache, pod, feasible)):
            return [one._replace(elsewhere=elsewhere)]
    return []


def _for_its_workers(cache: SchedulerCache, leader: Pod, nodes: NodeSet) -> NodeSet:
    """Those of the nodes whose domain holds the whole copy, if its model has `keep_within`."""
    if not (kept := copies.kept(cache, leader)):
        return nodes
    size = 1 + len(copies.workers_of(cache, leader))
    usable = cache.nodes.allowed(leader.node_rules).usable
    return nodes & union(
        domain
        for domain in cache.nodes.domains(kept.label).values()
        if domain & nodes
        and sum(cache.room.copies(node, leader.requests) for node in members(domain & usable)) >= size
    )
