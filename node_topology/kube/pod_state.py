"""What the kubelet has said of a pod, in its status and its events. Times are seconds since 1970, or 0 if unknown."""

from datetime import datetime
from typing import NamedTuple, Self

from ..names import Json
from .objects import annotations_of, condition, holds, is_ready
from .text import text


class Event(NamedTuple):
    """`uid` is that of the object that it is about, and `container` the part of that object, if any."""

    last: float
    first: float
    times: int
    warning: bool
    reason: str
    message: str
    uid: str
    container: str

    @classmethod
    def of(cls, event: Json) -> Self:
        series, about = event.get("series") or {}, event.get("involvedObject") or {}
        first = _time(event.get("firstTimestamp") or event.get("eventTime"))
        last = _time(series.get("lastObservedTime") or event.get("lastTimestamp")) or first
        return cls(
            last=last,
            first=first or last,
            times=int(series.get("count") or event.get("count") or 1),
            warning=event.get("type") == "Warning",
            reason=text(event.get("reason")),
            message=text(event.get("message")),
            uid=text(about.get("uid")),
            container=text(about.get("fieldPath")).partition("{")[2].rstrip("}"),
        )


class Exit(NamedTuple):
    """How one run of a container ended. `message` can be the end of its log."""

    code: int
    reason: str
    message: str
    started: float
    finished: float

    @classmethod
    def of(cls, ended: Json) -> Self:
        words = text(ended.get("reason")), text(ended.get("message"))
        times = _time(ended.get("startedAt")), _time(ended.get("finishedAt"))
        return cls(int(ended.get("exitCode") or 0), *words, *times)


class ContainerState(NamedTuple):
    name: str
    init: bool
    ready: bool
    running: bool
    stopped: bool
    """Its latest run has ended, and the kubelet has not yet begun to wait for the next."""
    waiting: str
    """The kubelet's reason, such as ImagePullBackOff."""
    message: str
    restarts: int
    exit: Exit | None
    memory_limit: str
    startup_seconds: int
    """How long its startup probe lets it take, or 0 if it has none."""

    @classmethod
    def of(cls, status: Json, spec: Json, *, init: bool) -> Self:
        state, probe = status.get("state") or {}, spec.get("startupProbe")
        waiting = state.get("waiting") or {}
        ended = state.get("terminated") or (status.get("lastState") or {}).get("terminated")
        return cls(
            name=text(status.get("name")),
            init=init,
            ready=bool(status.get("ready")),
            running="running" in state,
            stopped=bool(state.get("terminated")),
            waiting=text(waiting.get("reason")),
            message=text(waiting.get("message")),
            restarts=int(status.get("restartCount") or 0),
            exit=Exit.of(ended) if ended else None,
            memory_limit=text(((spec.get("resources") or {}).get("limits") or {}).get("memory")),
            startup_seconds=_probe_seconds(probe) if probe else 0,
        )


class PodState(NamedTuple):
    """`reason` and `message` are those of a pod that the kubelet has ended or rejected, such as Evicted."""

    namespace: str
    name: str
    uid: str
    node: str
    phase: str
    ready: bool
    reason: str
    message: str
    created: float
    started: float
    grace_seconds: int
    containers: tuple[ContainerState, ...]

    @classmethod
    def of(cls, pod: Json) -> Self:
        metadata, spec, status = pod["metadata"], pod.get("spec") or {}, pod.get("status") or {}
        specs = {
            one.get("name"): one for key in ("initContainers", "containers") for one in spec.get(key) or ()
        }
        return cls(
            namespace=metadata.get("namespace") or "default",
            name=metadata["name"],
            uid=text(metadata.get("uid")),
            node=text(spec.get("nodeName")),
            phase=text(status.get("phase")),
            ready=is_ready(pod),
            reason=text(status.get("reason")),
            message=text(status.get("message")),
            created=_time(metadata.get("creationTimestamp")),
            started=_time(status.get("startTime")),
            grace_seconds=int(spec.get("terminationGracePeriodSeconds") or 30),
            containers=tuple(
                ContainerState.of(one, specs.get(one.get("name"), {}), init=key == "initContainerStatuses")
                for key in ("initContainerStatuses", "containerStatuses")
                for one in status.get(key) or ()
            ),
        )


class JobState(NamedTuple):
    """`hook` is when Helm runs it, such as pre-install. `failure` is empty unless it has stopped trying."""

    namespace: str
    name: str
    hook: str
    failure: str

    @classmethod
    def of(cls, job: Json) -> Self:
        failed = condition(job, "Failed") or {}
        failure = text(failed.get("reason") or "Failed") if holds(job, "Failed") else ""
        hook = text(annotations_of(job).get("helm.sh/hook"))
        return cls(
            job["metadata"].get("namespace") or "default", job["metadata"].get("name", ""), hook, failure
        )


def has_trouble(pod: Json) -> bool:
    """Whether a bound pod is not ready or has restarted. One that was saved without its status has none."""
    status = pod.get("status") or {}
    containers = status.get("containerStatuses") or ()
    if is_ready(pod):
        return any(one.get("restartCount") for one in containers)
    return bool(containers or status.get("phase") in ("Pending", "Failed") or condition(pod, "Ready"))


def _probe_seconds(probe: Json) -> int:
    tries = int(probe.get("failureThreshold") or 3) * int(probe.get("periodSeconds") or 10)
    return int(probe.get("initialDelaySeconds") or 0) + tries


def _time(stamp: object) -> float:
    return datetime.fromisoformat(str(stamp)).timestamp() if stamp else 0
