"""A pod's scheduling rules as small hashable values.

Replicas carry the same rules, so each distinct set is parsed once and shared. That bounds memory, and lets
every answer about a set be cached.
"""

import marshal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final, NamedTuple

from ..kube.text import text
from ..names import CLASS_LABEL, CLASSES, Json, NodeClass
from .scheduling import satisfies

NODE_NAME: Final = ".metadata.name"
"""Stands for a node's name among its labels. No label can be spelt so."""

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_SHARED = 4096


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        key = "name" if self.key == NODE_NAME else self.key
        if self.operator == "In" and len(self.values) == 1:
            return f"{key}={self.values[0]}"
        return f"{key} {self.operator}" + (f" [{', '.join(self.values)}]" if self.values else "")


Selector = tuple[Requirement, ...]
NOTHING: Final[Selector] = (Requirement(NODE_NAME, "In"),)


class Selection(NamedTuple):
    """Pods: those with the labels, in a namespace that is either named or selected."""

    labels: Selector
    namespaces: tuple[str, ...]
    namespace_labels: Selector | None = None


class PeerTerm(NamedTuple):
    """Pod affinity has a positive weight and anti-affinity a negative one."""

    pods: Selection
    topology: str
    weight: int
    required: bool


class SpreadConstraint(NamedTuple):
    pods: Selection
    topology: str
    max_skew: int
    required: bool = False
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False


@dataclass(frozen=True, eq=False)
class NodeRules:
    """What a pod asks of a node. `node_class` is the class that its terms on the class label point to."""

    selector: Selector
    required: tuple[Selector, ...] | None
    preferred: tuple[tuple[int, Selector], ...]
    tolerations: tuple[Json, ...]
    node_class: NodeClass | None


@dataclass(frozen=True)
class PeerRules:
    """What a pod asks of the pods around it."""

    terms: tuple[PeerTerm, ...] = ()
    spreads: tuple[SpreadConstraint, ...] = ()

    @property
    def topologies(self) -> set[str]:
        return {term.topology for term in self.terms} | {spread.topology for spread in self.spreads}


_NO_PEER_RULES = PeerRules()


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(satisfies(labels.get(key), operator, values) for key, operator, values in selector)


def node_rules(spec: Json) -> NodeRules:
    affinity = (spec.get("affinity") or {}).get("nodeAffinity")
    return _node_rules(_frozen(spec.get("nodeSelector"), affinity, spec.get("tolerations")))


def peer_rules(spec: Json, namespace: str, labels: Mapping[str, str]) -> PeerRules:
    affinity = spec.get("affinity") or {}
    parts = (
        affinity.get("podAffinity"),
        affinity.get("podAntiAffinity"),
        spec.get("topologySpreadConstraints"),
    )
    if not any(parts):
        return _NO_PEER_RULES
    frozen = _frozen(*parts)
    return _peer_rules(frozen, namespace, tuple(labels.items()) if b"atchLabelKeys" in frozen else ())


def node_terms(node_selector: Json) -> tuple[Selector, ...]:
    return tuple(map(_node_term, node_selector.get("nodeSelectorTerms") or ()))


def label_selector(selector: Json | None) -> Selector:
    if selector is None:
        return NOTHING
    return (
        *_equalities(selector.get("matchLabels")),
        *map(_requirement, selector.get("matchExpressions") or ()),
    )


def _frozen(*parts: Any) -> bytes:
    return marshal.dumps(parts, 2)  # the last version whose output depends on the value alone


@lru_cache(maxsize=_SHARED)
def _node_rules(frozen: bytes) -> NodeRules:
    labels, affinity, tolerations = marshal.loads(frozen)
    selector, affinity = _equalities(labels), affinity or {}
    required = node_terms(affinity[_REQUIRED]) if affinity.get(_REQUIRED) else None
    weighted = (
        (int(t.get("weight", 1)), _node_term(t["preference"])) for t in affinity.get(_PREFERRED) or ()
    )
    preferred = tuple(sorted(weighted, reverse=True))
    strongest_first = (selector, *(required or ()), *(term for _, term in preferred))
    node_class = next(filter(None, map(_class_asked, strongest_first)), None)
    return NodeRules(selector, required, preferred, tuple(map(dict, tolerations or ())), node_class)


def _class_asked(term: Selector) -> NodeClass | None:
    on_class = tuple(requirement for requirement in term if requirement.key == CLASS_LABEL)
    allowed = [node_class for node_class in CLASSES if matches(on_class, {CLASS_LABEL: node_class})]
    return allowed[0] if len(allowed) == 1 else None


@lru_cache(maxsize=_SHARED)
def _peer_rules(frozen: bytes, namespace: str, label_items: tuple[tuple[str, str], ...]) -> PeerRules:
    affinity, anti_affinity, constraints = marshal.loads(frozen)
    labels = dict(label_items)
    spreads = tuple(
        SpreadConstraint(
            _selection(constraint, namespace, labels),
            text(constraint["topologyKey"]),
            int(constraint.get("maxSkew", 1)),
            constraint.get("whenUnsatisfiable") != "ScheduleAnyway",
            int(constraint.get("minDomains") or 1),
            constraint.get("nodeAffinityPolicy") != "Ignore",
            constraint.get("nodeTaintsPolicy") == "Honor",
        )
        for constraint in constraints or ()
    )
    terms = tuple(
        PeerTerm(_selection(term, namespace, labels), text(term["topologyKey"]), sign * weight, required)
        for sign, section in ((1, affinity), (-1, anti_affinity))
        for term, weight, required in _terms(section or {})
    )
    return PeerRules(terms, spreads)


def _terms(section: Json) -> Iterator[tuple[Json, int, bool]]:
    yield from ((term, 1, True) for term in section.get(_REQUIRED) or ())
    yield from ((t["podAffinityTerm"], int(t.get("weight", 1)), False) for t in section.get(_PREFERRED) or ())


def _selection(term: Json, namespace: str, labels: Mapping[str, str]) -> Selection:
    own_values = tuple(
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in term.get(field) or ()
        if key in labels
    )
    selector = label_selector(term.get("labelSelector")) + own_values
    named = tuple(map(text, term.get("namespaces") or ()))
    if term.get("namespaceSelector") is not None:
        return Selection(selector, named, label_selector(term["namespaceSelector"]))
    return Selection(selector, named or (namespace,))


def _node_term(term: Json) -> Selector:
    by_name = (_requirement({**field, "key": NODE_NAME}) for field in term.get("matchFields") or ())
    return (*map(_requirement, term.get("matchExpressions") or ()), *by_name) or NOTHING


def _equalities(labels: Json | None) -> Selector:
    return tuple(Requirement(key, "In", (text(value),)) for key, value in (labels or {}).items())


def _requirement(expression: Json) -> Requirement:
    values = tuple(map(text, expression.get("values") or ()))
    return Requirement(text(expression["key"]), text(expression.get("operator", "In")), values)
