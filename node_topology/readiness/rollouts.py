"""The two corrections without which a Deployment's rollout would never end. `up` makes them while it waits."""

from typing import Final

from ..kube.cluster import Cluster
from ..kube.kinds import DEPLOYMENT, REPLICA_SET
from ..kube.objects import annotations_of
from ..names import Json
from ..serving.model_pods import STOP_FIRST

DESIRED_REPLICAS: Final = "deployment.kubernetes.io/desired-replicas"


def stop_first(cluster: Cluster, deployment: Json) -> None:
    """KServe resets the strategy whenever it changes a Deployment, and otherwise leaves it."""
    if deployment["spec"]["strategy"] != STOP_FIRST:
        path = DEPLOYMENT.path(deployment["metadata"]["namespace"], deployment["metadata"]["name"])
        cluster.patch(path, {"spec": {"strategy": STOP_FIRST}})


def resume(cluster: Cluster, deployment: Json) -> None:
    """Restart a rollout that stopped because the Deployment was scaled in the middle of it.

    If the only ReplicaSet with pods happens to have the new size already, Kubernetes leaves the old size in its
    annotation, and so takes the scaling to be still under way. KServe's autoscaler scales at just such a time.
    """
    metadata, wanted = deployment["metadata"], deployment["spec"]["replicas"]
    if deployment["status"].get("updatedReplicas"):
        return
    active = [
        one
        for one in cluster.items(REPLICA_SET.path(metadata["namespace"]))
        if one["spec"]["replicas"]
        and any(owner["uid"] == metadata["uid"] for owner in one["metadata"].get("ownerReferences", ()))
    ]
    if [one["spec"]["replicas"] for one in active] != [wanted]:
        return
    if annotations_of(active[0]).get(DESIRED_REPLICAS, str(wanted)) != str(wanted):
        path = REPLICA_SET.path(metadata["namespace"], active[0]["metadata"]["name"])
        cluster.patch(path, {"metadata": {"annotations": {DESIRED_REPLICAS: str(wanted)}}})
