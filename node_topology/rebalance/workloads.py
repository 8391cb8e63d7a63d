"""What would make a pod again, and that controller's other pods, read fresh from the cluster."""

from dataclasses import dataclass
from typing import Self

from ..kube.cluster import Cluster
from ..kube.kinds import (
    DATABASE,
    DEPLOYMENT,
    LLM_SERVICE,
    POD,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    STATEFUL_SET,
)
from ..kube.objects import is_finished, is_ready, is_terminating, labels_of, replicas_of, workload_of
from ..names import Json
from ..scheduler.pods import Owner

TEMPLATE_HASH = "pod-template-hash"

_KINDS = {
    (kind.group, kind.name): kind
    for kind in (DEPLOYMENT, REPLICA_SET, STATEFUL_SET, REPLICATION_CONTROLLER, DATABASE)
}


def path_of(owner: Owner, namespace: str) -> str | None:
    """None for a controller that is not known to replace an evicted pod."""
    kind = _KINDS.get((owner.api_version.rpartition("/")[0], owner.kind))
    return kind.path(namespace, owner.name) if kind else None


@dataclass(frozen=True)
class Controller:
    """A Deployment stands for its ReplicaSets. `pods` leaves out the finished ones."""

    path: str
    item: Json
    pods: list[Json]

    @classmethod
    def read(cls, cluster: Cluster, path: str) -> Self | None:
        """None if it is gone, or going."""
        item = cluster.find(path)
        if not item or is_terminating(item):
            return None
        namespace, above = item["metadata"]["namespace"], Owner.of(item)
        if item["kind"] == "ReplicaSet" and above and (deployment := path_of(above, namespace)):
            return cls.read(cluster, deployment)
        pods = cluster.items(POD.path(namespace), labels=_labels_of_its_pods(item))
        return cls(path, item, [pod for pod in pods if _owns(item, pod) and not is_finished(pod)])

    def __str__(self) -> str:
        return f"{self.item['kind']} {self.item['metadata']['name']}"

    @property
    def spec(self) -> Json:
        spec: Json = self.item["spec"]
        return spec

    @property
    def replicas(self) -> int:
        return replicas_of(self.item)

    @property
    def llm_service(self) -> str | None:
        """The path of the LLMInferenceService that it is part of."""
        above = Owner.of(self.item)
        if not above or above.kind != LLM_SERVICE.name:
            return None
        return LLM_SERVICE.path(self.item["metadata"]["namespace"], above.name)

    @property
    def is_healthy(self) -> bool:
        """Every replica is there and ready, and none is on its way out."""
        return len(self.pods) == self.replicas and all(
            is_ready(pod) and not is_terminating(pod) for pod in self.pods
        )

    @property
    def is_updating(self) -> bool:
        """Whether a pod that was made now could differ from those that run."""
        status, generation = self.item.get("status") or {}, self.item["metadata"].get("generation")
        labels = list(map(labels_of, self.pods))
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
        longest = 252 - len(labels_of(pod).get(TEMPLATE_HASH, ""))  # a name is cut before the hash is added
        return workload_of(pod) == ("Deployment", item["metadata"]["name"][:longest])
    return bool(owner and owner.uid == item["metadata"]["uid"])
