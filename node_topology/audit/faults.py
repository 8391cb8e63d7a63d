"""The faults that pods and their controllers show by themselves: `not-created` and `not-running`."""

from collections.abc import Iterator

from ..install.faults import Fault
from ..kube.cluster import Cluster
from ..kube.health import PodProblem
from ..scheduler.cache import SchedulerCache
from ..scheduler.pods import Pod
from ..scheduler.snapshot import Snapshot

_NO_IMAGE = (
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "RegistryUnavailable",
)


def pod_faults(cluster: Cluster) -> list[Fault]:
    """The platform's and the models' pods that cannot be created, or have a node and are not running."""
    return faults_in(SchedulerCache(Snapshot.from_cluster(cluster)))


def faults_in(cache: SchedulerCache) -> list[Fault]:
    stopped = []
    for pod in cache.snapshot.pods.values():
        if pod.identity and pod.node and (found := _not_running(cache, pod)):
            stopped.append(
                Fault("not-running", "Pod", pod.namespace, pod.name, pod.identity.component, *found)
            )
    return [*_not_created(cache.snapshot), *sorted(stopped, key=lambda fault: (fault.namespace, fault.name))]


def _not_created(snapshot: Snapshot) -> Iterator[Fault]:
    for (kind, namespace, name), missing in sorted(snapshot.missing_pods.items()):
        event = snapshot.warning(kind, namespace, name, missing.uid)
        if reason := missing.reason or (event and event.reason == "FailedCreate" and event.message):
            detail = f"The API server refuses its pod: {reason.rstrip('.')}."
            fix = (
                f"Change the pod, or the quota, LimitRange, Pod Security level or webhook that refuses it in "
                f"the namespace {namespace}. The {kind} then tries again by itself."
            )
        elif kind == "Job":  # it may be between two tries
            continue
        else:
            detail = "It has fewer pods than replicas, and no event that says why was read."
            fix = f"Read its events with `kubectl describe {kind.lower()} -n {namespace} {name}`."
        yield Fault("not-created", kind, namespace, name, missing.component, detail, fix)


def _not_running(cache: SchedulerCache, pod: Pod) -> tuple[str, str] | None:
    """The detail and the fix."""
    if cache.nodes.down and pod in cache.where and cache.nodes.down >> cache.where[pod] & 1:
        if not pod.terminating:
            return f"Its node, {pod.node}, is not ready.", f"Repair {pod.node}, or drain it."
        return (
            f"It is stuck terminating, because its node, {pod.node}, is not ready and cannot confirm that it "
            "has stopped. Until then it keeps its name and its volumes.",
            f"Repair {pod.node}. If you are sure that the machine is off, run `kubectl delete node {pod.node}`.",
        )
    if not pod.problem or pod.terminating:
        return None
    if pod.problem.reason == "NotReady" and pod.owner and pod.owner.kind == "Job":
        return None  # it is finishing
    detail, fix = _explained(cache, pod, pod.problem)
    event = cache.snapshot.warning("Pod", pod.namespace, pod.name, pod.uid)
    if event and pod.problem.reason in ("Pending", "NotReady"):
        detail += f" Its last warning was {event.reason}: {event.message.strip().rstrip('.')}."
    return detail, fix


def _explained(cache: SchedulerCache, pod: Pod, problem: PodProblem) -> tuple[str, str]:
    reason, container, message = problem
    which = f"-n {pod.namespace} {pod.name}"
    if reason == "NotReady":
        return (
            f"It is running on {pod.node}, but is not ready{f': {message}' * bool(message)}.",
            f"If it has just started, wait. Otherwise read `kubectl logs --all-containers {which}`.",
        )
    if reason == "Pending":
        detail = f"It has not started on {pod.node}{f' ({container}: {message})' * bool(message)}."
        if shared := _claim_held_elsewhere(cache, pod):
            return (
                f"{detail} Only one node can mount its claim {shared[0]}, and a pod on {shared[1]} uses it.",
                "Use a ReadWriteMany or ReadOnlyMany claim, or run one replica.",
            )
        return detail, f"If it is new, wait. Otherwise read its events with `kubectl describe pod {which}`."
    state = f"{reason}{f': {message}' * bool(message)}"
    if reason in _NO_IMAGE:
        return (
            f"The image of its container {container} cannot be pulled ({state}).",
            f"Check the image's name, its pull secret, and that {pod.node} can reach the registry.",
        )
    if reason.startswith(("Create", "Run")):
        return (
            f"Its container {container} cannot be started ({state}).",
            f"Supply what it lacks. `kubectl describe pod {which}` has the details.",
        )
    return (
        f"Its container {container} has crashed ({state}).",
        f"Read why with `kubectl logs --previous {which} -c {container}`.",
    )


def _claim_held_elsewhere(cache: SchedulerCache, pod: Pod) -> tuple[str, str] | None:
    for name in pod.claims:
        claim = cache.snapshot.claims.get((pod.namespace, name))
        for user in (
            cache.claim_users[pod.namespace, name] if claim and claim.modes and not claim.shareable else ()
        ):
            if user.ready and user.node and user.node != pod.node:
                return name, user.node
    return None
