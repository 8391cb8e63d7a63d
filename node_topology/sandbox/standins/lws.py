"""LeaderWorkerSet: one StatefulSet of leaders, and one of workers for each leader."""

from ...kube.kinds import LEADER_WORKER_SET, POD, STATEFUL_SET
from ...kube.store import key_of
from ...names import Json
from .objects import condition, labelled, rolled_out
from .operator import Operator

CONTROLLER = {"app.kubernetes.io/name": "lws"}
_PREFIX = "leaderworkerset.sigs.k8s.io/"


class LeaderWorkerSets(Operator):
    kind = LEADER_WORKER_SET
    owns = (STATEFUL_SET,)
    reads = (POD,)
    controller = CONTROLLER

    def reconcile(self, item: Json) -> None:
        name, groups = item["metadata"]["name"], item["spec"].get("replicas", 1)
        group = item["spec"]["leaderWorkerTemplate"]
        workers, leader = group.get("size", 1) - 1, group.get("leaderTemplate") or group["workerTemplate"]
        own = {f"{_PREFIX}name": name}
        wanted = [_set(name, name, leader, {**own, f"{_PREFIX}worker-index": "0"}, groups, 0)]
        for index in range(groups if workers else 0):
            labels = {**own, f"{_PREFIX}group-index": str(index)}
            wanted.append(_set(f"{name}-{index}", name, group["workerTemplate"], labels, workers, 1))
        self.prune(item, STATEFUL_SET, [each["metadata"]["name"] for each in wanted])
        live = [self.ensure(STATEFUL_SET, each, item) for each in wanted]
        self._number_pods(item)
        ready = all(map(rolled_out, live))
        status = {
            "replicas": groups,
            "readyReplicas": groups if ready else None,
            "conditions": [condition(item, "Available", ready, "GroupsProgressing")],
        }
        self.set_status(item, status)

    def _number_pods(self, item: Json) -> None:
        """The real one's webhook gives each pod the index that its StatefulSet's template cannot."""
        namespace, name = key_of(item)
        for pod in self.stores[POD].all(namespace):
            if labelled(pod, {f"{_PREFIX}name": name}):
                missing = {f"{_PREFIX}group-index", f"{_PREFIX}worker-index"} - set(pod["metadata"]["labels"])
                if labels := dict.fromkeys(missing, pod["metadata"]["name"].rpartition("-")[2]):
                    self.cluster.patch(POD.path(*key_of(pod)), {"metadata": {"labels": labels}})


def _set(name: str, service: str, template: Json, selector: Json, replicas: int, first: int) -> Json:
    metadata = template.get("metadata") or {}
    labels = {**metadata.get("labels", {}), **selector}
    return {
        "metadata": {"name": name, "labels": selector},
        "spec": {
            "replicas": replicas,
            "ordinals": {"start": first},
            "serviceName": service,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": selector},
            "template": {**template, "metadata": {**metadata, "labels": labels}},
        },
    }
