"""What would make a pod again, and that controller's other pods, read fresh from the cluster."""

from dataclasses import dataclass
from typing import Self

from ..audit.pods import Owner
from ..kube.cluster import Cluster
from ..kube.objects import condition, is_finished
from ..names import Json

TEMPLATE_HASH = "pod-template-hash"

_COLLECTIONS = {
    ("apps", "Deployment"): "/apis/apps/v1/namespaces/{}/deployments",
    ("apps", "ReplicaSet"): "/apis/apps/v1/namespaces/{}/replicasets",
    ("apps", "StatefulSet"): "/apis/apps/v1/namespaces/{}/statefulsets",
    ("", "ReplicationController"): "/api/v1/namespaces/{}/replicationcontrollers",
    ("postgresql.cnpg.io", "Cluster"): "/apis/postgresql.cnpg.io/v1/namespaces/{}/clusters",
}


def path_of(owner: Owner, namespace: str) -> str | None:
    """None for a controller that is not known to replace an evicted pod."""
    collection = _COLLECTIONS.get((owner.api_version.rpartition("/")[0], owner.kind))
    return f"{collection.format(namespace)}/{owner.name}" if collection else None


def is_ready(pod: Json) -> bool:
    ready = condition(pod, "Ready")
    return bool(ready and ready["status"] == "True" and not pod["metadata"].get("deletionTimestamp"))


@dataclass(frozen=True)
class Workload:
    """A Deployment stands for its ReplicaSets. `pods` leaves out the finished ones."""

    path: str
    item: Json
    pods: list[Json]

    @classmethod
    def read(cls, cluster: Cluster, path: str) -> Self | None:
        """None if it is gone, or going."""
        item = cluster.find(path)
        if not item or item["metadata"].get("deletionTimestamp"):
            return None
        namespace, above = item["metadata"]["namespace"], Owner.of(item)
        if item["kind"] == "ReplicaSet" and above and (deployment := path_of(above, namespace)):
            return cls.read(cluster, deployment)
        labels = ",".join(f"{key}={value}" for key, value in _labels_of_its_pods(item).items())
        pods = cluster.items(f"/api/v1/namespaces/{namespace}/pods", labels=labels)
        return cls(path, item, [pod for pod in pods if _owns(item, pod) and not is_finished(pod)])

    def __str__(self) -> str:
        return f"{self.item['kind']} {self.item['metadata']['name']}"

    @property
    def spec(self) -> Json:
        spec: Json = self.item["spec"]
        return spec

    @property
    def replicas(self) -> int:
        return int(self.spec["instances" if self.item["kind"] == "Cluster" else "replicas"])

    @property
    def is_healthy(self) -> bool:
        """Every replica is there and ready, and none is on its way out."""
        return len(self.pods) == self.replicas and all(map(is_ready, self.pods))

    @property
    def is_updating(self) -> bool:
        """Whether a pod that was made now could differ from those that run."""
        status, generation = self.item.get("status") or {}, self.item["metadata"].get("generation")
        labels = [pod["metadata"].get("labels") or {} for pod in self.pods]
        if self.item["kind"] != "Cluster" and status.get("observedGeneration") != generation:
            return True
        if self.item["kind"] == "StatefulSet":
            return any(
                each.get("controller-revision-hash") != status.get("updateRevision") for each in labels
            )
        if self.item["kind"] == "Deployment":
            return len({each.get(TEMPLATE_HASH) for each in labels}) > 1 or not status.get("updatedReplicas")
        return False

    @property
    def surges(self) -> bool:
        """Whether a rollout of its one replica keeps the old pod until the new one is ready."""
        strategy = self.spec.get("strategy") or {}
        if self.item["kind"] != "Deployment" or strategy.get("type") == "Recreate" or self.spec.get("paused"):
            return False
        limits = strategy.get("rollingUpdate") or {}
        surge, unavailable = (str(limits.get(key, "25%")) for key in ("maxSurge", "maxUnavailable"))
        none_down = unavailable == "0" or (unavailable.endswith("%") and int(unavailable[:-1]) < 100)
        return none_down and surge not in ("0", "0%")

    def pod(self, uid: str) -> Json | None:
        return next((pod for pod in self.pods if pod["metadata"]["uid"] == uid), None)


def _labels_of_its_pods(item: Json) -> Json:
    if item["kind"] == "Cluster":
        return {"cnpg.io/cluster": item["metadata"]["name"]}
    selector: Json = item["spec"].get("selector") or {}
    return selector if item["kind"] == "ReplicationController" else selector.get("matchLabels") or {}


def _owns(item: Json, pod: Json) -> bool:
    owner = Owner.of(pod)
    if owner and item["kind"] == "Deployment":
        template = (pod["metadata"].get("labels") or {}).get(TEMPLATE_HASH)
        name = owner.name.removesuffix(f"-{template}")  # a long name is cut before the hash is added
        return owner.kind == "ReplicaSet" and name == item["metadata"]["name"][: 252 - len(template or "")]
    return bool(owner and owner.uid == item["metadata"]["uid"])
