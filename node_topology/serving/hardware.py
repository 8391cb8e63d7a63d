"""The nodes that could take a model's pods, and what their labels say of their hardware."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Final

from ..errors import Problem, listed
from ..kube import quantity
from ..kube.objects import labels_of
from ..names import Json
from ..scheduler import scheduling
from ..settings import Model
from ..settings.vllm_arguments import count
from .sizing import GIB, to_bytes

LEAST_DRIVER: Final = 580
"""Our GPU images are built for CUDA 13."""

_DRIVER_LABELS = ("nvidia.com/cuda.driver-version.major", "nvidia.com/cuda.driver.major")
_CPU_FEATURE = "feature.node.kubernetes.io/cpu-cpuid."
_COMPATIBILITY = "VLLM_ENABLE_CUDA_COMPATIBILITY"


@dataclass(frozen=True)
class NodeKind:
    """What sizing knows of a node. Nodes that are alike in this are sized once."""

    millicpus: int
    memory: int
    gpus: int
    gpu_memory: int
    """The bytes of each GPU. 0 if no label says."""
    product: str | None
    count: int = 1

    def takes(self, model: Model) -> bool:
        """When it is empty."""
        has_room = self.millicpus >= quantity.parse(model.cpu) and self.memory >= to_bytes(model.memory)
        return has_room and self.gpus >= model.gpus and model.gpu_product in (None, self.product)


def allowed(placement: Json, nodes: Iterable[Json]) -> list[Json]:
    """Those that a pod with this placement may use. Taints that Kubernetes sets for a node's condition pass."""
    return [
        node
        for node in nodes
        if scheduling.selects_node(placement, node)
        and all(
            one["key"].startswith("node.kubernetes.io/")
            for one in scheduling.blocking_taints(placement, node)
        )
    ]


def kinds(model: Model, nodes: Iterable[Json]) -> list[NodeKind]:
    alike = Counter(_kind(model, node) for node in nodes)
    # The profile gives the size before there is a node.
    if model.mig and not any(kind.gpus for kind in alike):
        like_the_pod = (quantity.parse(model.cpu), to_bytes(model.memory), model.gpus)
        return [NodeKind(*like_the_pod, _slice_memory(model.mig), model.gpu_product)]
    return [replace(kind, count=count) for kind, count in alike.items()]


def _slice_memory(profile: str) -> int:
    return int(re.findall(r"(\d+)gb", profile)[0]) * GIB


def _kind(model: Model, node: Json) -> NodeKind:
    room, labels = scheduling.allocatable(node), labels_of(node)
    if model.mig:
        gpu_memory = _slice_memory(model.mig)
    else:  # as NVIDIA's and AMD's node labellers write it: 81559 (MiB) and 192G
        gpu_memory = (count(labels.get("nvidia.com/gpu.memory")) or 0) * 2**20
        gpu_memory = gpu_memory or (count(labels.get("amd.com/gpu.vram", "").removesuffix("G")) or 0) * GIB
    memory, gpus = room.get("memory", 0) // 1000, room.get(model.device or "", 0) // 1000
    return NodeKind(room.get("cpu", 0), memory, gpus, gpu_memory, labels.get(model.product_label))


def unsuited(key: str, model: Model, nodes: Iterable[Json]) -> Iterator[Problem]:
    """Nodes on which our image would crash. It only warns: a label can be stale, and CUDA has compatibility modes."""
    if model.image:
        return
    usable = {node["metadata"]["name"]: labels_of(node) for node in nodes if _kind(model, node).takes(model)}
    if model.gpus:
        drivers = {} if _COMPATIBILITY in model.env else {name: _driver(one) for name, one in usable.items()}
        if old := [f"{name} has {driver}" for name, driver in drivers.items() if 0 < driver < LEAST_DRIVER]:
            found = (
                f"{model.name} may crash at its start: the default GPU image is built for CUDA 13, which needs "
                f"NVIDIA driver {LEAST_DRIVER} or later, and {listed(old)}"
            )
            fix = "Upgrade the driver, or set image to a vLLM image for CUDA 12, such as one whose tag ends in -cu129."
            yield Problem(f"{key}.image", found, fix, warning=True)
    elif old := [name for name, labels in usable.items() if _lacks_avx2(labels)]:
        found = f"{model.name} would crash on {listed(old)}: the default CPU image needs AVX2, which that CPU lacks"
        fix = "Set node to another node. If it is a virtual machine, give it the host's CPU type."
        yield Problem(f"{key}.node", found, fix, warning=True)


def _driver(labels: dict[str, str]) -> int:
    """From GPU feature discovery's label, under its present name or its earlier one."""
    return next(filter(None, (count(labels.get(key)) for key in _DRIVER_LABELS)), 0)


def _lacks_avx2(labels: dict[str, str]) -> bool:
    """Known only where node feature discovery has labelled the CPU."""
    labelled = any(key.startswith(_CPU_FEATURE) for key in labels)
    return labelled and labels.get("kubernetes.io/arch") == "amd64" and f"{_CPU_FEATURE}AVX2" not in labels
