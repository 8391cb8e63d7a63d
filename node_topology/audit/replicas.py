"""Replicas that would fail together, although their class has another node or zone."""

from collections import defaultdict
from collections.abc import Iterator

from ..errors import listed
from ..names import HOSTNAME_LABEL, ZONE_LABEL
from ..scheduler.cache import SchedulerCache
from ..scheduler.filters import SchedulingCycle
from ..scheduler.pods import Pod


def notes(cache: SchedulerCache) -> Iterator[str]:
    if not cache.policy.high_availability:
        return
    replicas: dict[object, list[Pod]] = defaultdict(list)
    for pod in cache.reported:
        if pod.owner and pod.owner.kind != "Job" and pod in cache.where and cache.is_placed(pod):
            replicas[pod.owner].append(pod)
    groups = [pods for pods in replicas.values() if len(pods) > 1]
    for what, label in (("node", HOSTNAME_LABEL), ("zone", ZONE_LABEL)):
        if together := [pods for pods in groups if _could_part(cache, pods, label)]:
            groups = [pods for pods in groups if pods not in together]
            names = listed(sorted({pods[0].identity.component for pods in together if pods[0].identity}), 5)
            yield (
                f"All replicas of {names} share one {what}, although another {what} has room. If you delete "
                f"one of their pods, the scheduler may put its replacement on the other {what}."
            )


def _could_part(cache: SchedulerCache, pods: list[Pod], label: str) -> bool:
    domain, *others = {cache.nodes.labels[cache.where[pod]].get(label) for pod in pods}
    if others or domain is None:
        return False
    elsewhere = cache.preferred_nodes(pods[-1]) & ~cache.nodes.domains(label)[domain]
    for result in SchedulingCycle(cache, pods[-1]).filters():
        elsewhere &= result.nodes
    return bool(elsewhere)
