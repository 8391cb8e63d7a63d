"""Kubernetes' placement vocabulary as settings. What the API server would refuse is refused here."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..names import CLASS_LABEL, HOSTNAME_LABEL, ZONE_LABEL
from .base import Integer, InvalidError, LabelKey, LabelValue, Many, Name, Positive, Section, ShortName

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
Weight = Annotated[Integer, Field(ge=1, le=100)]


def _not_the_class(key: str) -> str:
    if key == CLASS_LABEL:
        raise InvalidError(
            "is the label with which this stack marks the class of each node",
            "Use another key. To keep pods on the nodes of their class, set topology.enforcement: strict.",
        )
    return key


def _topology_key(key: object) -> object:
    return {"host": HOSTNAME_LABEL, "zone": ZONE_LABEL}.get(key, key) if isinstance(key, str) else key


Key = Annotated[LabelKey, AfterValidator(_not_the_class)]
KeyedLabels = dict[Key, LabelValue]
TopologyKey = Annotated[Key, BeforeValidator(_topology_key)]


class Toleration(Section):
    key: Key
    """The taint's key. A toleration without one would also tolerate dead nodes, so it is required."""
    operator: Literal["Equal", "Exists"] | None = None
    """By default Equal if there is a value, and otherwise Exists."""
    value: LabelValue | None = None
    """The taint's value."""
    effect: Effect | None = None
    """The taint's effect. By default, every effect."""
    toleration_seconds: Annotated[Integer, Field(ge=0, lt=2**53)] | None = None
    """How long a pod stays after a NoExecute taint appears."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise InvalidError(
                "is set, but the operator is Exists", "Remove the value, or set operator: Equal.", "value"
            )
        if self.toleration_seconds is not None and self.effect != "NoExecute":
            raise InvalidError(
                "works only with the effect NoExecute",
                "Set effect: NoExecute, or remove this key.",
                "toleration_seconds",
            )
        return self


class Taint(Section):
    key: Key
    """The taint's key."""
    value: LabelValue = ""
    """The taint's value."""
    effect: Effect = "NoSchedule"
    """What the taint does to pods that do not tolerate it."""


class Expression(Section):
    key: Key
    """A label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"] = "In"
    """How the label is compared with `values`. Gt and Lt are for node labels only."""
    values: Many[LabelValue] = ()
    """At least one for In and NotIn; one whole number for Gt and Lt."""

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        found = f"{list(self.values)} cannot be used with the operator {self.operator}"
        if self.operator in ("In", "NotIn") and not self.values:
            raise InvalidError(found, "Give at least one value.", "values")
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            raise InvalidError(found, "Remove the values.", "values")
        if self.operator in ("Gt", "Lt") and not re.fullmatch(r"[0-9]{1,18}", " ".join(self.values)):
            raise InvalidError(found, "Give exactly one whole number.", "values")
        return self


class NodeTerm(Section):
    match_expressions: Annotated[Many[Expression], Field(min_length=1)]
    """Conditions on a node's labels, which must all hold."""


class PreferredNodeTerm(NodeTerm):
    weight: Weight = 50
    """From 1 to 100. The class's own preference is 100."""


class NodeAffinity(Section):
    required: Many[NodeTerm] = ()
    """A node must match one of these terms, as well as whatever the class requires."""
    preferred: Many[PreferredNodeTerm] = ()
    """Terms that are added to the preference for the class's nodes."""


class PodTerm(Section):
    topology_key: TopologyKey = HOSTNAME_LABEL
    """`host`, `rack`, `zone` or a node label's key."""
    match_labels: KeyedLabels = Field(default_factory=dict)
    """The other pods' labels. With no labels and no expressions, the workload's own pods."""
    match_expressions: Many[Expression] = ()
    """More conditions on the other pods' labels."""
    namespaces: Many[ShortName] = ()
    """The other pods' namespaces. By default, the pod's own."""

    @model_validator(mode="after")
    def _no_comparisons(self) -> Self:
        if any(expression.operator in ("Gt", "Lt") for expression in self.match_expressions):
            fix = "Use In, NotIn, Exists or DoesNotExist."
            raise InvalidError(
                "the operators Gt and Lt work only on node labels, not on pod labels",
                fix,
                "match_expressions",
            )
        return self


class PreferredPodTerm(PodTerm):
    weight: Weight = 50
    """From 1 to 100."""


class PodAffinity(Section):
    required: Many[PodTerm] = ()
    """Terms that must all hold."""
    preferred: Many[PreferredPodTerm] = ()
    """Terms that the scheduler tries to meet. Even at weight 1, one can outweigh the preference for the class's
    nodes."""


class Spread(Section):
    topology_key: TopologyKey = HOSTNAME_LABEL
    """`host`, `rack`, `zone` or a node label's key."""
    max_skew: Positive = 3
    """The largest difference in pod count. Below 3 it can outweigh a soft preference."""
    when_unsatisfiable: Literal["ScheduleAnyway", "DoNotSchedule"] = "ScheduleAnyway"
    """Whether the spread is a preference or a requirement."""
    min_domains: Positive | None = None
    """The fewest hosts, racks or zones to count; only with DoNotSchedule."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min_domains and self.when_unsatisfiable != "DoNotSchedule":
            raise InvalidError(
                "works only in a required spread",
                "Set when_unsatisfiable: DoNotSchedule, or remove this key.",
                "min_domains",
            )
        return self


class Rules(Section):
    """What a class and an override have in common."""

    tolerations: Many[Toleration] = ()
    """More tolerations, beside those that the stack sets."""
    node_affinity: NodeAffinity = NodeAffinity()
    """Terms on node labels."""
    pod_affinity: PodAffinity = PodAffinity()
    """Pods to run near."""
    pod_anti_affinity: PodAffinity = PodAffinity()
    """Pods to stay away from."""
    spread: Many[Spread] = ()
    """Topology spread of each workload's own pods."""
    priority_class: Name | None = None
    """An existing PriorityClass, in place of `topology.priority`."""

    @model_validator(mode="after")
    def _each_spread_once(self) -> Self:
        if len({(one.topology_key, one.when_unsatisfiable) for one in self.spread}) < len(self.spread):
            raise InvalidError(
                "has two entries with the same topology_key and when_unsatisfiable",
                "Remove one of them.",
                "spread",
            )
        return self
