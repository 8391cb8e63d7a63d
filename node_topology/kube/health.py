"""What the status of a pod, a controller or an event says has gone wrong."""

from typing import NamedTuple, Self

from ..names import Json
from .objects import condition, holds, is_ready, replicas_of
from .text import text

_STARTING = ("ContainerCreating", "PodInitializing")


class PodProblem(NamedTuple):
    """`reason` is the kubelet's, such as CrashLoopBackOff, or else `Pending` or `NotReady`."""

    reason: str
    container: str = ""
    message: str = ""


class WarningEvent(NamedTuple):
    """`uid` is that of the object that it is about."""

    time: str
    reason: str
    message: str
    uid: str

    @classmethod
    def of(cls, event: Json) -> Self:
        seen = (event.get("series") or {}).get("lastObservedTime") or event.get("lastTimestamp")
        fields = (seen or event.get("eventTime"), event.get("reason"), event.get("message"))
        return cls(*map(text, (*fields, event["involvedObject"].get("uid"))))


def scheduler_verdict(pod: Json) -> str | None:
    """The scheduler's own words, if it has tried the pod and found it no node."""
    found = condition(pod, "PodScheduled") or {}
    if found.get("status") != "False" or found.get("reason") == "SchedulingGated":
        return None
    return text(found.get("message") or found.get("reason") or "Unschedulable")


def pod_problem(pod: Json) -> PodProblem | None:
    """Why a bound pod is not running and ready. None if it is, or was saved without its status."""
    if is_ready(pod):
        return None
    status, starting = pod.get("status") or {}, PodProblem("Pending")
    for each in (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())):
        name, state = text(each.get("name")), each.get("state") or {}
        waiting, ended = state.get("waiting") or {}, state.get("terminated") or {}
        if ended.get("exitCode"):
            return PodProblem(text(ended.get("reason") or "Error"), name, f"exit code {ended['exitCode']}")
        if (reason := waiting.get("reason")) and reason not in _STARTING:
            last = (each.get("lastState") or {}).get("terminated") or {}
            how = f"it last ended with {last.get('reason') or 'Error'}, exit code {last.get('exitCode')}"
            return PodProblem(text(reason), name, how if last else text(waiting.get("message")))
        if not starting.message and (reason or "running" in state):
            starting = PodProblem("Pending", name, text(reason or "still running"))
    if status.get("phase") == "Pending":
        return starting
    ready = condition(pod, "Ready")
    return PodProblem("NotReady", message=text(ready.get("message"))) if ready else None


def creation_failure(controller: Json) -> str | None:
    """The API server's reason for refusing a Deployment's or a ReplicaSet's pod."""
    found = condition(controller, "ReplicaFailure") or {}
    if found.get("status") != "True" or found.get("reason") == "FailedDelete":
        return None
    return text(found.get("message") or found.get("reason"))


def lacks_a_pod(kind: str, controller: Json) -> bool:
    """Whether a StatefulSet or a Job should have made a pod by now. Theirs fail with only an event."""
    status = controller.get("status") or {}
    if kind == "StatefulSet" and "replicas" in status:
        waits_in_order = controller["spec"].get("podManagementPolicy") != "Parallel"
        if waits_in_order and (status.get("readyReplicas") or 0) < status["replicas"]:
            return False
        return bool(status["replicas"] < replicas_of(controller))
    ended = any(holds(controller, end) for end in ("Complete", "Failed"))
    return kind == "Job" and not (ended or status.get("active") or controller["spec"].get("suspend"))
