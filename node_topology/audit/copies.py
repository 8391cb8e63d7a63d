"""Which pods are one copy of a model: a leader and its workers, or with `prefill` all its serving pods."""

from collections import defaultdict
from collections.abc import Iterable

from ..names import GROUP_LABEL
from ..nodes.published import Kept
from ..scheduler.cache import SchedulerCache
from ..scheduler.pods import Pod
from ..scheduler.rules import Requirement, Selection

_SET_LABEL = "leaderworkerset.sigs.k8s.io/name"
_WORKER_LABEL = "leaderworkerset.sigs.k8s.io/worker-index"


def copies(cache: SchedulerCache) -> Iterable[list[Pod]]:
    """Those of several pods, Pending ones too. A leader comes before its workers."""
    found: dict[object, list[Pod]] = defaultdict(list)
    as_one = {name for name, one in cache.policy.kept.items() if one.as_one}
    for pod in cache.reported:
        if pod.identity and pod.identity.component == pod.identity.model:
            if pod.identity.model in as_one and pod.workload[0] != "Job":
                found[pod.namespace, pod.identity.model].append(pod)
            elif GROUP_LABEL in pod.labels:
                found[pod.namespace, pod.labels.get(_SET_LABEL), pod.labels[GROUP_LABEL]].append(pod)
    return (sorted(pods, key=is_worker) for pods in found.values() if len(pods) > 1)


def kept(cache: SchedulerCache, pod: Pod) -> Kept | None:
    """The `keep_within` of the model that the pod serves."""
    identity = pod.identity
    return cache.policy.kept.get(identity.component) if identity and identity.model else None


def is_worker(pod: Pod) -> bool:
    return pod.labels.get(_WORKER_LABEL, "0") != "0"


def belong_together(cache: SchedulerCache, pod: Pod) -> bool:
    """Whether the other pods of its controller are parts of the same copy, and not replicas."""
    return is_worker(pod) or bool((found := kept(cache, pod)) and found.as_one)


def workers_of(cache: SchedulerCache, leader: Pod) -> frozenset[Pod]:
    group = tuple(Requirement(key, "In", (leader.labels.get(key, ""),)) for key in (_SET_LABEL, GROUP_LABEL))
    return cache.pod_index.selected(Selection(group, (leader.namespace,))) - {leader}
