"""Why a pod that has a node is not running. The scheduler's refusals are explained in `audit`."""

from collections.abc import Iterable, Sequence

from ..kube.pod_state import ContainerState, Event, PodState
from .exits import explain_exit, failed_hook, hook_fix
from .explanation import Explanation, Subject, quoted, said

_STARTING = ("", "ContainerCreating", "PodInitializing")
_BAD_NAME = ("InvalidImageName", "ErrImageNeverPull")
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")
_MANY_RESTARTS = 3
# Its preStop hook waits for the whole drain, and is then reported as failed if that took over ten seconds.
_PROXY = "envoy"


def explain(
    pod: PodState, subject: Subject, events: Iterable[Event] = (), failed: Sequence[PodState] = ()
) -> Explanation:
    """Of a pod that is not ready. `failed` are the other pods of its workload that have failed."""
    found = _own(pod, subject, sorted(events))
    if not (earlier := [one for one in failed if one.reason]):
        return found
    last = max(earlier, key=lambda one: one.created)
    count = sum(one.reason == last.reason for one in earlier)
    verb, fix = _ended_by_kubelet(last, subject)
    pods = "1 earlier pod of it was" if count == 1 else f"{count} earlier pods of it were"
    if pod.reason == last.reason:
        return found._replace(detail=f"{found.detail}. {pods} {verb.split()[0]} too")
    detail = f"{found.detail}. {pods} {verb} ({said(last.reason, last.message)})"
    return found._replace(detail=detail, fix=fix if found.kind == "starting" else found.fix)


def explain_restarts(pod: PodState, subject: Subject, events: Iterable[Event] = ()) -> Explanation | None:
    """Of a pod that is ready now, if it is likely to stop again."""
    for one in pod.containers:
        if one.exit and not one.init and (one.exit.reason == "OOMKilled" or one.restarts >= _MANY_RESTARTS):
            return explain_exit(pod, one, one.exit, subject, _about(one, sorted(events)))
    return None


def explain_stop(events: Iterable[Event]) -> Explanation | None:
    """Of a pod whose preStop hook has failed. The pod is usually gone by now, and only its events are left."""
    failed = (one for one in events if one.reason == "FailedPreStopHook" and one.container != _PROXY)
    if not (event := max(failed, default=None)):
        return None
    which = f"its container {event.container}" if event.container else "a container"
    detail = f"{which} was stopped at once, because {failed_hook('preStop', event.message)}"
    return Explanation("crashed", f"{detail}. Calls to it may have failed", hook_fix("preStop"))


def failed_pulls(events: Iterable[Event], container: str) -> list[Event]:
    return [
        event
        for event in events
        if event.message.startswith("Failed to pull image") and event.container in ("", container)
    ]


def _own(pod: PodState, subject: Subject, events: Sequence[Event]) -> Explanation:
    if pod.phase == "Failed" and pod.reason:
        verb, fix = _ended_by_kubelet(pod, subject)
        detail = f"it was {verb} ({said(pod.reason, pod.message)})"
        return Explanation("rejected" if verb.startswith("rejected") else "evicted", detail, fix)
    unready = [one for one in pod.containers if not one.ready]
    for container in unready:
        if found := _of_container(pod, container, subject, _about(container, events)):
            return found
    which = f"-n {pod.namespace} {pod.name}"
    if running := next((one for one in unready if one.running), None):
        state = "has not finished" if running.init or subject.of_job else "is not ready yet"
        detail = f"its container {running.name} is running, and {state}"
        fix = f"If it has just started, wait. Otherwise read `kubectl logs {which} -c {running.name}`."
    else:
        detail = {"Running": "it is not ready", "Failed": "it has failed"}.get(
            pod.phase, "it is pulling images or mounting volumes"
        )
        detail += f" on {pod.node}"
        fix = f"If it is new, wait. Otherwise read its events with `kubectl describe pod {which}`."
    if warnings := [one for one in events if one.warning and one.reason != "FailedScheduling"]:
        detail += f". Its last warning was {said(warnings[-1].reason, warnings[-1].message)}"
    return Explanation("starting", detail, fix)


def _of_container(
    pod: PodState, container: ContainerState, subject: Subject, events: Sequence[Event]
) -> Explanation | None:
    """None for one that is only starting."""
    name, reason, ended = container.name, container.waiting, container.exit
    if reason in (*_BAD_NAME, *_NO_IMAGE):
        return _no_image(pod, container, subject, events)
    if reason == "PostStartHookError":
        detail = f"its container {name} was killed because {failed_hook('postStart', container.message)}"
        return Explanation("crashed", detail, hook_fix("postStart"), name)
    if reason not in (*_STARTING, "CrashLoopBackOff") and not (ended and reason == "RunContainerError"):
        return Explanation(
            "cannot-start",
            f"its container {name} cannot be started ({said(reason, container.message)})",
            f"Supply what it lacks. `kubectl describe pod -n {pod.namespace} {pod.name}` has the details.",
            name,
        )
    done = ended and not ended.code and container.stopped and (container.init or subject.of_job)
    if ended and not done:
        return explain_exit(pod, container, ended, subject, events)
    if reason == "CrashLoopBackOff":
        fix = f"Read why with `kubectl logs --previous -n {pod.namespace} {pod.name} -c {name}`."
        return Explanation("crashed", f"its container {name} keeps crashing ({reason})", fix, name)
    return None


def _no_image(
    pod: PodState, container: ContainerState, subject: Subject, events: Sequence[Event]
) -> Explanation:
    """While the kubelet backs off, only its event has the registry's answer."""
    pulls = failed_pulls(events, container.name)
    answer = said(container.waiting, pulls[-1].message if pulls else container.message)
    detail = f"the image of its container {container.name} cannot be pulled ({answer})"
    image = subject.key("image") if subject.serves and not container.init else "the image's name"
    if container.waiting in _BAD_NAME:
        return Explanation("bad-name", detail, f"Correct {image}.", container.name)
    if tries := sum(event.times for event in pulls):
        detail += f". The kubelet has tried {'once' if tries == 1 else f'{tries} times'}, and will try again"
    fix = f"If that lasts, check {image}, the pull secret, and that {pod.node} can reach the registry."
    return Explanation("no-image", detail, fix, container.name)


def _ended_by_kubelet(pod: PodState, subject: Subject) -> tuple[str, str]:
    """What the kubelet did to a failed pod, and the fix."""
    node, message = pod.node, quoted(pod.message).lower()
    if pod.reason in ("Terminated", "Shutdown", "NodeShutdown", "NodeLost", "Preempting", "DeadlineExceeded"):
        return f"stopped on {node}", f"Read why with `kubectl describe pod -n {pod.namespace} {pod.name}`."
    if pod.reason != "Evicted" or "node had condition" in message:
        fix = f"Read the conditions and events of `kubectl describe node {node}`."
        if pod.reason == "UnexpectedAdmissionError":
            fix = f"Check that the device plugin on {node} runs, and that its devices are healthy."
        elif pod.reason == "TopologyAffinityError":
            less = f"{subject.key('cpu')} or its `gpus`" if subject.serves else "the pod's CPUs or devices"
            fix = (
                f"The kubelet of {node} wants a pod's exclusive CPUs and its devices on the same NUMA node, "
                "which is usually one socket. The scheduler does not know that, so each new pod can be "
                f"rejected again. Lower {less} to what one NUMA node has free, or set "
                "`topologyManagerPolicy: best-effort` in that kubelet's config."
            )
        elif pod.reason == "SMTAlignmentError":
            cpus = subject.key("cpu") if subject.serves else "the pod's CPU request"
            fix = (
                f"The kubelet of {node} gives out only whole cores (`full-pcpus-only`). Set {cpus} to a "
                "multiple of the threads of one core, which is usually 2, or free whole cores there."
            )
        return f"rejected by the kubelet of {node}", fix
    if any(word in message for word in ("ephemeral", "emptydir", "disk", "inodes")):
        own = f"Set {subject.key('disk')} to what its files need, or give it a `cache`, which is a volume."
        fix = f"{own} Or free disk space on {node}." if subject.serves else f"Free disk space on {node}."
    elif "memory" in message:
        fix = f"Raise {subject.key('memory') if subject.serves else 'its memory request'}, or free memory on {node}."
    else:
        fix = f"Read what {node} is short of with `kubectl describe node {node}`."
    return f"evicted from {node}", fix


def _about(container: ContainerState, events: Sequence[Event]) -> list[Event]:
    return [event for event in events if event.container in ("", container.name)]
