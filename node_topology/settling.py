"""Waits for operators to replace their pods after a change.

Their resources stay Ready all the while, so Pulumi's own waits end before the pods have moved.
"""

import time
from collections.abc import Iterable

from . import scheduling
from .cluster import Cluster
from .model_pods import REVISION_VARIABLE, Pods
from .names import Json


def wait(cluster: Cluster, expected: Iterable[Pods], seconds: float) -> list[str]:
    """The pods that are still the old ones, or not yet serving, when the time is up."""
    deadline, waiting = time.monotonic() + seconds, list(expected)
    while True:
        stale = [(pods, found) for pods in waiting if (found := _unsettled(cluster, pods))]
        if not stale or time.monotonic() > deadline:
            return [name for _, found in stale for name in found]
        waiting = [pods for pods, _ in stale]
        time.sleep(0.5)


def _unsettled(cluster: Cluster, pods: Pods) -> list[str]:
    selector = ",".join(f"{key}={value}" for key, value in pods.workload.labels.items())
    # Proxies run wherever their controller does, and their labels name their Gateway in full.
    anywhere = pods.workload.component.endswith("_proxy")
    path = "/api/v1/pods" if anywhere else f"/api/v1/namespaces/{pods.workload.namespace}/pods"
    live = [pod for pod in cluster.items(path, labels=selector) if not scheduling.is_finished(pod)]
    stale = [
        pod["metadata"]["name"]
        for pod in live
        if not (_placed_as(pod["spec"], pods.spec) and _serves(pod, pods.spec))
    ]
    return stale or ([] if live else [f"a pod of {pods.workload.component}"])


def _serves(pod: Json, wanted: Json) -> bool:
    """Whether a model's pod runs what is wanted, and is ready. True of any other pod."""
    if not (revision := _revision(wanted)):
        return True
    ready = scheduling.condition(pod, "Ready") or {}
    return _revision(pod["spec"]) == revision and ready.get("status") == "True"


def _revision(spec: Json) -> str | None:
    variables = (one for container in spec["containers"] for one in container.get("env", ()))
    return next((one["value"] for one in variables if one["name"] == REVISION_VARIABLE), None)


def _placed_as(spec: Json, wanted: Json) -> bool:
    return (
        scheduling.node_affinity(spec) == scheduling.node_affinity(wanted)
        and wanted["nodeSelector"].items() <= spec.get("nodeSelector", {}).items()
        and all(entry in spec.get("tolerations", ()) for entry in wanted.get("tolerations", ()))
    )
