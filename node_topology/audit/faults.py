"""The faults that pods and their controllers show by themselves: `not-created` and `not-running`."""

from collections.abc import Iterator

from ..drift.fault import Fault
from ..kube.cluster import Cluster
from ..scheduler.cache import SchedulerCache
from ..scheduler.snapshot import Snapshot
from . import not_running


def pod_faults(cluster: Cluster) -> list[Fault]:
    """The platform's and the models' pods that cannot be created, or have a node and are not running."""
    return faults_in(SchedulerCache(Snapshot.from_cluster(cluster)))


def faults_in(cache: SchedulerCache) -> list[Fault]:
    return [*_not_created(cache.snapshot), *not_running.faults(cache)]


def _not_created(snapshot: Snapshot) -> Iterator[Fault]:
    for (kind, namespace, name), missing in sorted(snapshot.missing_pods.items()):
        event = max(snapshot.events_of(kind, namespace, name, missing.uid), default=None)
        if reason := missing.reason or (event and event.reason == "FailedCreate" and event.message):
            detail = f"The API server refuses its pod: {reason.rstrip('.')}."
            fix = (
                f"Change the pod, or the quota, LimitRange, Pod Security level or webhook that refuses it in "
                f"the namespace {namespace}. The {kind} then tries again by itself."
            )
        elif kind == "Job":  # it may be between two tries
            continue
        else:
            detail = "It has fewer pods than replicas, and no event was found that says why."
            fix = f"Read its events with `kubectl describe {kind.lower()} -n {namespace} {name}`."
        yield Fault("not-created", kind, namespace, name, missing.component, detail, fix)
