"""The scheduler's filters: which nodes could take a pod, if it were made again now."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from .cache import SchedulerCache
from .nodes import NodeSet
from .pod_index import DomainCounts, Group
from .pods import Pod
from .rules import PeerTerm, SpreadConstraint


class Filter(Enum):
    """In the order in which they are blamed."""

    AVAILABILITY = auto()
    TAINTS = auto()
    GATES = auto()
    SELECTOR = auto()
    PORT = auto()
    AFFINITY = auto()
    VOLUME = auto()
    ROOM = auto()
    ANTI_AFFINITY = auto()
    SPREAD = auto()


class FilterResult(NamedTuple):
    """The nodes that one rule lets through. `subject` names the rule: a port, a claim, a topology."""

    filter: Filter
    nodes: NodeSet
    subject: str = ""


class SchedulingCycle:
    """One pod on its way through the scheduler. The pod that it replaces is gone, or still `terminating`."""

    def __init__(self, cache: SchedulerCache, pod: Pod, *, terminating: bool = False) -> None:
        self.cache, self.pod = cache, pod
        self.gone = None if terminating else pod
        self.vacated = None if terminating else cache.where.get(pod)
        self.allowed = cache.nodes.allowed(pod.node_rules)

    @cached_property
    def terms_about_it(self) -> list[PeerTerm]:
        return self.cache.pod_index.terms_about(self.pod)

    def filters(self) -> Iterator[FilterResult]:
        cache, pod = self.cache, self.pod
        vacated = 0 if self.vacated is None else 1 << self.vacated
        yield FilterResult(Filter.AVAILABILITY, self.allowed.available)
        yield FilterResult(Filter.TAINTS, self.allowed.tolerated)
        if pod.gates:
            yield FilterResult(Filter.GATES, 0, ", ".join(pod.gates))
        yield FilterResult(Filter.SELECTOR, self.allowed.selected)
        for port in pod.ports:
            yield FilterResult(
                Filter.PORT, ~cache.room.listening(port) | vacated, f"{port.port}/{port.protocol}"
            )
        yield from self._affinity()
        for claim in pod.claims:
            if (reach := cache.reach(pod, claim)) is not None:
                yield FilterResult(Filter.VOLUME, reach, claim)
        yield FilterResult(Filter.ROOM, self._with_room())
        yield from self._anti_affinity()
        yield from self._spread()

    def feasible(self) -> NodeSet:
        nodes = self.cache.nodes.every
        for step in self.filters():
            nodes &= step.nodes
        return nodes

    def spread_over(
        self, spread: SpreadConstraint, together: Sequence[SpreadConstraint]
    ) -> tuple[DomainCounts, NodeSet]:
        """A constraint's counts, and the nodes that it counts on."""
        counted = self.allowed.selected if spread.honours_affinity else self.cache.nodes.every
        if spread.honours_taints:
            counted &= self.allowed.tolerated
        for other in together:
            counted &= self.cache.nodes.labelled(other.topology)
        return self.cache.pod_index.counts(
            spread.pods, spread.topology, without=self.pod, within=counted
        ), counted

    def _with_room(self) -> NodeSet:
        room, nodes = self.cache.room, self.cache.nodes.every
        for resource, amount in self.pod.requests.items():
            nodes &= room.having(resource, amount)
        if self.vacated is not None and all(room.free[self.vacated][name] >= 0 for name in self.pod.requests):
            nodes |= 1 << self.vacated
        return nodes

    def _affinity(self) -> Iterator[FilterResult]:
        pod_index = self.cache.pod_index
        terms = [term for term in self.pod.peer_rules.terms if term.required and term.weight > 0]
        beside = [pod_index.counts(term.pods, term.topology, without=self.gone).occupied for term in terms]
        first_of_its_kind = not any(beside) and all(pod_index.selects(term.pods, self.pod) for term in terms)
        for term, nodes in zip(terms, beside, strict=True):
            anywhere = self.cache.nodes.labelled(term.topology)
            yield FilterResult(Filter.AFFINITY, anywhere if first_of_its_kind else nodes, term.topology)

    def _anti_affinity(self) -> Iterator[FilterResult]:
        pod_index = self.cache.pod_index
        groups: list[tuple[PeerTerm, Group]] = [(term, term.pods) for term in self.pod.peer_rules.terms]
        groups += [(term, term) for term in self.terms_about_it]
        for term, group in groups:
            if term.required and term.weight < 0:
                taken = pod_index.counts(group, term.topology, without=self.gone).occupied
                yield FilterResult(Filter.ANTI_AFFINITY, ~taken, term.topology)

    def _spread(self) -> Iterator[FilterResult]:
        spreads = [spread for spread in self.pod.peer_rules.spreads if spread.required]
        for spread in spreads:
            counts, counted = self.spread_over(spread, spreads)
            too_few = (
                spread.min_domains > 1
                and self.cache.domain_count(spread.topology, counted) < spread.min_domains
            )
            fewest = 0 if too_few or counted & ~counts.occupied else min(counts.levels, default=0)
            most = fewest + spread.max_skew - self.cache.pod_index.selects(spread.pods, self.pod)
            nodes = self.cache.nodes.labelled(spread.topology)
            for count, holding in counts.levels.items():
                if count > most:
                    nodes &= ~holding
            yield FilterResult(Filter.SPREAD, nodes, spread.topology)
