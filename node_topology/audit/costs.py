"""What a stray costs: the room that it takes from the pods that belong on its node."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

from ..names import INFERENCE, NodeClass
from ..nodes.roles import labelled_class
from ..scheduler.cache import SchedulerCache
from ..scheduler.pods import Pod
from ..scheduler.room import copies_in
from .causes import amounts

_MOST_SHAPES = 32


def costs(cache: SchedulerCache, unplaced: Sequence[Pod]) -> dict[Pod, str]:
    """A sentence for each stray that is on a node of the other class."""
    strays: dict[int, list[Pod]] = defaultdict(list)
    for pod in unplaced:
        if pod in cache.where:
            strays[cache.where[pod]].append(pod)
    shapes = _shapes(cache, unplaced) if strays else {}
    found = {}
    for node, pods in strays.items():
        name = cache.nodes.names[node]
        if node_class := labelled_class(cache.snapshot.nodes[name]):
            loss = _loss(cache, node, pods, shapes.get(node_class, ()))
            for pod in pods:
                if taken := _taken(tuple(pod.requests.items())):
                    found[pod] = f"it takes {taken} of {node_class} node {name}{loss}"
    return found


@lru_cache(maxsize=256)
def _taken(requests: tuple[tuple[str, int], ...]) -> str:
    return amounts(dict(requests), (resource for resource, _ in requests if resource != "pods"))


def _shapes(cache: SchedulerCache, unplaced: Sequence[Pod]) -> Mapping[NodeClass, Sequence[Pod]]:
    """By class, neediest first, the pods that could use more room: any model, and the platform's strays."""
    waiting = set(unplaced)
    distinct: dict[object, Pod] = {}
    for pod in (*unplaced, *cache.reported):
        if (
            pod.identity
            and (pod in waiting or pod.identity.node_class == INFERENCE)
            and len(pod.requests) > 1
        ):
            distinct.setdefault((pod.identity, id(pod.requests), pod.node is None), pod)
    found: dict[NodeClass, list[Pod]] = defaultdict(list)
    for pod in sorted(
        distinct.values(), key=lambda p: (bool(p.node), p not in waiting, -p.requests.get("cpu", 0))
    ):
        if pod.identity and len(found[pod.identity.node_class]) < _MOST_SHAPES:
            found[pod.identity.node_class].append(pod)
    return found


def _loss(cache: SchedulerCache, node: int, strays: Sequence[Pod], shapes: Sequence[Pod]) -> str:
    free = cache.room.free[node]
    freed = dict(free)
    for stray in strays:
        for resource, amount in stray.requests.items():
            freed[resource] += amount
    for shape in shapes:
        fits = copies_in(freed, shape.requests)
        lost = fits and fits - cache.room.copies(node, shape.requests)
        if lost and cache.nodes.allowed(shape.node_rules).usable & 1 << node:
            blame = "so" if len(strays) == 1 else f"and with the {len(strays)} strays there"
            if lost == 1:
                return f", {blame} a replica of {shape.component} no longer fits"
            return f", {blame} {lost} replicas of {shape.component} no longer fit"
    return ""
