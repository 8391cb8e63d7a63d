"""Other people's pods. In a large cluster most only take up room, and each node's become one pod."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..kube.objects import key_of, node_of
from ..names import Json
from .copies import owner_field

_ALL_ONE_BY_ONE = 300


@dataclass
class OtherPods:
    single: list[Json] = field(default_factory=list)
    merged: dict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    """By node."""


def sort(
    pods: list[Json], *, namespaces: Collection[str], drained: Collection[str], merge: bool
) -> OtherPods:
    """`namespaces` are those that the stack has pods in, or rules about."""
    if not merge or len(pods) <= _ALL_ONE_BY_ONE:
        return OtherPods(pods)
    moving = [pod for pod in pods if may_move(pod, drained)]
    siblings = {owner_field(pod, "uid") for pod in moving} - {None}
    found = OtherPods()
    for pod in pods:
        node, affinity = node_of(pod), pod["spec"].get("affinity")
        matters = (
            may_move(pod, drained)
            or owner_field(pod, "uid") in siblings
            or key_of(pod)[0] in namespaces
            or any(name in namespaces for names in values_of(affinity, "namespaces") for name in names)
            or any(True for _ in values_of(affinity, "namespaceSelector"))
        )
        (found.merged[node] if node and not matters else found.single).append(pod)
    return found


def may_move(pod: Json, drained: Collection[str]) -> bool:
    """Whether the scheduler will get to place it."""
    return not node_of(pod) or (node_of(pod) in drained and not stays(pod))


def stays(pod: Json) -> bool:
    """A drain leaves DaemonSets' pods and static ones."""
    return owner_field(pod, "kind") in ("DaemonSet", "Node")


def values_of(tree: Any, key: str) -> Iterator[Any]:
    """Every value under that key, at any depth."""
    if isinstance(tree, dict) and key in tree:
        yield tree[key]
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from values_of(branch, key)
