"""A snapshot, indexed as the scheduler's cache is. To plan ahead, pods can be moved in it."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache

from ..names import CLASS_LABEL
from ..nodes.published import PublishedPolicy
from ..nodes.roles import Classes
from .nodes import NodeIndex, NodeSet, union
from .pod_index import PodIndex
from .pods import Pod
from .room_index import RoomIndex
from .rules import NODE_NAME
from .snapshot import Snapshot
from .storage import Claim, Volume
from .volume_limits import VolumeLimits


class SchedulerCache:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.policy = snapshot.policy or PublishedPolicy()
        self.nodes = NodeIndex(snapshot.nodes)
        self.room = RoomIndex([snapshot.allocatable[name] for name in self.nodes.names])
        self.where: dict[Pod, int] = {}
        pods = list(snapshot.pods.values())
        for pod in pods:
            if (node := self.nodes.number.get(pod.node or "")) is not None:
                self.where[pod] = node
                self.room.hold(pod, node)
        self.pod_index = PodIndex(pods, self.where, self.nodes, snapshot.namespaces)
        self.reported = sorted(
            (pod for pod in pods if pod.identity and not pod.terminating),
            key=lambda pod: (pod.namespace, pod.name),
        )
        self.domain_count = lru_cache(maxsize=256)(self._domain_count)
        self._unclaimed = lru_cache(maxsize=256)(self._unclaimed_volumes)

    @property
    def has_classes(self) -> bool:
        """With the flag off, or on one node, any node will do."""
        return self.policy.enabled and len(self.nodes.names) > 1

    @cached_property
    def classes(self) -> Classes:
        """The class that each node should have, whatever its label says."""
        return self.policy.classify(self.snapshot.nodes.values())

    def preferred_nodes(self, pod: Pod) -> NodeSet:
        """The nodes on which the pod counts as placed."""
        if pod.identity and self.has_classes:
            return self.nodes.of_class(pod.identity.node_class)
        return self.nodes.every

    def is_placed(self, pod: Pod) -> bool:
        node = self.where.get(pod)
        if not (pod.identity and self.has_classes):
            return node is not None or pod.node is not None
        return node is not None and self.nodes.labels[node].get(CLASS_LABEL) == pod.identity.node_class

    def move(self, pod: Pod, node: int) -> None:
        if pod in self.where:
            self.room.hold(pod, self.where[pod], -1)
        self.room.hold(pod, node)
        self.where[pod] = node
        self.pod_index.forget()
        vars(self).pop("volume_limits", None)

    @cached_property
    def claim_users(self) -> Mapping[tuple[str, str], list[Pod]]:
        """By a claim's namespace and name."""
        found = defaultdict(list)
        for pod in self.snapshot.pods.values():
            for name in pod.claims:
                found[pod.namespace, name].append(pod)
        return found

    @cached_property
    def volume_limits(self) -> VolumeLimits:
        return VolumeLimits(self.snapshot, self.nodes, self.where)

    @cached_property
    def with_unhealthy(self) -> Mapping[str, NodeSet]:
        """By resource, the nodes that have an unhealthy device."""
        found: dict[str, NodeSet] = defaultdict(int)
        for name, devices in self.snapshot.unhealthy.items():
            for resource in devices:
                found[resource] |= 1 << self.nodes.number[name]
        return found

    def large_enough(self, pod: Pod) -> NodeSet:
        """The nodes that could hold the pod if they were empty and all their devices were healthy."""
        nodes = self.nodes.every
        for resource, amount in pod.requests.items():
            nodes &= self._empty.having(resource, amount)
        return nodes

    @cached_property
    def _empty(self) -> RoomIndex:
        room = RoomIndex([self.snapshot.allocatable[name] for name in self.nodes.names])
        for name, devices in self.snapshot.unhealthy.items():
            room.take(self.nodes.number[name], devices, -1)
        return room

    def reach(self, pod: Pod, name: str) -> NodeSet | None:
        """The nodes that can mount one of the pod's claims, or None if that was not read."""
        claim = self.snapshot.claims.get((pod.namespace, name))
        if claim is None:
            return 0 if self.snapshot.has_every_claim else None
        if claim.volume is None:
            return self._reach_when_bound(claim)
        volume = self.snapshot.volumes.get(claim.volume)
        return self._mounting(volume) if volume else None

    def _reach_when_bound(self, claim: Claim) -> NodeSet | None:
        if claim.selected_node:
            return self.nodes.domains(NODE_NAME).get(claim.selected_node, 0)
        storage_class = self.snapshot.storage_classes.get(claim.storage_class)
        if storage_class is None or not storage_class.waits_for_pod:
            read = self.snapshot.storage_classes or self.snapshot.has_every_storage_class
            names_none = self.snapshot.has_every_claim and not claim.storage_class
            return 0 if read or names_none else None
        provisioned = self.nodes.matching_any(storage_class.nodes) if storage_class.driver else 0
        return provisioned | self._unclaimed(claim.storage_class, claim.size)

    def _unclaimed_volumes(self, storage_class: str, size: int) -> NodeSet:
        return union(
            self._mounting(volume)
            for volume in self.snapshot.volumes.values()
            if not volume.claimed and volume.storage_class == storage_class and volume.size >= size
        )

    def _mounting(self, volume: Volume) -> NodeSet:
        nodes = self.nodes.matching_any(volume.nodes)
        for place in volume.places:  # a node that names no zone is in every zone
            nodes &= self.nodes.meeting(place) | ~self.nodes.labelled(place.key)
        return nodes

    def _domain_count(self, topology: str, within: NodeSet) -> int:
        return sum(bool(nodes & within) for nodes in self.nodes.domains(topology).values())
