"""The scheduler's filters: which nodes could take a pod, if it were made again now."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from .cache import SchedulerCache
from .nodes import NodeSet, members, union
from .pod_index import DomainCounts, Group
from .pods import Pod
from .rules import PeerTerm, SpreadConstraint


class Filter(Enum):
    """In the order in which they are blamed."""

    AVAILABILITY = auto()
    TAINTS = auto()
    GATES = auto()
    SELECTOR = auto()
    TOPOLOGY_LABEL = auto()
    PORT = auto()
    AFFINITY = auto()
    VOLUME = auto()
    ROOM = auto()
    VOLUME_LIMIT = auto()
    DEVICE_CLAIMS = auto()  # not modelled: known only from the scheduler's verdict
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
        self._required_spreads = [spread for spread in pod.peer_rules.spreads if spread.required]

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
        for spread in self._required_spreads:
            yield FilterResult(Filter.TOPOLOGY_LABEL, cache.nodes.labelled(spread.topology), spread.topology)
        for port in pod.ports:
            yield FilterResult(
                Filter.PORT, ~cache.room.listening(port) | vacated, f"{port.port}/{port.protocol}"
            )
        yield from self._affinity()
        # A replacement gets ephemeral volumes of its own, so they tie only a pod that is still Pending.
        for claim in pod.claims if pod.node else (*pod.claims, *pod.ephemeral_claims):
            if (reach := cache.reach(pod, claim)) is not None:
                yield FilterResult(Filter.VOLUME, reach, claim)
        yield FilterResult(Filter.ROOM, self._with_room())
        if cache.snapshot.volume_limits and (pod.claims or pod.ephemeral_claims):
            for driver, full in cache.volume_limits.full(pod):
                yield FilterResult(Filter.VOLUME_LIMIT, ~full, driver)
        yield from self._anti_affinity()
        for spread in self._required_spreads:
            yield FilterResult(Filter.SPREAD, self._within_skew(spread, cache.nodes.every), spread.topology)

    def feasible(self, among: NodeSet = ~0) -> NodeSet:
        nodes = self.cache.nodes.every & among
        for result in self.filters():
            if not (nodes := nodes & result.nodes):
                break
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

    def unusable_domains(self, barred: NodeSet) -> NodeSet:
        """The nodes that the pod cannot use, if it is only their low counts that bar it from `barred`."""
        usable = self.allowed.available & self.allowed.tolerated
        found = 0
        for spread in self._required_spreads:
            if not barred & self._within_skew(spread, self.cache.nodes.every):
                if not barred & self._within_skew(spread, usable):
                    return 0
                counts, counted = self.spread_over(spread, self._required_spreads)
                found |= counts.emptiest(counted)
        return found

    def _within_skew(self, spread: SpreadConstraint, among: NodeSet) -> NodeSet:
        """The skew is measured from the emptiest domain `among` those nodes."""
        counts, counted = self.spread_over(spread, self._required_spreads)
        too_few = (
            spread.min_domains > 1 and self.cache.domain_count(spread.topology, counted) < spread.min_domains
        )
        emptiest = counts.emptiest(counted & among)
        fewest = counts.at(next(members(emptiest))) if emptiest and not too_few else 0
        most = fewest + spread.max_skew - self.cache.pod_index.selects(spread.pods, self.pod)
        return ~union(holding for count, holding in counts.levels.items() if count > most)
