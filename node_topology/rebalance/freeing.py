"""The fewest moves after which one node has its GPUs free."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Final

from ..errors import UserError, did_you_mean, listed
from ..kube.cluster import Cluster
from ..names import HOSTNAME_LABEL
from ..scheduler.nodes import NodeSet, members, union
from ..scheduler.pods import Pod
from ..scheduler.snapshot import Snapshot
from .plan import Left, Move, Planner

FREEING_LABEL: Final = "node-topology/freeing"
"""On a node that `rebalance` has cordoned, so that the next run can undo that if this one is killed."""

_GPUS = ("nvidia.com/gpu", "amd.com/gpu", "habana.ai/gaudi")
_MOST_CHOICES = 256
"""Of which pods to move from one node: all that there are for eight pods."""


@dataclass(frozen=True)
class Goal:
    """Unset, `node` is the one that takes the fewest moves, and `gpus` are all that the largest nodes have."""

    node: str | None = None
    gpus: int | None = None


@dataclass(frozen=True)
class Freeing:
    node: str | None
    """None if no node can be freed. `left` then has what is in the way on the nearest."""
    gpus: int
    moves: Sequence[Move] = ()
    left: Sequence[Left] = ()


class FreeingPlanner(Planner):
    def __init__(self, cluster: Cluster, snapshot: Snapshot, goal: Goal) -> None:
        super().__init__(cluster, snapshot)
        self._schedule_pending()
        cache, nodes = self.cache, self.cache.nodes
        self._size = {node: _gpus(cache.room.allocatable[node]) for node in members(nodes.every)}
        self._holders: dict[int, list[Pod]] = defaultdict(list)
        for pod, node in cache.where.items():
            if _gpus(pod.requests) and not pod.terminating:
                self._holders[node].append(pod)
        if goal.node is not None and goal.node not in nodes.number:
            fix = did_you_mean(goal.node, nodes.names, f"The nodes are {listed(nodes.names)}.")
            raise UserError(f'"{goal.node}" is not a node of this cluster. {fix}')
        usable = ~nodes.down & (~nodes.cordoned | nodes.labelled(FREEING_LABEL))
        self._named = goal.node is not None
        self._among = [nodes.number[goal.node]] if goal.node else list(members(nodes.every & usable))
        largest = max((self._size[node] for node in self._among), default=0)
        self._wanted = goal.gpus or largest
        if not 0 < self._wanted <= largest:
            which = f"{goal.node} has" if goal.node else "The largest ready node has"
            raise UserError(
                f"{which} {f'only {largest}' if largest else 'no'} GPUs. Ask for fewer, or for another node."
            )

    def plan(self) -> Freeing:
        """A node that has the GPUs free already is neither chosen nor filled, unless it is the one named."""
        names = self.cache.nodes.names
        if self._named and self._free(self._among[0]) >= self._wanted:
            return Freeing(names[self._among[0]], self._wanted)
        spared = union(
            1 << node
            for node, size in self._size.items()
            if size and self._free(node) >= min(self._wanted, size)
        )
        candidates = [n for n in self._among if self._size[n] >= self._wanted and not spared & 1 << n]
        choices = sorted(
            ((node, pods) for node in candidates for pods in self._choices(node)),
            key=lambda choice: (len(choice[1]), sum(_gpus(pod.requests) for pod in choice[1])),
        )
        in_the_way: list[Left] = []
        for node, pods in choices:
            moves, left = self._try(node, pods, spared)
            if not left:
                return Freeing(names[node], self._wanted, moves)
            in_the_way = in_the_way or left
        return Freeing(None, self._wanted, left=in_the_way)

    def _free(self, node: int) -> int:
        return self._size[node] - sum(_gpus(pod.requests) for pod in self._holders[node])

    def _choices(self, node: int) -> Iterator[tuple[Pod, ...]]:
        """The sets of pods whose leaving is enough, and of which none could stay. The largest pod is first."""
        pods = sorted(self._holders[node], key=lambda pod: (-_gpus(pod.requests), pod.namespace, pod.name))
        lacking = self._wanted - self._free(node)
        for count in range(1, len(pods) + 1):
            for chosen in islice(combinations(pods, count), _MOST_CHOICES):
                if 0 <= sum(_gpus(pod.requests) for pod in chosen) - lacking < _gpus(chosen[-1].requests):
                    yield chosen

    def _try(self, node: int, pods: Sequence[Pod], spared: NodeSet) -> tuple[list[Move], list[Left]]:
        """It leaves the cache as it found it."""
        moves, left = [], []
        for pod in pods:
            targets = self.cache.preferred_nodes(pod) & ~spared & ~self._near_replicas(pod)
            if pod.identity is None:
                left.append(Left(pod, "it is not one of the platform's pods"))
            elif move := self._move(pod, "free", targets, barred=1 << node):
                moves.append(move)
            else:
                left.append(Left(pod, self._refused[pod]))
        for move in moves:
            self.cache.move(move.pod, node)
        return moves, left

    def _near_replicas(self, pod: Pod) -> NodeSet:
        """The nodes and the other racks of its workload's other pods, where it would fail with them."""
        cache, found = self.cache, 0
        others = (
            [one for one in cache.pod_index.selected(pod.owner) if one in cache.where] if pod.owner else []
        )
        for label in filter(None, (HOSTNAME_LABEL, cache.policy.rack_label)):
            values = {cache.nodes.labels[cache.where[one]].get(label) for one in others}
            values.discard(cache.nodes.labels[cache.where[pod]].get(label))
            found |= union(cache.nodes.domains(label)[value] for value in values if value is not None)
        return found


def _gpus(amounts: Mapping[str, int]) -> int:
    return sum(amounts.get(name, 0) for name in _GPUS) // 1000
