"""How a kubelet gives out CPUs, memory and devices. The Node does not say, and the scheduler does not know.

The policies come from the kubelet's `configz` page. What each NUMA node has comes from a NodeResourceTopology,
which exists only where an exporter runs, such as the topology updater of Node Feature Discovery.
"""

import json
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Final, NamedTuple

from ..names import Json
from .cluster import ApiError, Cluster
from .kinds import Kind
from .objects import labels_of
from .quantity import parse

MOST_ASKED: Final = 64
SINGLE_NUMA_NODE: Final = "single-numa-node"
TOPOLOGIES: Final = Kind("topology.node.k8s.io/v1alpha2", "NodeResourceTopology", "noderesourcetopologies")
_AT_ONCE = 32
_SECONDS = 2.0
_SEVERAL_NUMA_NODES = "feature.node.kubernetes.io/memory-numa"
_SOCKETS = re.compile(rb"^machine_cpu_sockets(?:\{.*\})? (\d+)\b", re.MULTILINE)
_UNEXPECTED = (ValueError, KeyError, TypeError, AttributeError)


class NumaNode(NamedTuple):
    """Amounts are in thousandths. `allocatable` is without what the kubelet reserves."""

    capacity: Mapping[str, int]
    allocatable: Mapping[str, int]


@dataclass(frozen=True)
class Kubelet:
    """`pins_cpus` is None, and `numa_nodes` is empty, where that is not known."""

    topology_policy: str
    pins_cpus: bool | None
    pins_memory: bool = False
    whole_cores_only: bool = False
    numa_nodes: Sequence[NumaNode] = ()
    has_several_sockets: bool = False
    """Each with NUMA nodes of its own. It is looked up only where it matters, and `numa_nodes` is not known."""


def read(cluster: Cluster, nodes: Sequence[Json]) -> dict[str, Kubelet]:
    """By node name, without those of which nothing can be read. Only the first `MOST_ASKED` kubelets are asked."""
    found = _exported(cluster)

    def ask(node: Json) -> None:
        name = node["metadata"]["name"]
        if not (kubelet := _configured(cluster.from_kubelet(name, "configz", _SECONDS))):
            return
        if name in found:
            kubelet = replace(kubelet, numa_nodes=found[name].numa_nodes)
        elif kubelet.pins_cpus and kubelet.topology_policy == SINGLE_NUMA_NODE:
            kubelet = replace(kubelet, has_several_sockets=_has_several_sockets(cluster, node))
        found[name] = kubelet

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(ask, nodes[:MOST_ASKED]))
    return found


def _configured(page: bytes | None) -> Kubelet | None:
    with suppress(*_UNEXPECTED):
        config = json.loads(page or b"")["kubeletconfig"]
        whole_cores = str((config.get("cpuManagerPolicyOptions") or {}).get("full-pcpus-only")).lower()
        return Kubelet(
            str(config.get("topologyManagerPolicy") or "none"),
            pins_cpus=config.get("cpuManagerPolicy") == "static",
            pins_memory=config.get("memoryManagerPolicy") == "Static",
            whole_cores_only=whole_cores in ("true", "t", "1"),
        )
    return None


def _has_several_sockets(cluster: Cluster, node: Json) -> bool:
    """Neither fact is enough alone: a virtual machine may call each CPU a socket, and a NUMA node may have no CPU."""
    if labels_of(node).get(_SEVERAL_NUMA_NODES) != "true":
        return False
    page = cluster.from_kubelet(node["metadata"]["name"], "metrics/cadvisor", _SECONDS)
    return any(int(count) > 1 for count in _SOCKETS.findall(page or b""))


def _exported(cluster: Cluster) -> dict[str, Kubelet]:
    found = {}
    with suppress(ApiError):
        for item in cluster.items(TOPOLOGIES.path()):
            with suppress(*_UNEXPECTED):
                numa_nodes = [_numa_node(zone) for zone in item["zones"] if zone["type"] == "Node"]
                attributes = {one["name"]: one["value"] for one in item.get("attributes") or ()}
                # A kubelet tells the exporter of CPUs and of memory only if it pins them.
                listed = {name for one in numa_nodes for name, amount in one.allocatable.items() if amount}
                found[item["metadata"]["name"]] = Kubelet(
                    attributes.get("topologyManagerPolicy", "none"),
                    pins_cpus="cpu" in listed or None,
                    pins_memory="memory" in listed,
                    numa_nodes=numa_nodes,
                )
    return found


def _numa_node(zone: Json) -> NumaNode:
    resources = zone.get("resources") or ()
    return NumaNode(*({one["name"]: parse(one[key]) for one in resources} for key in NumaNode._fields))
