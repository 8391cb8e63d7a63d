"""The loss of nodes, as a drain: evictions within the stack's disruption budgets, and then the rest by force."""

import time
from collections.abc import Callable, Collection

from ..kube.cluster import ApiError, Cluster
from ..kube.kinds import NODE, POD
from ..kube.objects import controller_of, key_of, node_of
from ..names import Json
from .cluster_copy import ClusterCopy
from .other_pods import stays
from .watch import PodWatch

_QUIET = 4.0
_NOW = {"gracePeriodSeconds": 0}


def drain(
    cluster: Cluster,
    pods: PodWatch,
    copy: ClusterCopy,
    nodes: Collection[str],
    others: list[Json],
    meanwhile: Callable[[], None],
) -> list[Json]:
    """Returns the stack's pods that a budget would never let go. `others` are the real pods that were copied."""
    for node in nodes:
        cluster.patch(NODE.path(name=node), {"spec": {"unschedulable": True}})
    placed = {key_of(pod): node_of(pod) for pod in pods.all()}
    for pod in (pod for pod in others if placed.get(key_of(pod)) in nodes and not stays(pod)):
        cluster.delete(POD.path(*key_of(pod)), _NOW)
        if controller_of(pod):  # no controller was copied, so its part is played here
            copy.add_pod(
                {**pod, "spec": {key: value for key, value in pod["spec"].items() if key != "nodeName"}}
            )
    held = [pod for pod in pods.ours() if node_of(pod) in nodes and not stays(pod)]
    began = time.monotonic()
    while held and time.monotonic() - max(began, pods.changed_at) < _QUIET:
        held = [pod for pod in held if not _evict(cluster, pod)]
        meanwhile()
        time.sleep(0.2)
    for pod in held:
        cluster.delete(POD.path(*key_of(pod)), _NOW)
    return held


def _evict(cluster: Cluster, pod: Json) -> bool:
    """Whether the pod is on its way out."""
    options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": key_of(pod)[1]},
        "deleteOptions": options,
    }
    try:
        cluster.create(f"{POD.path(*key_of(pod))}/eviction", eviction)
    except ApiError as error:
        return error.status in (404, 409)
    return True
