"""Whether waiting can help a pod that is not ready. `readiness` says why it is not."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Final

from ..catalog.recognise import identify
from ..kube.cluster import Cluster
from ..kube.kinds import EVENT
from ..kube.objects import (
    condition,
    controller_of,
    is_finished,
    is_ready,
    is_terminating,
    labels_of,
    node_of,
    workload_of,
)
from ..kube.pod_state import ContainerState, Event, JobState, PodState
from ..names import Json
from . import Explanation, Subject, explain, explain_job, failed_pulls
from .explanation import said

GRACE_SECONDS: Final = 120
"""How long a refusal must last to be final. A registry or a quota often recovers within it."""
_TRIES: Final = 3
_NEW_SECONDS: Final = 5
_PROVISIONING: Final = re.compile("unbound immediate PersistentVolumeClaims|binding volumes")
"""The scheduler's words while a volume is being made, for which no time is too long."""
_REGISTRY_REFUSES: Final = re.compile("not found|manifest unknown|denied|unauthorized", re.IGNORECASE)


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


def of_pod(
    pod: Json,
    *,
    room_may_come: bool = False,
    crashes_within: float | None = None,
    events: Iterable[Json] = (),
    failed: Iterable[Json] = (),
) -> Delay:
    """With `crashes_within`, a failure that is more seconds ago than that may have been mended since.

    `events` are the pod's. `failed` are pods of its workload, of which only those that have failed count.
    """
    name = f"the pod {pod['metadata']['namespace']}/{pod['metadata']['name']}"
    if not node_of(pod):
        if not (refused := refusal(pod)):
            return Delay(f"{name} is waiting for the scheduler")
        lasting = age(refused.get("lastTransitionTime")) > GRACE_SECONDS
        final = lasting and not room_may_come and not _PROVISIONING.search(refused.get("message") or "")
        words = said(refused.get("reason") or "", refused.get("message") or "")
        return Delay(f"{name} has no node. The scheduler says: {words}", final)
    state, seen = PodState.of(pod), sorted(map(Event.of, events))
    siblings = (one for one in failed if one is not pod and controller_of(one) == controller_of(pod))
    earlier = [one for one in map(PodState.of, siblings) if one.phase == "Failed"]
    found = explain(state, _subject(pod), seen, earlier)
    container = next((one for one in state.containers if one.name == found.container), None)
    if container:
        final = _keeps_failing(found, state, container, seen, crashes_within)
    else:
        final = not state.containers and _keeps_being_rejected([state, *earlier])
    fix = _fix(found) if found.kind != "starting" or any(one.reason for one in earlier) else ""
    return Delay(f"{name} is not ready: {found.detail}{fix}", final)


def events_of(cluster: Cluster, pod: Json) -> list[Json]:
    """For `of_pod`. Those of a pod that has only just been created say nothing yet, and are not read."""
    new = not node_of(pod) or age(pod["metadata"].get("creationTimestamp")) < _NEW_SECONDS
    return [] if new else events_about(cluster, pod)


def events_about(cluster: Cluster, item: Json) -> list[Json]:
    fields = f"involvedObject.uid={item['metadata']['uid']}"
    return list(cluster.items(EVENT.path(item["metadata"]["namespace"]), fields=fields))


def of_job(job: Json, pods: Iterable[Json]) -> Delay | None:
    """None unless the Job or one of its `pods` has failed."""
    state = JobState.of(job)
    newest_first = sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)
    explained = (explain(PodState.of(pod), _subject(pod)) for pod in newest_first if node_of(pod))
    of_last = next((one for one in explained if one.kind != "starting"), None)
    if not (state.failure or of_last):
        return None
    found = explain_job(state, of_last)
    return Delay(found.detail + _fix(found), bool(state.failure))


def room_will_be_freed(pods: Iterable[Json], *, crashes_within: float | None = None) -> bool:
    """Whether one of a namespace's pods is stopping, or will be stopped once its replacement has started."""
    bound = [pod for pod in pods if node_of(pod) and not is_finished(pod)]
    # That time is the end of a pod's grace period. Long past it, the pod is on a dead node.
    if any(
        is_terminating(one) and age(one["metadata"]["deletionTimestamp"]) < GRACE_SECONDS for one in bound
    ):
        return True
    live = [pod for pod in bound if not is_terminating(pod)]
    starting = (
        pod for pod in live if not is_ready(pod) and not of_pod(pod, crashes_within=crashes_within).final
    )
    return any(_replaces(new, old) for new in starting for old in live)


def _replaces(new: Json, old: Json) -> bool:
    """Whether the two are of one Deployment, and the first is the later one and of another ReplicaSet."""
    return (
        workload_of(new) == workload_of(old)
        and controller_of(new) != controller_of(old)
        and new["metadata"]["creationTimestamp"] >= old["metadata"]["creationTimestamp"]
    )


def _keeps_failing(
    found: Explanation, pod: PodState, container: ContainerState, events: list[Event], within: float | None
) -> bool:
    def recent(moment: float) -> bool:
        return within is None or _since(moment) <= within

    # A container's turn comes when the init containers before it have finished, which can take an hour.
    turn = max([pod.started, *(one.exit.finished for one in pod.containers if one.init and one.exit)])
    match found.kind:
        case "crashed":
            finished = container.exit.finished if container.exit else 0
            return not container.running and container.restarts >= _TRIES and recent(finished)
        case "no-image" if pulls := failed_pulls(events, container.name):
            # The status goes on saying ImagePullBackOff while a later pull, which may work, is under way.
            pulling = any(one.reason == "Pulling" and one.last > pulls[-1].last for one in events)
            lasting = _since(min(one.first for one in pulls)) > GRACE_SECONDS
            return (
                sum(one.times for one in pulls) >= _TRIES
                and lasting
                and recent(pulls[-1].last)
                and not pulling
            )
        case "no-image":
            return bool(_REGISTRY_REFUSES.search(container.message)) and _since(turn) > GRACE_SECONDS
        case "cannot-start":
            errors = (
                one.first for one in events if one.reason == "Failed" and container.message in one.message
            )
            return _since(min(errors, default=turn)) > GRACE_SECONDS
    return found.kind == "bad-name"


def _keeps_being_rejected(pods: list[PodState]) -> bool:
    """Whether kubelets have been refusing one pod after another for some time, and still are."""
    ages = [_since(pod.created) for pod in pods if pod.phase == "Failed" and not pod.containers]
    lately = [one for one in ages if one < 5 * GRACE_SECONDS]
    return len(lately) > _TRIES and min(lately) < GRACE_SECONDS < max(lately)


def _since(moment: float) -> float:
    return datetime.now(UTC).timestamp() - moment if moment else 0


def _subject(pod: Json) -> Subject:
    return Subject.of(identify(pod), workload_of(pod)[0], labels_of(pod))


def _fix(found: Explanation) -> str:
    """To follow the detail. Whoever prints a Delay ends it with a full stop."""
    return f". Fix: {found.fix.removesuffix('.')}"
