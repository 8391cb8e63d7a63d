"""Sets of nodes as the bits of an integer.

"Which nodes allow this pod?" is then a few ANDs, not a loop over nodes, and the audit stays linear when every
pod of a large cluster is a stray.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache, reduce
from itertools import islice
from operator import and_, or_
from typing import NamedTuple

from ..kube.objects import condition, is_ready, labels_of, taints_of
from ..names import CLASS_LABEL, Json, NodeClass
from .rules import NODE_NAME, NodeRules, Requirement, Selector
from .scheduling import satisfies, tolerates

NodeSet = int

_FIRST_NODES = 2**256 - 1
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_DOWN = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class NodeTaint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{'=' * bool(self.value)}{self.value}:{self.effect}"


class Allowed(NamedTuple):
    """The nodes that each of a pod's own rules leaves it, and the taints that it does not tolerate."""

    available: NodeSet
    tolerated: NodeSet
    selected: NodeSet
    hard_taints: Mapping[NodeTaint, NodeSet]
    soft_taints: Mapping[NodeTaint, NodeSet]
    preferences: tuple[tuple[int, NodeSet], ...]

    @property
    def usable(self) -> NodeSet:
        return self.available & self.tolerated & self.selected


def union(sets: Iterable[NodeSet]) -> NodeSet:
    every = iter(sets)
    return reduce(or_, every, next(every, 0))  # one set alone is not copied


def members(nodes: NodeSet) -> Iterator[int]:
    """The nodes' numbers, from the lowest."""
    while nodes:
        low = nodes & _FIRST_NODES or nodes  # arithmetic on a whole set costs in proportion to the cluster
        number = (low ^ (low - 1)).bit_length() - 1
        yield number
        nodes ^= 1 << number


class NodeIndex:
    """The nodes, numbered in the order of their names."""

    def __init__(self, nodes: Mapping[str, Json]) -> None:
        self.names = sorted(nodes)
        self.number = {name: number for number, name in enumerate(self.names)}
        self.labels = [labels_of(nodes[name]) for name in self.names]
        self.every: NodeSet = (1 << len(self.names)) - 1
        self.cordoned = self.down = 0
        self._tainted: dict[NodeTaint, NodeSet] = defaultdict(int)
        for number, name in enumerate(self.names):
            self._note(nodes[name], 1 << number)
        self.domains = cache(self._domains)
        self.labelled = cache(lambda key: union(self.domains(key).values()))
        self.meeting = lru_cache(maxsize=1024)(self._meeting)
        self.allowed = lru_cache(maxsize=1024)(self._allowed)

    def of_class(self, node_class: NodeClass) -> NodeSet:
        return self.domains(CLASS_LABEL).get(node_class, 0)

    def matching(self, selector: Selector) -> NodeSet:
        return reduce(and_, map(self.meeting, selector), self.every)

    def matching_any(self, terms: Iterable[Selector] | None) -> NodeSet:
        return self.every if terms is None else union(map(self.matching, terms))

    def named(self, nodes: NodeSet, most: int = 3) -> str:
        """For a sentence."""
        first = [self.names[number] for number in islice(members(nodes), most)]
        rest = nodes.bit_count() - len(first)
        return ", ".join(first) + (f" and {rest} more" if rest else "")

    def _note(self, node: Json, bit: NodeSet) -> None:
        if condition(node, "Ready") and not is_ready(node):
            self.down |= bit
        if node["spec"]["unschedulable"]:
            self.cordoned |= bit
        for taint in taints_of(node):
            if taint["key"] in _DOWN:
                self.down |= bit
            elif taint["key"] == _CORDON["key"]:
                self.cordoned |= bit
            else:
                self._tainted[NodeTaint(**taint)] |= bit

    def _domains(self, key: str) -> Mapping[str, NodeSet]:
        """The nodes that have each value of a label."""
        values = self.names if key == NODE_NAME else [labels.get(key) for labels in self.labels]
        found: dict[str, NodeSet] = {}
        for number, value in enumerate(values):
            if value is not None:
                found[value] = found.get(value, 0) | 1 << number
        return found

    def _meeting(self, requirement: Requirement) -> NodeSet:
        key, operator, values = requirement
        domains = self.domains(key)
        if operator in ("In", "NotIn"):
            listed = union(domains.get(value, 0) for value in values)
            return listed if operator == "In" else self.every & ~listed
        unlabelled = self.every & ~self.labelled(key) if satisfies(None, operator, values) else 0
        return unlabelled | union(
            nodes for value, nodes in domains.items() if satisfies(value, operator, values)
        )

    def _allowed(self, rules: NodeRules) -> Allowed:
        hard: dict[NodeTaint, NodeSet] = {}
        soft: dict[NodeTaint, NodeSet] = {}
        for taint, nodes in self._tainted.items():
            if not tolerates(rules.tolerations, taint._asdict()):
                (soft if taint.effect == "PreferNoSchedule" else hard)[taint] = nodes
        cordoned = 0 if tolerates(rules.tolerations, _CORDON) else self.cordoned
        return Allowed(
            available=self.every & ~self.down & ~cordoned,
            tolerated=self.every & ~union(hard.values()),
            selected=self.matching(rules.selector) & self.matching_any(rules.required),
            hard_taints=hard,
            soft_taints=soft,
            preferences=tuple((weight, self.matching(term)) for weight, term in rules.preferred),
        )
