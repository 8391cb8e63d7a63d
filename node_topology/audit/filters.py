"""The scheduler's filters: which nodes could take a pod, if it were made again now."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from .census import Group, Tally
from .nodes import NodeSet
from .pods import Pod
from .rules import PeerTerm, Spread
from .world import World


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


class Step(NamedTuple):
    """The nodes that one rule lets through. `subject` names the rule: a port, a claim, a topology."""

    filter: Filter
    nodes: NodeSet
    subject: str = ""


class Attempt:
    """One pod on its way through the scheduler. Its former self is gone or, if it `lingers`, terminating."""

    def __init__(self, world: World, pod: Pod, *, lingers: bool = False) -> None:
        self.world, self.pod = world, pod
        self.gone = None if lingers else pod
        self.vacated = None if lingers else world.where.get(pod)
        self.allowed = world.nodes.allowed(pod.node_rules)

    @cached_property
    def terms_about_it(self) -> list[PeerTerm]:
        return self.world.census.terms_about(self.pod)

    def steps(self) -> Iterator[Step]:
        world, pod = self.world, self.pod
        vacated = 0 if self.vacated is None else 1 << self.vacated
        yield Step(Filter.AVAILABILITY, self.allowed.available)
        yield Step(Filter.TAINTS, self.allowed.tolerated)
        if pod.gates:
            yield Step(Filter.GATES, 0, ", ".join(pod.gates))
        yield Step(Filter.SELECTOR, self.allowed.selected)
        for port in pod.ports:
            yield Step(Filter.PORT, ~world.room.listening(port) | vacated, f"{port.port}/{port.protocol}")
        yield from self._affinity()
        for claim in pod.claims:
            if (reach := world.reach(pod, claim)) is not None:
                yield Step(Filter.VOLUME, reach, claim)
        yield Step(Filter.ROOM, self._with_room())
        yield from self._anti_affinity()
        yield from self._spread()

    def feasible(self) -> NodeSet:
        nodes = self.world.nodes.every
        for step in self.steps():
            nodes &= step.nodes
        return nodes

    def spread_over(self, spread: Spread, together: Sequence[Spread]) -> tuple[Tally, NodeSet]:
        """A constraint's counts, and the nodes that it counts on."""
        counted = self.allowed.selected if spread.honours_affinity else self.world.nodes.every
        if spread.honours_taints:
            counted &= self.allowed.tolerated
        for other in together:
            counted &= self.world.nodes.labelled(other.topology)
        return self.world.census.tally(
            spread.pods, spread.topology, without=self.pod, within=counted
        ), counted

    def _with_room(self) -> NodeSet:
        room, nodes = self.world.room, self.world.nodes.every
        for resource, amount in self.pod.requests.items():
            nodes &= room.having(resource, amount)
        if self.vacated is not None and all(room.free[self.vacated][name] >= 0 for name in self.pod.requests):
            nodes |= 1 << self.vacated
        return nodes

    def _affinity(self) -> Iterator[Step]:
        census = self.world.census
        terms = [term for term in self.pod.peer_rules.terms if term.required and term.weight > 0]
        beside = [census.tally(term.pods, term.topology, without=self.gone).occupied for term in terms]
        first_of_its_kind = not any(beside) and all(census.selects(term.pods, self.pod) for term in terms)
        for term, nodes in zip(terms, beside, strict=True):
            anywhere = self.world.nodes.labelled(term.topology)
            yield Step(Filter.AFFINITY, anywhere if first_of_its_kind else nodes, term.topology)

    def _anti_affinity(self) -> Iterator[Step]:
        census = self.world.census
        groups: list[tuple[PeerTerm, Group]] = [(term, term.pods) for term in self.pod.peer_rules.terms]
        groups += [(term, term) for term in self.terms_about_it]
        for term, group in groups:
            if term.required and term.weight < 0:
                taken = census.tally(group, term.topology, without=self.gone).occupied
                yield Step(Filter.ANTI_AFFINITY, ~taken, term.topology)

    def _spread(self) -> Iterator[Step]:
        spreads = [spread for spread in self.pod.peer_rules.spreads if spread.required]
        for spread in spreads:
            tally, counted = self.spread_over(spread, spreads)
            too_few = (
                spread.min_domains > 1
                and self.world.domain_count(spread.topology, counted) < spread.min_domains
            )
            fewest = 0 if too_few or counted & ~tally.occupied else min(tally.levels, default=0)
            most = fewest + spread.max_skew - self.world.census.selects(spread.pods, self.pod)
            nodes = self.world.nodes.labelled(spread.topology)
            for count, crowded in tally.levels.items():
                if count > most:
                    nodes &= ~crowded
            yield Step(Filter.SPREAD, nodes, spread.topology)
