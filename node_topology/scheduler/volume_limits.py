"""The scheduler's NodeVolumeLimits: a CSI driver attaches only so many volumes to one node."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from .nodes import NodeIndex, NodeSet, union
from .pods import Pod
from .snapshot import Snapshot


class VolumeLimits:
    """The volumes on each node as `where` has the pods now. Make a new one after a pod has moved."""

    def __init__(self, snapshot: Snapshot, nodes: NodeIndex, where: Mapping[Pod, int]) -> None:
        self._snapshot = snapshot
        self._holders: dict[tuple[str, str], set[int]] = defaultdict(set)
        for pod, node in where.items():
            for volume in self._volumes(pod):
                self._holders[volume].add(node)
        used = Counter((driver, node) for (driver, _), held in self._holders.items() for node in held)
        self._free: dict[tuple[str, int], int] = {}
        self._by_free: dict[str, dict[int, NodeSet]] = defaultdict(lambda: defaultdict(int))
        for name, limits in snapshot.volume_limits.items():
            if (number := nodes.number.get(name)) is not None:
                for driver, limit in limits.items():
                    free = self._free[driver, number] = max(0, limit - used[driver, number])
                    self._by_free[driver][free] |= 1 << number

    def full(self, pod: Pod) -> Iterator[tuple[str, NodeSet]]:
        """For each of the pod's drivers, the nodes that could not attach its volumes."""
        volumes = self._volumes(pod)
        for driver in sorted({driver for driver, _ in volumes}):
            holders = [self._holders.get(volume, set()) for volume in volumes if volume[0] == driver]
            full = union(nodes for free, nodes in self._by_free[driver].items() if free < len(holders))
            for node in set().union(*holders):  # a volume that is attached already takes no new place
                if sum(node not in held for held in holders) <= self._free.get((driver, node), 0):
                    full &= ~(1 << node)
            yield driver, full

    def _volumes(self, pod: Pod) -> set[tuple[str, str]]:
        """Each by its driver and its claim. One that has yet to be provisioned counts too."""
        snapshot, found = self._snapshot, set()
        for name in (*pod.claims, *pod.ephemeral_claims):
            if claim := snapshot.claims.get((pod.namespace, name)):
                source = snapshot.volumes.get(claim.volume or "") or snapshot.storage_classes.get(
                    claim.storage_class
                )
                if source and source.driver:
                    found.add((source.driver, f"{pod.namespace}/{name}"))
        return found
