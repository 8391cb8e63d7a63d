"""The copy's autoscaler: it adds nodes to the pools of `topology.pools` for the pods that the scheduler refuses."""

import itertools
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ..kube.cluster import Cluster
from ..kube.kinds import NODE
from ..kube.objects import key_of, labels_of, node_of
from ..names import Json
from ..nodes import labelling
from ..nodes.published import PublishedPolicy
from ..policy import TopologyPolicy
from ..scheduler.room import Room
from ..scheduler.scheduling import allocatable, blocking_taints, pod_requests, selects_node
from ..settings import Settings
from ..settings.pools import Pool
from .other_pods import stays
from .watch import PodWatch, is_unschedulable

_QUIET = 1.0


class Autoscaler:
    def __init__(self, cluster: Cluster, pods: PodWatch, settings: Settings) -> None:
        self._cluster, self._pods = cluster, pods
        self._policy = TopologyPolicy.from_settings(settings)
        self._added: dict[str, str] = {}
        self._looked_at = 0.0
        self.lost: Collection[str] = ()
        """Nodes that a pool may replace, because they have been drained."""

    def grow(self) -> None:
        """Call it often. It acts once the scheduler has done all that it can with the nodes that there are."""
        pools, changed_at = self._policy.topology.pools, self._pods.changed_at
        if not pools or changed_at == self._looked_at or time.monotonic() - changed_at < _QUIET:
            return
        self._looked_at = changed_at
        waiting = [pod["spec"] for pod in self._pods.all() if is_unschedulable(pod) and not stays(pod)]
        if not waiting:
            return
        nodes = list(self._cluster.items(NODE.path()))
        # A pod that does not take the empty node that it was given is kept off by something other than room.
        in_vain = {self._added[name] for name in self.unused()}
        for pool in pools:
            if pool.name not in in_vain:
                waiting = self._add(pool, nodes, waiting)

    def unused(self) -> set[str]:
        """The added nodes that hold only DaemonSets' pods. A real autoscaler would remove them again."""
        return self._added.keys() - {node_of(pod) for pod in self._pods.all() if not stays(pod)}

    def added(self) -> dict[str, str]:
        """The pool of each added node that is in use."""
        unused = self.unused()
        return {name: pool for name, pool in self._added.items() if name not in unused}

    def _add(self, pool: Pool, nodes: list[Json], waiting: Sequence[Json]) -> list[Json]:
        """Returns the pods' specs for which the pool has no node."""
        taken = {key_of(node)[1] for node in nodes}
        names = (name for n in itertools.count(1) if (name := f"{pool.name}-new-{n}") not in taken)
        size = sum(pool.has(labels_of(node)) and key_of(node)[1] not in self.lost for node in nodes)
        count = max(0, min(pool.max_nodes - size, len(waiting)))
        if not (new := self._marked(nodes, map(pool.as_node, itertools.islice(names, count)))):
            return list(waiting)
        needed, left = _first_fit(new[0], len(new), waiting)
        for node in new[:needed]:
            self._cluster.create(NODE.path(), node)
            self._added[key_of(node)[1]] = pool.name
            self._pods.changed_at = time.monotonic()
        return left

    def _marked(self, nodes: list[Json], new: Iterable[Json]) -> list[Json]:
        """With the labels and taints of their class."""
        published = PublishedPolicy.read(self._cluster) or self._policy.published()
        marks = replace(self._policy, layout=published.layout).node_marks()
        return labelling.after([*nodes, *new], published, marks, "both")[len(nodes) :]


def _first_fit(template: Json, most: int, specs: Sequence[Json]) -> tuple[int, list[Json]]:
    """How many such nodes the pods take, and the pods that are left over."""
    room, needed, left = Room(dict.fromkeys(range(most), allocatable(template))), 0, []
    for spec in specs:
        requests = pod_requests(spec)
        allowed = selects_node(spec, template) and not blocking_taints(spec, template)
        tried = range(min(needed + 1, most) if allowed else 0)
        if (node := next((node for node in tried if room.fits(node, requests)), None)) is None:
            left.append(spec)
        else:
            room.take(node, requests)
            needed = max(needed, node + 1)
    return needed, left
