"""The work of a model's `Rollout` resource: the two patches without which a rollout with no spare room never ends."""

import time
from typing import Final

from ..kube.cluster import Cluster
from ..kube.kinds import DEPLOYMENT, REPLICA_SET
from ..kube.objects import is_finished, is_terminating
from ..serving.model_pods import STOP_FIRST
from .waiting import DESIRED_REPLICAS, Awaited, Waiter, stalled

_HOPELESS_SECONDS: Final = 5


def stop_first(cluster: Cluster, model: Awaited) -> None:
    """Ends when no old pod is left, or none will be replaced. Whether the new ones start is for the waiter to say.

    An LLMInferenceService has no field for the strategy, and KServe resets it whenever it changes a Deployment.
    """
    waiter = Waiter(cluster)
    began = hopeful = time.monotonic()
    while _has_old_pods(cluster, model) and time.monotonic() - began < model.seconds:
        for deployment in (one for group in model.groups for one in waiter.deployments(group)):
            namespace, name = (deployment["metadata"][key] for key in ("namespace", "name"))
            if deployment["spec"]["strategy"] != STOP_FIRST:
                cluster.patch(DEPLOYMENT.path(namespace, name), {"spec": {"strategy": STOP_FIRST}})
            if replica_set := stalled(cluster, deployment):
                size = {DESIRED_REPLICAS: str(deployment["spec"]["replicas"])}
                cluster.patch(REPLICA_SET.path(namespace, replica_set), {"metadata": {"annotations": size}})
        if not ((delay := waiter.delay(model)) and delay.final):
            hopeful = time.monotonic()
        elif time.monotonic() - hopeful > _HOPELESS_SECONDS:
            return
        time.sleep(min(0.25 + (time.monotonic() - began) / 20, 2))


def _has_old_pods(cluster: Cluster, model: Awaited) -> bool:
    return any(
        not (group.is_current(pod["spec"]) or is_finished(pod) or is_terminating(pod))
        for group in model.groups
        for pod in group.pods(cluster)
    )
