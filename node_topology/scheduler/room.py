"""What is free on each node, and whether a pod's requests fit there: the scheduler's NodeResourcesFit.

    room = Room.of(nodes, pods)
    requests = pod_requests(spec)
    if room.fits("worker-1", requests):
        room.take("worker-1", requests)

Amounts are in thousandths. Taints, selectors and rules between pods are not its concern.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, TypeVar

from ..kube.objects import is_finished
from ..names import Json
from .scheduling import allocatable, pod_requests

Amounts = Mapping[str, int]
Node = TypeVar("Node", bound=Hashable)
"""A node's name, or its number in a NodeIndex."""


class Room(Generic[Node]):
    """`free` is negative where a node is overcommitted, and may lack a resource that the node has none of."""

    def __init__(self, allocatable: Mapping[Node, Amounts]) -> None:
        self.allocatable = allocatable
        self.free = {node: dict(amounts) for node, amounts in allocatable.items()}

    @staticmethod
    def of(nodes: Iterable[Json], pods: Iterable[Json] = ()) -> "Room[str]":
        """By node name, from API objects. Pods that are finished, Pending or on other nodes take nothing."""
        room = Room({node["metadata"]["name"]: allocatable(node) for node in nodes})
        for pod in pods:
            if (node := pod["spec"].get("nodeName")) in room.free and not is_finished(pod):
                room.take(node, pod_requests(pod["spec"], pod.get("status")))
        return room

    def copy(self) -> "Room[Node]":
        """To try a packing without changing this one."""
        other = Room(self.allocatable)
        other.free = {node: dict(amounts) for node, amounts in self.free.items()}
        return other

    def take(self, node: Node, requests: Amounts, copies: int = 1) -> None:
        """Count pods on the node, whether they fit or not. Negative `copies` give the room back."""
        free = self.free[node]
        for resource, amount in requests.items():
            free[resource] = free.get(resource, 0) - amount * copies

    def left(self, node: Node, resource: str) -> int:
        """How much is free, and never less than none."""
        return max(0, self.free[node].get(resource, 0))

    def short_of(self, node: Node, requests: Amounts) -> list[str]:
        """The resources of which the node has too little free."""
        return [resource for resource, amount in requests.items() if self.left(node, resource) < amount]

    def fits(self, node: Node, requests: Amounts) -> bool:
        return not self.short_of(node, requests)

    def copies(self, node: Node, requests: Amounts) -> int:
        """How many such pods the node has room for. `requests` are those of `pod_requests`, so never empty."""
        return copies_in(self.free[node], requests)

    def closest(self, nodes: Iterable[Node], requests: Amounts) -> Node:
        """The node to quote when none fits: short of the fewest resources, then with most of the first."""

        def distance(node: Node) -> tuple[int, int]:
            short = self.short_of(node, requests)
            return len(short), -self.left(node, short[0]) if short else 0

        return min(nodes, key=distance)


def copies_in(free: Amounts, requests: Amounts) -> int:
    return max(0, min(free.get(resource, 0) // amount for resource, amount in requests.items() if amount))
