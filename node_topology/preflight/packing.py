"""Whether new pods would find room on the nodes.

`Packing` tries one arrangement, so it can miss another that works. `cannot_all_fit` only counts, so what it
finds is certain. Both ignore rules between pods.
"""

from collections.abc import Iterable, Sequence

from ..errors import listed
from ..kube import quantity
from ..kube.taints import CONDITION_TAINTS
from ..names import Json
from ..nodes.roles import labelled_class
from ..scheduler import scheduling
from ..scheduler.room import Amounts, Room
from ..scheduler.terms import REQUIRED
from ..serving.model_pods import Pods
from .pools import POOL_KEY

NO_ROOM = "no-room"
MAY_NOT_FIT = "may-not-fit"


def nodes_open_to(spec: Json, nodes: Iterable[Json]) -> list[Json]:
    """The ready nodes that the pod's selector, required node affinity and tolerations allow."""
    return [
        node
        for node in nodes
        if scheduling.is_available(node)
        and scheduling.selects_node(spec, node)
        and not scheduling.blocking_taints(spec, node)
    ]


class Packing:
    def __init__(self, nodes: Iterable[Json], pods: Iterable[Json]) -> None:
        self._nodes = {node["metadata"]["name"]: node for node in nodes if scheduling.is_available(node)}
        self._classes = {labelled_class(node) for node in self._nodes.values()}
        self.room = Room.of(self._nodes.values(), pods)

    def place(self, pods: Pods, count: int, *, in_class: bool) -> int:
        """Give room to as many of `count` pods as fit, and return how many are left without."""
        needs, names = scheduling.pod_requests(pods.spec), self._open_to(pods.spec)
        if in_class and pods.workload.node_class in self._classes:
            names = [name for name in names if labelled_class(self._nodes[name]) == pods.workload.node_class]
        for name in sorted(names, key=lambda name: self.room.left(name, "cpu")):
            copies = min(count, self.room.copies(name, needs))
            self.room.take(name, needs, copies)
            count -= copies
        return count

    def hardest_first(self, groups: Iterable[Pods]) -> list[Pods]:
        """Those for which the nodes have the fewest places go first, so that no other takes them."""

        def places(pods: Pods) -> int:
            needs = scheduling.pod_requests(pods.spec)
            return sum(self.room.copies(name, needs) for name in self._open_to(pods.spec))

        return sorted(groups, key=places)

    def cannot_all_fit(self, groups: Sequence[Pods]) -> list[Pods]:
        """Groups of which some pod stays Pending, however they are arranged. It changes nothing."""
        room, needs = self.room, [scheduling.pod_requests(pods.spec) for pods in groups]
        usable = [
            {name for name in self._open_to(pods.spec) if room.fits(name, requests)}
            for pods, requests in zip(groups, needs, strict=True)
        ]
        found: set[int] = set()
        for own, nodes in zip(needs, usable, strict=True):
            # These can run nowhere else. Each that is at least as large takes one of this pod's places.
            rivals = [
                index
                for index, theirs in enumerate(usable)
                if theirs <= nodes and bool(theirs) == bool(nodes)
            ]
            large = [index for index in rivals if all(needs[index].get(key, 0) >= own[key] for key in own)]
            if sum(groups[index].count for index in large) > sum(room.copies(name, own) for name in nodes):
                found.update(large)
                continue
            for key in own:
                takers = [index for index in rivals if key in needs[index]]
                wanted = sum(needs[index][key] * groups[index].count for index in takers)
                if wanted > sum(room.left(name, key) for name in nodes):
                    found.update(takers)
        return [groups[index] for index in sorted(found)]

    def obstacle(self, spec: Json) -> tuple[str, str]:
        """Why one more pod of this spec finds no room, and the fix."""
        needs = scheduling.pod_requests(spec)
        selected = [name for name, node in self._nodes.items() if scheduling.selects_node(spec, node)]
        if not selected:
            wanted = ", ".join(f"{key}={value}" for key, value in spec["nodeSelector"].items())
            terms = " and matches its required node affinity" * (REQUIRED in scheduling.node_affinity(spec))
            return f"no ready node has the labels {wanted}{terms}", "Loosen those rules, or add such a node."
        usable = self._open_to(spec)
        roomy = [name for name in selected if self.room.fits(name, needs)]
        if not usable:
            return self._tainted(spec, roomy or selected, usable)
        best = self.room.closest(usable, needs)
        short = self.room.short_of(best, needs)
        wanted = " and ".join(f"{quantity.show(key, needs[key])} {key}" for key in short)
        free = " and ".join(f"{quantity.show(key, self.room.left(best, key))} {key}" for key in short)
        lacking = f"it needs {wanted}, and the best node, {best}, has {free} free"
        if not roomy:
            return self._scattered(needs, usable, lacking) or (lacking, "Request less, or add a node.")
        tainted, fix = self._tainted(spec, roomy, usable)
        return f"{lacking}. Also, {tainted}", f"{fix} Or request less."

    def _scattered(self, needs: Amounts, usable: list[str], lacking: str) -> tuple[str, str] | None:
        """Where enough GPUs are free, and a node is large enough, but no node has enough of them free."""
        empty = Room(self.room.allocatable)
        for device in (key for key in needs if "/" in key):
            free = [left for name in usable if (left := self.room.left(name, device))]
            if max(free, default=0) < needs[device] <= sum(free) and any(
                empty.fits(n, needs) for n in usable
            ):
                total = quantity.show(device, sum(free))
                found = f"{lacking}. {total} are free in all, but they are scattered over {len(free)} nodes"
                fix = (
                    f"Run `node-topology rebalance --free-node --gpus {needs[device] // 1000}` to see the moves "
                    "that would free a node. With topology.pack_gpus: true, small models share nodes."
                )
                return found, fix
        return None

    def _tainted(self, spec: Json, names: list[str], usable: list[str]) -> tuple[str, str]:
        key = scheduling.blocking_taints(spec, self._nodes[names[0]])[0]["key"]
        if key in CONDITION_TAINTS:
            state, mend = CONDITION_TAINTS[key]
            found = f"{names[0]} {state}, so the cluster has given it the taint {key}"
            return found, f"{mend.format(names[0])}. The taint then goes by itself."
        which = "the only nodes with room" if usable else "the only nodes that it could use"
        fix = f"Add a worker, or remove the taint with `kubectl taint node {names[0]} {key}-`."
        if pool := self._nodes[names[0]].get(POOL_KEY):
            fix = f"To run a model on that pool, set its pool: {pool}."
        return f"it does not tolerate the taint {key} on {which} ({listed(names)})", fix

    def _open_to(self, spec: Json) -> list[str]:
        return [node["metadata"]["name"] for node in nodes_open_to(spec, self._nodes.values())]
