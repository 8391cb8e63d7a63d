"""GPUs that dynamic resource allocation (DRA) hands out, which a node's `allocatable` does not show."""

from collections import Counter
from collections.abc import Collection

from ..kube.cluster import Cluster
from ..kube.kinds import DEVICE_CLASS, RESOURCE_SLICE
from ..names import Json
from ..scheduler.scheduling import allocatable


def with_dra_devices(cluster: Cluster, nodes: list[Json], resources: Collection[str]) -> list[Json]:
    """The nodes, with those of `resources` that a DeviceClass serves added to what they can allocate.

    A class chooses its devices by CEL, which is not evaluated here. So every device that a node can reach counts,
    and the result is an upper bound.
    """
    classes = cluster.items(DEVICE_CLASS.path(), missing_ok=True) if resources else ()
    if not (served := {one["spec"].get("extendedResourceName") for one in classes} & set(resources)):
        return nodes
    devices: Counter[str | None] = Counter()  # None stands for those that are not tied to one node
    for one in cluster.items(RESOURCE_SLICE.path()):
        devices[one["spec"].get("nodeName")] += len(one["spec"].get("devices") or ())

    def extended(node: Json) -> Json:
        status, count = node.get("status") or {}, devices[node["metadata"]["name"]] + devices[None]
        # Where a device plugin offers the resource, the scheduler uses that.
        added = {name: str(count) for name in served if not allocatable(node).get(name)}
        return {**node, "status": {**status, "allocatable": {**status.get("allocatable", {}), **added}}}

    return [extended(node) for node in nodes]
