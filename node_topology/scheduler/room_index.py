"""Free room and host ports, indexed to answer for every node at once."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import or_

from .nodes import NodeSet, members
from .pods import HostPort, Pod
from .room import Room

_MOST_STALE = 32


class RoomIndex(Room[int]):
    def __init__(self, allocatable: Sequence[Mapping[str, int]]) -> None:
        super().__init__(dict(enumerate(allocatable)))
        self.assumed = [[0, 0] for _ in allocatable]
        self._listeners: dict[tuple[int, str], Counter[tuple[str, int]]] = defaultdict(Counter)
        self._busy: dict[HostPort, NodeSet] = {}
        self._by_amount: dict[str, tuple[list[int], list[NodeSet]]] = {}
        self._stale: NodeSet = 0  # nodes that changed after `_by_amount` was built

    def hold(self, pod: Pod, node: int, copies: int = 1) -> None:
        """Count the pod on the node; with -1 copies, take it off."""
        self.take(node, pod.requests, copies)
        assumed = self.assumed[node]
        assumed[0] += pod.assumed[0] * copies
        assumed[1] += pod.assumed[1] * copies
        for port in pod.ports:
            self._listeners[port.port, port.protocol][port.address, node] += copies
            self._busy.clear()
        if self._by_amount:
            self._stale |= 1 << node
            if self._stale.bit_count() > _MOST_STALE:
                self._by_amount, self._stale = {}, 0

    def having(self, resource: str, amount: int) -> NodeSet:
        """The nodes with at least so much free."""
        amounts, sets = self._sorted_by_free(resource)
        found = sets[bisect_left(amounts, amount)]
        if self._stale:
            fresh = (1 << node for node in members(self._stale) if self.free[node].get(resource, 0) >= amount)
            return found & ~self._stale | sum(fresh)
        return found

    def roomiest(self, resource: str, among: NodeSet) -> int:
        """The node with the most free."""
        _, sets = self._sorted_by_free(resource)
        first_without = bisect_left(sets, True, key=lambda nodes: not nodes & among)
        return next(members(sets[first_without - 1] & among))

    def listening(self, port: HostPort) -> NodeSet:
        """The nodes where the port is taken."""
        if port not in self._busy:
            nodes = {
                node
                for (address, node), count in self._listeners[port.port, port.protocol].items()
                if count and (not address or not port.address or address == port.address)
            }
            self._busy[port] = sum(1 << node for node in nodes)
        return self._busy[port]

    def _sorted_by_free(self, resource: str) -> tuple[list[int], list[NodeSet]]:
        """The free amounts in rising order, and for each the nodes that have at least that."""
        if resource not in self._by_amount:
            exactly: dict[int, NodeSet] = defaultdict(int)
            for node, free in self.free.items():
                exactly[free.get(resource, 0)] |= 1 << node
            amounts = sorted(exactly)
            sets = list(accumulate((exactly.pop(amount) for amount in reversed(amounts)), or_, initial=0))
            self._by_amount[resource] = amounts, sets[::-1]
        return self._by_amount[resource]
