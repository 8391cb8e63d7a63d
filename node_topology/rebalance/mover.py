"""One move: a single write that the cluster then completes by itself, and the wait for it.

A move scales nothing and changes nothing for the time being, so there is never anything to undo.
"""

import contextlib
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from ..kube.cluster import ApiError, Cluster, ClusterError, ForbiddenError
from ..kube.kinds import POD
from ..kube.objects import key_of, labels_of
from ..names import Json
from .plan import Move
from .safety import MISSED_ANNOTATION, Unsafe
from .workloads import Controller

_RESTARTED = "kubectl.kubernetes.io/restartedAt"
_BUDGET_PATIENCE = 15.0


def carry_out(cluster: Cluster, move: Move, timeout: float) -> Json | None:
    """The pod that took its place, once ready, or None if none was in time. Raises `Unsafe` if refused."""
    try:
        stamp = _restart(cluster, move) if move.method == "rollout" else None
        if move.method == "evict":
            _evict(cluster, move, min(timeout, _BUDGET_PATIENCE))
    except ForbiddenError as error:
        fix = "Moving pods takes the rights to create pods/eviction and to patch deployments and models."
        raise ClusterError(f"The cluster refused: {error}. {fix}") from None
    except ApiError as error:
        raise Unsafe(f"the cluster refused the move: {error}") from None
    before = {pod["metadata"]["uid"] for pod in move.workload.pods}
    for _ in _polls(timeout):
        now = Controller.read(cluster, move.workload.path)
        if now is None:
            raise Unsafe(f"{move.workload} was deleted")
        if now.is_healthy and not now.is_updating:
            if not now.pod(move.pod.uid):
                return _replacement(now, before)
            if stamp and now.spec["template"]["metadata"].get("annotations", {}).get(_RESTARTED) != stamp:
                raise Unsafe(
                    f"whatever manages {now} undid its restart. Add a replica, so that it can be evicted"
                )
    return None


def mark_missed(cluster: Cluster, pod: Json, digest: str) -> None:
    with contextlib.suppress(ApiError):  # without the mark, the next run only tries as often again
        cluster.patch(POD.path(*key_of(pod)), {"metadata": {"annotations": {MISSED_ANNOTATION: digest}}})


def _replacement(workload: Controller, before: set[str]) -> Json:
    new = [pod for pod in workload.pods if pod["metadata"]["uid"] not in before]
    if not new:
        raise Unsafe(f"{workload} was scaled down meanwhile")
    time.sleep(workload.spec.get("minReadySeconds", 0))
    return new[0]


def _restart(cluster: Cluster, move: Move) -> str | None:
    """As `kubectl rollout restart`, but only if the Deployment is still the one that was judged.

    Returns the mark that the Deployment now has. KServe would undo that, so there the model gets it, to pass on.
    """
    stamp = datetime.now(UTC).isoformat()
    if model := move.workload.llm_service:
        if cluster.get(move.workload.path)["spec"] != move.workload.spec:
            raise Unsafe(f"{move.workload} has just been changed")
        cluster.patch(model, {"spec": {"annotations": {_RESTARTED: stamp}}})
        return None
    now, spec = move.workload.item, {"template": {"metadata": {"annotations": {_RESTARTED: stamp}}}}
    for _ in _polls(_BUDGET_PATIENCE):
        version = {"resourceVersion": now["metadata"]["resourceVersion"]}
        try:
            cluster.patch(move.workload.path, {"metadata": version, "spec": spec})
        except ApiError as error:
            if error.status != 409:
                raise
            now = cluster.get(move.workload.path)
            if now["spec"] != move.workload.spec:  # otherwise only its status changed
                break
        else:
            return stamp
    raise Unsafe(f"{move.workload} has just been changed")


def _evict(cluster: Cluster, move: Move, patience: float) -> None:
    pod = move.pod
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    for first in _polls(patience):
        if not first and not _is_as_judged(cluster, move):
            raise Unsafe(f"{move.workload} has just changed")
        try:
            cluster.create(f"{POD.path(pod.namespace, pod.name)}/eviction", eviction)
        except ApiError as error:
            if error.status != 429:  # a budget's count takes a moment to follow the move before
                raise
        else:
            return
    raise Unsafe("its disruption budget allows no eviction")


def _is_as_judged(cluster: Cluster, move: Move) -> bool:
    now = Controller.read(cluster, move.workload.path)
    pod = now and now.is_healthy and now.replicas > 1 and now.pod(move.pod.uid)
    return bool(pod and labels_of(pod) == move.pod.labels)


def _polls(seconds: float) -> Iterator[bool]:
    """Yields at once, with True, and then ever more slowly until the time is up."""
    deadline, pause = time.monotonic() + seconds, 0.05
    yield True
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(2.0, pause * 1.3)
        yield False
