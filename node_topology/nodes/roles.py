"""Which class each node has: by the stack's config, else by someone else's label, else by its role."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Final, Self

from ..kube.objects import labels_of, taints_of
from ..names import CLASS_LABEL, CLASSES, INFERENCE, OS_LABEL, PLATFORM, Json, NodeClass

OWNED_ANNOTATION: Final = "node-topology/owned"
"""On a node: the labels and taints that we set there, and any values that they displaced."""

ROLE: Final = "node-role.kubernetes.io/"
ROLE_TAINTS: Final = (
    *(ROLE + role for role in ("control-plane", "master", "controlplane", "etcd", "infra")),
    "CriticalAddonsOnly",
)
PLATFORM_KEYS: Final = (
    *(ROLE + role for role in ("control-plane", "master", "controlplane", "infra")),
    "node.kubernetes.io/microk8s-controlplane",
)
PLATFORM_VALUES: Final = (
    ("node.k0sproject.io/role", "control-plane"),
    ("kubernetes.io/role", "master"),
    ("kubernetes.azure.com/mode", "system"),
    ("karpenter.sh/nodepool", "system"),
)
VIRTUAL_VALUES: Final = (("type", "virtual-kubelet"), ("eks.amazonaws.com/compute-type", "fargate"))
SPOT_VALUES: Final = (
    ("karpenter.sh/capacity-type", "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
)


@dataclass(frozen=True)
class NodeChoice:
    """The nodes that the config names for one class. Empty, it leaves the choice to labels and roles."""

    nodes: tuple[str, ...] = ()
    node_selector: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.nodes or self.node_selector)

    def selects(self, labels: Mapping[str, str]) -> bool:
        return bool(self.node_selector) and all(labels.get(k) == v for k, v in self.node_selector.items())


@dataclass(frozen=True)
class Owned:
    """The content of `OWNED_ANNOTATION`. A taint is `key:effect`."""

    labels: Mapping[str, str] = field(default_factory=dict)
    displaced: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[str, ...] = ()

    @classmethod
    def of(cls, node: Json) -> Self:
        text = (node["metadata"].get("annotations") or {}).get(OWNED_ANNOTATION)
        try:
            record = json.loads(text) if text else {}
            labels, displaced = dict(record.get("labels", {})), dict(record.get("displaced", {}))
            return cls(labels, displaced, tuple(record.get("taints", ())))
        except (ValueError, AttributeError, TypeError):
            return cls()  # a record that cannot be read owns nothing, so nothing is removed

    def text(self) -> str | None:
        record = {"labels": self.labels, "displaced": self.displaced, "taints": self.taints}
        kept = {key: value for key, value in record.items() if value}
        return json.dumps(kept, sort_keys=True, separators=(",", ":")) if kept else None


@dataclass(frozen=True)
class Classes:
    """The class that every node should have. `empty` names the classes that no node would have had."""

    by_node: Mapping[str, NodeClass | None]
    empty: tuple[NodeClass, ...] = ()

    def members(self, node_class: NodeClass) -> list[str]:
        return sorted(name for name, found in self.by_node.items() if found == node_class)


def labelled_class(node: Json) -> NodeClass | None:
    """The class that the node's label gives it now."""
    return as_class(labels_of(node).get(CLASS_LABEL))


def foreign_label(node: Json) -> str | None:
    """The class label's value as someone else set it, if anyone did."""
    value, owned = labels_of(node).get(CLASS_LABEL), Owned.of(node)
    return owned.displaced.get(CLASS_LABEL) if value == owned.labels.get(CLASS_LABEL) else value


def runs_linux_pods(node: Json) -> bool:
    labels = labels_of(node)
    virtual = any(labels.get(key) == value for key, value in VIRTUAL_VALUES)
    return labels.get(OS_LABEL, "linux").lower() == "linux" and not virtual


def is_spot(labels: Mapping[str, str]) -> bool:
    return any(labels.get(key) == value for key, value in SPOT_VALUES)


def repels_models(node: Json) -> bool:
    return any(
        taint["key"] in ROLE_TAINTS and taint["effect"] != "PreferNoSchedule" for taint in taints_of(node)
    )


def role_class(node: Json) -> NodeClass | None:
    """The class that the node's role alone gives it."""
    labels = labels_of(node)
    if not runs_linux_pods(node) or ROLE + "arbiter" in labels:
        return None
    if any(key in labels for key in PLATFORM_KEYS):
        return PLATFORM
    if any(labels.get(key, "").lower() == value for key, value in PLATFORM_VALUES):
        return PLATFORM
    if ROLE + "etcd" in labels and ROLE + "worker" not in labels:
        return None
    return INFERENCE


def classify(
    nodes: Iterable[Json], platform: NodeChoice, inference: NodeChoice, *, pools: bool = False
) -> Classes:
    """Give every node its class. Where one class would be empty, labels stay as they are.

    With `pools`, inference nodes come when a model needs them, so that class is never empty.
    """
    every = list(nodes)
    choices = {PLATFORM: platform, INFERENCE: inference}
    named = {name: node_class for node_class in CLASSES for name in choices[node_class].nodes}
    wanted: dict[str, NodeClass | None] = {
        node["metadata"]["name"]: named.get(node["metadata"]["name"]) or _unnamed(node, platform, inference)
        for node in every
    }
    found = {*wanted.values(), INFERENCE if pools else None}
    empty = tuple(node_class for node_class in CLASSES if node_class not in found)
    if empty:
        return Classes({node["metadata"]["name"]: labelled_class(node) for node in every}, empty)
    return Classes(wanted)


def _unnamed(node: Json, platform: NodeChoice, inference: NodeChoice) -> NodeClass | None:
    if runs_linux_pods(node):
        if platform.selects(labels_of(node)):
            return PLATFORM
        if inference.selects(labels_of(node)):
            return INFERENCE
    if (by_hand := foreign_label(node)) is not None:
        return as_class(by_hand)
    role = role_class(node)
    if role == PLATFORM and platform:  # the config chose others, so this one is a worker if models can use it
        role = None if repels_models(node) else INFERENCE
    return None if role == INFERENCE and inference else role


def as_class(value: str | None) -> NodeClass | None:
    return next((node_class for node_class in CLASSES if node_class == value), None)
