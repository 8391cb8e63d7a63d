"""How many of some pods each node, zone or other domain holds: the basis of pod affinity and of spread."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

from .nodes import NodeIndex, NodeSet, union
from .pods import Owner, Pod
from .rules import PeerTerm, Selection, matches

Group = Selection | PeerTerm | Owner
"""The pods that a selection matches, that carry a term, or that a controller owns."""

_NAMESPACE = ".metadata.namespace"
_EVERY_POD = ("", ("",))


@dataclass(frozen=True)
class DomainCounts:
    """For each count above zero, the nodes whose domain holds that many."""

    levels: Mapping[int, NodeSet]

    @property
    def occupied(self) -> NodeSet:
        return union(self.levels.values())

    def at(self, node: int) -> int:
        bit = 1 << node
        return next((count for count, nodes in self.levels.items() if nodes & bit), 0)

    def emptiest(self, among: NodeSet) -> NodeSet:
        if empty := among & ~self.occupied:
            return empty
        return next(filter(None, (among & self.levels[count] for count in sorted(self.levels))), 0)

    def less_one(self, domain: NodeSet) -> "DomainCounts":
        levels = dict(self.levels)
        for count, nodes in self.levels.items():
            if nodes & domain:
                levels[count] &= ~domain
                levels[count - 1] = levels.get(count - 1, 0) | domain
        return DomainCounts({count: nodes for count, nodes in levels.items() if count and nodes})


class PodIndex:
    """`where` is shared with its owner, who calls `forget` after changing it."""

    def __init__(
        self,
        pods: Sequence[Pod],
        where: Mapping[Pod, int],
        nodes: NodeIndex,
        namespaces: Mapping[str, Mapping[str, str]],
    ) -> None:
        self._pods, self._where, self._nodes, self._namespaces = pods, where, nodes, namespaces
        self._by_label = cache(self._index)
        self.selected = lru_cache(maxsize=1024)(self._find)
        self._counts = lru_cache(maxsize=1024)(self._count)

    def forget(self) -> None:
        self._counts.cache_clear()

    def selects(self, selection: Selection, pod: Pod) -> bool:
        if pod.namespace not in selection.namespaces:
            if selection.namespace_labels is None:
                return False
            labels = self._namespaces.get(pod.namespace) or {"kubernetes.io/metadata.name": pod.namespace}
            if not matches(selection.namespace_labels, labels):
                return False
        return matches(selection.labels, pod.labels)

    def terms_about(self, pod: Pod) -> list[PeerTerm]:
        """The terms of the cluster's pods that select this one."""
        filed = self._terms_by_label
        labels = (*pod.labels.items(), (_NAMESPACE, pod.namespace), ("", "")) if filed else ()
        return [term for label in labels for term in filed.get(label, ()) if self.selects(term.pods, pod)]

    def counts(
        self, group: Group, topology: str, *, without: Pod | None, within: NodeSet | None = None
    ) -> DomainCounts:
        """With `within`, as spread counts: only on those nodes, and not the pods that are terminating."""
        pods, counts = self.selected(group), self._counts(group, topology, within)
        if without in pods and without and (domain := self._domain(without, topology, within)) is not None:
            return counts.less_one(self._nodes.domains(topology)[domain])
        return counts

    def _count(self, group: Group, topology: str, within: NodeSet | None) -> DomainCounts:
        levels: dict[int, NodeSet] = defaultdict(int)
        domains = self._nodes.domains(topology)
        by_domain = Counter(self._domain(pod, topology, within) for pod in self.selected(group))
        for domain, count in by_domain.items():
            if domain is not None:
                levels[count] |= domains[domain]
        return DomainCounts(dict(levels))

    def _domain(self, pod: Pod, topology: str, within: NodeSet | None) -> str | None:
        node = self._where.get(pod)
        if node is None or (within is not None and (pod.terminating or not within & 1 << node)):
            return None
        return self._nodes.labels[node].get(topology)

    def _find(self, group: Group) -> frozenset[Pod]:
        if isinstance(group, Owner):
            return frozenset(self._by_owner.get(group, ()))
        if isinstance(group, PeerTerm):
            return frozenset(self._carriers[group])
        key, values = self._narrowest(group)
        candidates = (pod for value in values for pod in self._by_label(key).get(value, ()))
        return frozenset(pod for pod in candidates if self.selects(group, pod))

    def _narrowest(self, selection: Selection) -> tuple[str, tuple[str, ...]]:
        """A label that every selected pod has, and that as few others as possible do."""
        options = [(key, values) for key, operator, values in selection.labels if operator == "In"]
        options.append(
            (_NAMESPACE, selection.namespaces) if selection.namespace_labels is None else _EVERY_POD
        )
        return min(
            options, key=lambda option: sum(len(self._by_label(option[0]).get(v, ())) for v in option[1])
        )

    def _index(self, key: str) -> Mapping[str, Sequence[Pod]]:
        if not key:
            return {"": self._pods}
        found = defaultdict(list)
        for pod in self._pods:
            if (value := pod.namespace if key == _NAMESPACE else pod.labels.get(key)) is not None:
                found[value].append(pod)
        return found

    @cached_property
    def _by_owner(self) -> Mapping[Owner, Sequence[Pod]]:
        found = defaultdict(list)
        for pod in self._pods:
            if pod.owner:
                found[pod.owner].append(pod)
        return found

    @cached_property
    def _carriers(self) -> Mapping[PeerTerm, Sequence[Pod]]:
        found = defaultdict(list)
        for pod in self._pods:
            for term in pod.peer_rules.terms:
                found[term].append(pod)
        return found

    @cached_property
    def _terms_by_label(self) -> Mapping[tuple[str, str], Sequence[PeerTerm]]:
        found = defaultdict(list)
        for term in self._carriers:
            key, values = self._narrowest(term.pods)
            for value in set(values):
                found[key, value].append(term)
        return found
