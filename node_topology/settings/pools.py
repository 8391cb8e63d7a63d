"""`topology.pools`: node pools that an autoscaler grows, and the node that each would add."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..kube import quantity
from ..kube.objects import pruned
from ..names import HOSTNAME_LABEL, OS_LABEL, Json
from ..nodes import published
from ..nodes.roles import ROLE_TAINTS, is_spot
from .base import Bytes, Count, Cpu, Integer, InvalidError, Many, Section, ShortName
from .models import DEVICES
from .rules import KeyedLabels, Taint

_USUAL_PODS = "110"
_ANY_DISK = "1Pi"


class PoolNode(Section):
    cpu: Cpu
    """The CPUs that a new node has free for pods."""
    memory: Bytes
    """The memory that it has free for pods."""
    disk: Bytes | None = None
    """Its ephemeral storage. By default, any model's files are taken to fit."""
    gpus: Count = 0
    """The number of its GPUs or other accelerators."""
    gpu_memory: Bytes | None = None
    """The memory of each GPU, for sizing."""
    accelerator: Literal["nvidia", "gaudi", "amd"] = "nvidia"
    """The kind of accelerator."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.gpu_memory and not self.gpus:
            raise InvalidError("is set, but gpus is 0", "Set gpus to 1 or more.", "gpu_memory")
        return self


class Pool(Section):
    name: ShortName
    """What a model's `pool` calls it."""
    labels: KeyedLabels
    """The labels of its nodes. A node that has all of them belongs to the pool."""
    taints: Many[Taint] = ()
    """The taints of its nodes. Only the models that name the pool tolerate them."""
    node: PoolNode
    """The size of each node."""
    max_nodes: Annotated[Integer, Field(ge=1, le=5000)]
    """The most nodes that the autoscaler gives it."""
    spot: bool = False
    """Its nodes can be taken away at any time. You need not set this if `labels` has a cloud's own spot label."""

    @property
    def is_spot(self) -> bool:
        return self.spot or is_spot(self.labels)

    @property
    def published(self) -> published.Pool:
        return published.Pool(self.name, self.labels, self.max_nodes, self.is_spot)

    def has(self, node_labels: dict[str, str]) -> bool:
        return self.published.has(node_labels)

    def as_node(self, name: str) -> Json:
        """A node that has just joined, before it has a class."""
        size, labels = self.node, {HOSTNAME_LABEL: name, OS_LABEL: "linux"}
        room = {"cpu": size.cpu, "memory": size.memory, "pods": _USUAL_PODS}
        room["ephemeral-storage"] = size.disk or _ANY_DISK
        if size.gpus:
            room[DEVICES[size.accelerator]] = str(size.gpus)
        if size.gpu_memory:  # as NVIDIA's labeller writes it, which is where sizing reads it
            labels["nvidia.com/gpu.memory"] = str(quantity.parse(size.gpu_memory) // 1000 // 2**20)
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels | self.labels},
            "spec": {"taints": [pruned(taint.model_dump()) for taint in self.taints]},
            "status": {
                "capacity": dict(room),
                "allocatable": room,
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.labels.keys() - {OS_LABEL}:
            fix = "Give the label that tells this pool's nodes from all others."
            raise InvalidError("would select every node", fix, "labels")
        if HOSTNAME_LABEL in self.labels or self.labels.get(OS_LABEL, "linux") != "linux":
            key = HOSTNAME_LABEL if HOSTNAME_LABEL in self.labels else OS_LABEL
            found = f"has {key}, but a pool is of Linux nodes whose names are not known yet"
            raise InvalidError(found, "Remove that label.", "labels")
        for taint in self.taints:
            if taint.key in ROLE_TAINTS:
                found = f"has {taint.key}, the taint that keeps models off control-plane and system nodes"
                raise InvalidError(found, "List only the pools that run models.", "taints")
        return self
