"""The `topology` section: which nodes each class has, and the rules by class and by component."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..names import OS_LABEL, PLATFORM, Enforcement, NodeClass
from ..nodes.roles import ROLE_TAINTS, NodeChoice
from .base import Integer, InvalidError, Many, Section, Text
from .rules import KeyedLabels, Rules, Taint

Priority = Annotated[Integer, Field(ge=0, le=1_000_000_000)]


def _linux_only(selector: dict[str, str], key: str) -> None:
    if selector.get(OS_LABEL, "linux") != "linux":
        raise InvalidError(
            f"selects {selector[OS_LABEL]} nodes, but every image is for Linux",
            f"Remove the label {OS_LABEL}.",
            key,
        )


class ClassRules(Rules):
    nodes: Many[Text] = ()
    """The class's nodes, by name. By default, each node's role decides its class."""
    node_selector: KeyedLabels = Field(default_factory=dict)
    """The class's nodes, by label."""
    pod_node_selector: KeyedLabels = Field(default_factory=dict)
    """Labels that a node must have to run the class's pods."""
    labels: KeyedLabels = Field(default_factory=dict)
    """More labels for the class's nodes."""
    taints: Many[Taint] = ()
    """Taints for the class's nodes. Its own pods tolerate them."""

    @property
    def choice(self) -> NodeChoice:
        return NodeChoice(tuple(sorted(set(self.nodes))), self.node_selector)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _linux_only(self.pod_node_selector, "pod_node_selector")
        if len({(taint.key, taint.effect) for taint in self.taints}) < len(self.taints):
            raise InvalidError("has two taints with the same key and effect", "Remove one of them.", "taints")
        for key, keys in (("labels", list(self.labels)), ("taints", [taint.key for taint in self.taints])):
            for name in keys:
                prefix = "." + name.rpartition("/")[0]
                if name in ROLE_TAINTS or prefix.endswith((".kubernetes.io", ".k8s.io")):
                    raise InvalidError(
                        f"the key {name} is reserved for Kubernetes",
                        "Use a key of your own, such as example.com/pool.",
                        key,
                    )
        return self


class Override(Rules):
    enforcement: Literal["soft", "strict"] | None = None
    """`strict` keeps this component on its class's nodes and `soft` only prefers them, whatever
    `topology.enforcement` says."""
    node_selector: KeyedLabels = Field(default_factory=dict)
    """Labels that a node must have to run this component's pods."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _linux_only(self.node_selector, "node_selector")
        return self


class Priorities(Section):
    enabled: bool = False
    """Create a PriorityClass for each class, and use it."""
    platform: Priority = 1_000_000
    """The priority of the platform's pods."""
    inference: Priority = 1_000
    """The priority of the models' pods."""
    preempt: bool = False
    """Let the stack's pods evict pods of lower priority."""

    @model_validator(mode="after")
    def _platform_first(self) -> Self:
        if self.platform <= self.inference:
            found = f"{self.platform} is not higher than the models' priority of {self.inference}"
            raise InvalidError(
                found, "Raise it. No model can answer unless the platform's pods run.", "platform"
            )
        return self


class Topology(Section):
    enforcement: Enforcement = "soft"
    """With `soft`, a pod prefers its class's nodes and goes elsewhere when they are full. `bounded` is `soft` with
    a limit on where platform pods can go, for more than 100 nodes. With `strict`, a pod waits for room.
    `dedicated` is `strict` with a taint that keeps other pods off the workers."""
    platform: ClassRules = ClassRules()
    """The nodes and rules for the platform's services. By default they run on the control plane."""
    inference: ClassRules = ClassRules()
    """The nodes and rules for the models. By default they run on the other Linux nodes."""
    overrides: dict[str, Override] = Field(default_factory=dict)
    """More rules for one component, model or workload, by its name."""
    label_joining_nodes: bool = True
    """Label each new node as it registers, if the API server has MutatingAdmissionPolicy."""
    priority: Priorities = Priorities()
    """PriorityClasses for the platform's pods and the models' pods."""

    def of(self, node_class: NodeClass) -> ClassRules:
        return self.platform if node_class == PLATFORM else self.inference

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if both := sorted(set(self.platform.nodes) & set(self.inference.nodes)):
            found = f"{', '.join(both)} is also in topology.platform.nodes"
            raise InvalidError(found, "List each node under one class only.", "inference.nodes")
        for name, rules in (("platform", self.platform), ("inference", self.inference)):
            if ours := sorted(rules.node_selector.keys() & {*self.platform.labels, *self.inference.labels}):
                found = (
                    f"selects nodes by {ours[0]}, a label that this config itself puts on the selected nodes"
                )
                raise InvalidError(
                    found, "Select by a label that the nodes already have.", f"{name}.node_selector"
                )
        refuse_role_tolerations(self.inference, "inference")
        return self


def refuse_role_tolerations(rules: Rules, key: str) -> None:
    for toleration in rules.tolerations:
        if toleration.key in ROLE_TAINTS:
            fix = "Remove this toleration. To run models on such a node, remove the taint from the node."
            raise InvalidError(
                f"tolerates {toleration.key}, the taint that keeps models off control-plane and system nodes",
                fix,
                f"{key}.tolerations",
            )
