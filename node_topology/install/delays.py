"""Why a pod is not ready yet, in the scheduler's or the kubelet's own words, and whether waiting can help."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Final

from ..kube.objects import (
    condition,
    controller_of,
    is_finished,
    is_ready,
    is_terminating,
    node_of,
    workload_of,
)
from ..names import Json

GRACE_SECONDS: Final = 120
"""How long a refusal must last to be final. A registry, a quota or a volume often recovers within it."""
_CRASHES: Final = 3
_NEVER: Final = ("InvalidImageName", "ErrImageNeverPull")
_RETRIED: Final = ("ErrImagePull", "ImagePullBackOff", "CreateContainerConfigError", "CreateContainerError")
_STARTING: Final = ("ContainerCreating", "PodInitializing")


@dataclass(frozen=True)
class Delay:
    reason: str
    final: bool = False
    """Nothing will change unless somebody acts."""
    serving: bool = False
    """Every pod is ready, and only the placement of some is still the old one."""


def age(timestamp: str | None) -> float:
    """Seconds since a time that the API server gave. An absent time is now."""
    return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds() if timestamp else 0


def refusal(pod: Json) -> Json | None:
    """The PodScheduled condition, if the scheduler has found no node for the pod."""
    scheduled = condition(pod, "PodScheduled") or {}
    return scheduled if scheduled.get("status") == "False" else None


def of_pod(pod: Json, *, room_may_come: bool = False, crashes_within: float | None = None) -> Delay:
    """With `crashes_within`, a crash that is more seconds ago than that may have been mended since."""
    name = f"the pod {pod['metadata']['namespace']}/{pod['metadata']['name']}"
    if not pod["spec"].get("nodeName"):
        if not (refused := refusal(pod)):
            return Delay(f"{name} is waiting for the scheduler")
        final = not room_may_come and age(refused.get("lastTransitionTime")) > GRACE_SECONDS
        return Delay(f"{name} has no node. The scheduler says: {_words(refused)}", final)
    status = pod.get("status") or {}
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    for container in (one for one in containers if not one.get("ready")):
        state, subject = container.get("state") or {}, f"the container {container['name']} of {name}"
        waiting = state.get("waiting") or {}
        ended = state.get("terminated") or (container.get("lastState") or {}).get("terminated") or {}
        if waiting.get("reason") in (*_NEVER, *_RETRIED):
            final = waiting["reason"] in _NEVER or age(status.get("startTime")) > GRACE_SECONDS
            return Delay(f"{subject} cannot start. The kubelet says: {_words(waiting)}", final)
        if "running" not in state and ended.get("exitCode"):
            crashes = container.get("restartCount", 0) + 1
            recent = crashes_within is None or age(ended.get("finishedAt")) <= crashes_within
            how = f"exit code {ended['exitCode']} ({_words(ended)})"
            return Delay(f"{subject} keeps failing, last with {how}", crashes > _CRASHES and recent)
        if "running" in state:
            return Delay(f"{subject} is running, and is not ready yet")
        if waiting and waiting.get("reason") not in _STARTING:
            return Delay(f"{subject} is waiting. The kubelet says: {_words(waiting)}")
    doing = "is not ready" if status.get("phase") == "Running" else "is pulling images or mounting volumes"
    return Delay(f"{name} {doing} on {pod['spec']['nodeName']}")


def room_will_be_freed(pods: Iterable[Json]) -> bool:
    """Whether one of a namespace's pods is stopping, or will be stopped once its replacement has started."""
    bound = [pod for pod in pods if node_of(pod) and not is_finished(pod)]
    # That time is the end of a pod's grace period. Long past it, the pod is on a dead node.
    if any(
        is_terminating(one) and age(one["metadata"]["deletionTimestamp"]) < GRACE_SECONDS for one in bound
    ):
        return True
    live = [pod for pod in bound if not is_terminating(pod)]
    starting = (pod for pod in live if not is_ready(pod) and not of_pod(pod).final)
    return any(_replaces(new, old) for new in starting for old in live)


def _replaces(new: Json, old: Json) -> bool:
    """Whether the two are of one Deployment, and the first is the later one and of another ReplicaSet."""
    return (
        workload_of(new) == workload_of(old)
        and controller_of(new) != controller_of(old)
        and new["metadata"]["creationTimestamp"] >= old["metadata"]["creationTimestamp"]
    )


def _words(state: Json) -> str:
    """The last line, since a container's message can be the end of its log."""
    lines = (state.get("message") or "").strip().splitlines() or [""]
    return ": ".join(filter(None, (state.get("reason"), lines[-1].rstrip("."))))
