"""The `topology` section: which nodes each class has, and the rules by class and by component."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..errors import Problem, did_you_mean
from ..names import HOSTNAME_LABEL, OS_LABEL, PLATFORM, RACK, Enforcement, NodeClass
from ..nodes.roles import ROLE_TAINTS, NodeChoice
from .base import Integer, InvalidError, Many, Section, Text
from .models import Model
from .pools import Pool
from .rules import Key, KeyedLabels, Rules, Taint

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
    rack_label: Key | None = None
    """The node label that names each node's rack. Replicas then prefer different racks, and you can write `rack`
    wherever you can write `host` and `zone`."""
    pack_gpus: bool = False
    """Fill the nodes that already hold GPU models before using another, so that whole nodes stay free."""
    pools: Annotated[Many[Pool], Field(max_length=100)] = ()
    """Node pools that an autoscaler grows, perhaps from zero. Preflight counts the nodes that they can add."""

    def label_of(self, topology_key: str) -> str:
        """Without `rack_label`, `rack` is a label's key like any other."""
        return self.rack_label if topology_key == RACK and self.rack_label else topology_key

    def pool(self, name: str | None) -> Pool | None:
        return next((pool for pool in self.pools if pool.name == name), None)

    def problems_of(self, key: str, model: Model) -> Iterator[Problem]:
        """Where a model's keys name what this section lacks."""
        if model.keep_within == RACK and not self.rack_label:
            fix = "Set topology.rack_label to the node label that names each node's rack."
            yield Problem(f"{key}.keep_within", "is rack, but no label says which rack a node is in", fix)
        if model.keep_within and not (model.workers or model.prefill):
            found = "has no effect, because without workers or prefill a copy of the model is one pod"
            yield Problem(f"{key}.keep_within", found, "Remove it.")
        if model.pool and not (pool := self.pool(model.pool)):
            fix = did_you_mean(
                model.pool, [pool.name for pool in self.pools], "Describe the pool in topology.pools."
            )
            yield Problem(f"{key}.pool", f'"{model.pool}" is not the name of a pool', fix)
        elif model.pool and pool:
            product = pool.labels.get(model.product_label, model.gpu_product)
            if model.gpu_product not in (None, product):
                found = f"is {model.gpu_product}, but the nodes of the pool {pool.name} have {product}"
                yield Problem(f"{key}.gpu_product", found, "Remove it, or name another pool.")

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
        if self.rack_label in (HOSTNAME_LABEL, *self.platform.labels, *self.inference.labels):
            found = f"{self.rack_label} has one value for each node or for each class, and not for each rack"
            raise InvalidError(found, "Name a label that the nodes of one rack share.", "rack_label")
        for index, pool in enumerate(self.pools):
            for earlier in self.pools[:index]:
                if earlier.name == pool.name:
                    found = f'"{pool.name}" is already the name of a pool'
                    raise InvalidError(found, "Rename one of them.", f"pools[{index}].name")
                if earlier.has(pool.labels) or pool.has(earlier.labels):
                    found = f"do not tell its nodes from those of the pool {earlier.name}"
                    fix = "Give each pool a label that the other's nodes lack."
                    raise InvalidError(found, fix, f"pools[{index}].labels")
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
