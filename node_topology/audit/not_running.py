"""The fault `not-running`, and notes on pods that run now but have failed lately. `readiness` has the words."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from ..drift.fault import Fault
from ..kube.pod_state import Event, PodState
from ..readiness import Explanation, Subject, explain, explain_job, explain_restarts, explain_stop
from ..scheduler.cache import SchedulerCache
from ..scheduler.pods import Pod
from ..scheduler.snapshot import Snapshot
from .layout import sentence

_MOST_NOTES = 5


def faults(cache: SchedulerCache) -> list[Fault]:
    stopped = [
        _fault(pod, *found)
        for pod in cache.snapshot.pods.values()
        if pod.identity and pod.node and (found := _on_a_dead_node(cache, pod) or _not_ready(cache, pod))
    ]
    every = [*stopped, *_never_replaced(cache.snapshot), *_failed_jobs(cache.snapshot)]
    return sorted(every, key=lambda fault: (fault.namespace, fault.name))


def notes(snapshot: Snapshot) -> Iterator[str]:
    yield from islice(_restarts(snapshot), _MOST_NOTES)
    yield from islice(_failed_stops(snapshot), _MOST_NOTES)


def _on_a_dead_node(cache: SchedulerCache, pod: Pod) -> tuple[str, str] | None:
    if not (cache.nodes.down and pod in cache.where and cache.nodes.down >> cache.where[pod] & 1):
        return None
    if not pod.terminating:
        return f"Its node, {pod.node}, is not ready.", f"Repair {pod.node}, or drain it."
    return (
        f"It is stuck terminating, because its node, {pod.node}, is not ready and cannot confirm that it "
        "has stopped. Until then it keeps its name and its volumes.",
        f"Repair {pod.node}. If you are sure that the machine is off, run `kubectl delete node {pod.node}`.",
    )


def _not_ready(cache: SchedulerCache, pod: Pod) -> tuple[str, str] | None:
    if not pod.trouble or pod.ready or pod.terminating:
        return None
    found = _explained(cache.snapshot, pod, pod.trouble)
    if found.kind == "starting" and pod.trouble.phase == "Running" and _subject(pod).of_job:
        return None  # it is finishing
    if found.kind == "starting" and pod.trouble.phase == "Pending" and (held := _held_elsewhere(cache, pod)):
        return (
            f"{sentence(found.detail)} Only one node can mount its claim {held[0]}, and a pod on {held[1]} uses it.",
            "Use a ReadWriteMany or ReadOnlyMany claim, or run one replica.",
        )
    return sentence(found.detail), found.fix


def _never_replaced(snapshot: Snapshot) -> Iterator[Fault]:
    """The last failed pod of each workload that has too few on nodes. A Job's are in `_failed_jobs`."""
    if not snapshot.failed_pods:
        return
    bound = Counter(pod.workload for pod in snapshot.pods.values() if pod.node and not pod.terminating)
    for workload in snapshot.failed_pods:
        if workload[0] not in ("Job", "Pod") and bound[workload] < snapshot.replicas.get(workload, 1):
            pod, found = _last_failed(snapshot, workload)
            yield _fault(pod, sentence(found.detail), found.fix)


def _failed_jobs(snapshot: Snapshot) -> Iterator[Fault]:
    trying = {pod.workload for pod in snapshot.pods.values()} if snapshot.jobs else ()
    for key, (identity, job) in snapshot.jobs.items():
        last = _last_failed(snapshot, key)[1] if key in snapshot.failed_pods else None
        if job.failure or (last and key not in trying):
            found = explain_job(job, last)
            yield Fault("not-running", *key, identity.component, sentence(found.detail), found.fix)


def _restarts(snapshot: Snapshot) -> Iterator[str]:
    for pod in snapshot.pods.values():
        ready = pod.trouble if pod.ready and not pod.terminating else None
        if ready and (found := explain_restarts(ready, _subject(pod), _events(snapshot, pod))):
            yield f"The pod {pod} is ready now, but {found.detail}. {found.fix}"


def _failed_stops(snapshot: Snapshot) -> Iterator[str]:
    """One for each workload. A pod that has gone is known only by its name, which starts with its workload's."""
    stops = [(key, found) for key, events in snapshot.events.items() if (found := explain_stop(events))]
    workloads = {pod.workload[1:] for pod in snapshot.pods.values() if pod.identity} if stops else set()
    for (_, namespace, name), found in sorted(stops):
        if of_it := {one for one in workloads if one[0] == namespace and name.startswith(f"{one[1]}-")}:
            workloads -= of_it
            yield f"When the pod {namespace}/{name} was deleted, {found.detail}. {found.fix}"


def _last_failed(snapshot: Snapshot, workload: tuple[str, str, str]) -> tuple[Pod, Explanation]:
    states = {pod: pod.trouble for pod in snapshot.failed_pods[workload].values() if pod.trouble}
    pod = max(states, key=lambda one: states[one].created)
    return pod, _explained(snapshot, pod, states[pod])


def _explained(snapshot: Snapshot, pod: Pod, state: PodState) -> Explanation:
    others = snapshot.failed_pods.get(pod.workload, {}).values()
    failed = [one.trouble for one in others if one.trouble and one is not pod and one.owner == pod.owner]
    return explain(state, _subject(pod), _events(snapshot, pod), failed)


def _subject(pod: Pod) -> Subject:
    return Subject.of(pod.identity, pod.workload[0], pod.labels)


def _events(snapshot: Snapshot, pod: Pod) -> list[Event]:
    return snapshot.events_of("Pod", pod.namespace, pod.name, pod.uid)


def _fault(pod: Pod, detail: str, fix: str) -> Fault:
    return Fault("not-running", "Pod", pod.namespace, pod.name, pod.component, detail, fix)


def _held_elsewhere(cache: SchedulerCache, pod: Pod) -> tuple[str, str] | None:
    """A claim of the pod that only one node can mount, and the other node that has it."""
    for name in pod.claims:
        claim = cache.snapshot.claims.get((pod.namespace, name))
        if claim and claim.modes and not claim.shareable:
            for user in cache.claim_users[pod.namespace, name]:
                if user.ready and user.node and user.node != pod.node:
                    return name, user.node
    return None
