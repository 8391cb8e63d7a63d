"""What the status of a pod or a controller says has gone wrong."""

from ..names import Json
from .objects import condition, holds, replicas_of
from .text import text


def scheduler_verdict(pod: Json) -> str | None:
    """The scheduler's own words, if it has tried the pod and found it no node."""
    found = condition(pod, "PodScheduled") or {}
    if found.get("status") != "False" or found.get("reason") == "SchedulingGated":
        return None
    return text(found.get("message") or found.get("reason") or "Unschedulable")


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
