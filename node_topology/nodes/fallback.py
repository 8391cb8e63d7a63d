"""The few workers onto which platform pods may spill under `bounded` enforcement."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Final

from ..kube.objects import condition, labels_of, taints_of
from ..names import FALLBACK_LABEL, ZONE_LABEL, Json
from .published import Pool
from .roles import is_spot

SIZE: Final = 12
"""Enough for the whole platform, and far below the 100 feasible nodes at which the scheduler starts to sample."""


def chosen(workers: list[Json], pools: Sequence[Pool] = ()) -> set[str]:
    """A member stays for as long as it is a worker, since a database's volume may be tied to it.

    A spot node joins only if there is no other worker.
    """
    members = [node for node in workers if FALLBACK_LABEL in labels_of(node)]
    if len(members) >= min(SIZE, len(workers)):
        return set(map(_name, members))
    zones = Counter(map(_zone, members))
    lasting = [node for node in workers if not _is_spot(labels_of(node), pools)]
    others = {
        _name(node): (_drawbacks(node), node)
        for node in lasting or workers
        if FALLBACK_LABEL not in labels_of(node)
    }
    # By a hash, so that the members are not all the first nodes of one pool.
    order = sorted(others, key=lambda name: hashlib.sha256(name.encode()).digest())
    while order and len(members) < SIZE:
        best = min(order, key=lambda name: (others[name][0], zones[_zone(others[name][1])]))
        order.remove(best)
        members.append(others[best][1])
        zones[_zone(members[-1])] += 1
    return set(map(_name, members))


def _is_spot(labels: dict[str, str], pools: Sequence[Pool]) -> bool:
    return is_spot(labels) or any(pool.spot and pool.has(labels) for pool in pools)


def _drawbacks(node: Json) -> tuple[bool, bool]:
    """Whether a platform pod could not start there now, and whether it would take room beside an accelerator."""
    tainted = any(taint["effect"] != "PreferNoSchedule" for taint in taints_of(node))
    down = (condition(node, "Ready") or {}).get("status", "True") != "True"
    resources = (node.get("status") or {}).get("allocatable", {})
    accelerated = any(
        "/" in name and amount != "0" and not name.startswith("vpc.") for name, amount in resources.items()
    )
    return tainted or down or bool((node.get("spec") or {}).get("unschedulable")), accelerated


def _name(node: Json) -> str:
    return str(node["metadata"]["name"])


def _zone(node: Json) -> str | None:
    return labels_of(node).get(ZONE_LABEL)
