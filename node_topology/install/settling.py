"""Waits for pods to be replaced after a change.

An operator's resource stays Ready all the while, so Pulumi's own wait ends before the pods have moved. Its wait
for a StatefulSet can end early too.
"""

import time
from collections.abc import Callable, Iterable
from functools import partial

from ..kube.cluster import Cluster
from ..kube.objects import condition, is_finished
from ..names import KEYCLOAK_NAMESPACE, Json
from ..scheduler import scheduling
from ..serving.model_pods import REVISION_VARIABLE, Pods

_KEYCLOAK = f"/apis/apps/v1/namespaces/{KEYCLOAK_NAMESPACE}/statefulsets/keycloak"


class Settling:
    """Make it before anything changes."""

    def __init__(self, cluster: Cluster, expected: Iterable[Pods]) -> None:
        self._cluster, self._expected = cluster, expected
        self._generation = (cluster.find(_KEYCLOAK) or {}).get("metadata", {}).get("generation")

    def wait(self, seconds: float) -> list[str]:
        """The pods that are still the old ones, or not yet serving, when the time is up."""
        deadline = time.monotonic() + seconds
        checks: list[Callable[[], list[str]]] = [partial(self._unsettled, pods) for pods in self._expected]
        checks.append(self._keycloak)
        while True:
            late = {check: found for check in checks if (found := check())}
            if not late or time.monotonic() >= deadline:
                return [name for found in late.values() for name in found]
            checks = list(late)
            time.sleep(0.5)

    def starting(self) -> list[str]:
        """The models that have no ready pod of their new revision."""
        return sorted(
            {
                pods.workload.component
                for pods in self._expected
                if _revision(pods.spec) and not any(_serves(pod, pods.spec) for pod in self._live(pods))
            }
        )

    def _keycloak(self) -> list[str]:
        live = self._cluster.find(_KEYCLOAK)
        if not live or live["metadata"]["generation"] == self._generation:
            return []
        status = live["status"]
        rolled = status.get("updatedReplicas") == status.get("readyReplicas") == live["spec"]["replicas"]
        return (
            []
            if rolled and status.get("observedGeneration") == live["metadata"]["generation"]
            else ["keycloak"]
        )

    def _live(self, pods: Pods) -> list[Json]:
        selector = ",".join(f"{key}={value}" for key, value in pods.workload.labels.items())
        # Proxies run wherever their controller does, and their labels name their Gateway in full.
        anywhere = pods.workload.component.endswith("_proxy")
        path = "/api/v1/pods" if anywhere else f"/api/v1/namespaces/{pods.workload.namespace}/pods"
        return [pod for pod in self._cluster.items(path, labels=selector) if not is_finished(pod)]

    def _unsettled(self, pods: Pods) -> list[str]:
        live = self._live(pods)
        stale = [pod for pod in live if not (_placed_as(pod["spec"], pods.spec) and _serves(pod, pods.spec))]
        return [pod["metadata"]["name"] for pod in stale] if live else [f"a pod of {pods.workload.component}"]


def _serves(pod: Json, wanted: Json) -> bool:
    """Whether a model's pod runs what is wanted, and is ready. True of any other pod."""
    if not (revision := _revision(wanted)):
        return True
    ready = condition(pod, "Ready") or {}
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
