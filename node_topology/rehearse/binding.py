"""Rebuilds an existing install: the stack is installed with no scheduler, and each of its pods is bound to the
node where the same pod runs in the real cluster.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress

from ..kube.cluster import ApiError, Cluster
from ..kube.kinds import AUTOSCALER, CLAIM, DEPLOYMENT, POD, VOLUME
from ..kube.objects import controller_of, dig, is_terminating, key_of, labels_of, node_of, workload_of
from ..names import Json
from ..sandbox.standins.volumes import SELECTED_NODE, volume_for
from .copies import claims_of, owner_field
from .live import LiveObjects
from .watch import PodWatch

PodKey = tuple[str, str]
"""A namespace, and what a pod shares with its replacements: its Deployment, its ordinal or its node."""


def pod_key(pod: Json) -> PodKey:
    (namespace, name), (kind, workload) = key_of(pod), workload_of(pod)
    if instance := labels_of(pod).get("cnpg.io/instanceName"):
        return namespace, f"instance/{instance}"
    if kind in ("Deployment", "ReplicaSet"):
        return namespace, f"deployment/{workload}"
    if kind == "DaemonSet":
        return namespace, f"daemon/{workload}/{_daemon_node(pod)}"
    return namespace, f"pod/{name}"


def by_pod_key(pods: Iterable[Json]) -> dict[PodKey, list[Json]]:
    found = defaultdict(list)
    for pod in pods:
        found[pod_key(pod)].append(pod)
    return found


class PodBinder:
    def __init__(self, cluster: Cluster, pods: PodWatch, live: LiveObjects) -> None:
        self._cluster, self._pods, self._live = cluster, pods, live
        self._real = _renumbered(by_pod_key(live.pods))
        self._bound: dict[str, str] = {}
        self._anywhere = live.nodes[0]["metadata"]["name"]

    def bind(self) -> None:
        """Bind the pods that wait. One whose original has no node goes anywhere, so that the install ends."""
        for key, pods in by_pod_key(pod for pod in self._pods.ours() if not is_terminating(pod)).items():
            for pod in (pod for pod in pods if not self._node(pod)):
                real = self._real.get(key, [])
                free = Counter(node_of(each) for each in real if node_of(each))
                free -= Counter(
                    self._node(each) for each in pods if controller_of(each) == controller_of(pod)
                )
                node = _daemon_node(pod) or next(iter(free), None) or self._anywhere
                with suppress(ApiError):  # it went, or is tried again in a moment
                    self._provide_volumes(pod, real[0] if real else None, node)
                    binding = {"metadata": {"name": key_of(pod)[1]}, "target": {"name": node}}
                    self._cluster.create(f"{POD.path(*key_of(pod))}/binding", binding)
                    self._bound[pod["metadata"]["uid"]] = node

    def match_autoscalers(self) -> None:
        """The copy has no load, so an autoscaled Deployment is given the size that it really has."""
        for scaler in self._cluster.items(AUTOSCALER.path()):
            namespace, name = key_of(scaler)[0], scaler["spec"]["scaleTargetRef"]["name"]
            count = len(self._real.get((namespace, f"deployment/{name}"), ()))
            if scaler["spec"]["minReplicas"] < count <= scaler["spec"]["maxReplicas"]:
                self._cluster.patch(
                    f"{DEPLOYMENT.path(namespace, name)}/scale", {"spec": {"replicas": count}}
                )

    def pair(self) -> tuple[dict[str, Json], list[Json]]:
        """Each real pod by the UID of its copy, and the copies whose original has no node."""
        paired, unmatched = {}, []
        for key, pods in by_pod_key(self._pods.ours()).items():
            real = list(self._real.get(key, ()))
            for pod in pods:
                same = (each for each in real if node_of(each) == node_of(pod))
                original = next(same, None) or next((each for each in real if not node_of(each)), None)
                if original:
                    real.remove(original)
                    paired[pod["metadata"]["uid"]] = original
                if not (original and node_of(original)):
                    unmatched.append(pod)
        return paired, unmatched

    def _node(self, pod: Json) -> str | None:
        return node_of(pod) or self._bound.get(pod["metadata"]["uid"])

    def _provide_volumes(self, pod: Json, original: Json | None, node: str) -> None:
        namespace, real_claims = key_of(pod)[0], iter(claims_of(original) if original else ())
        for name in claims_of(pod):
            path = CLAIM.path(namespace, name)
            claim = self._cluster.get(path)
            real = self._live.volume_of(namespace, next(real_claims, name))
            if claim["spec"].get("volumeName"):
                continue
            if real:
                volume = volume_for(claim, real["spec"].get("nodeAffinity"))
                body = {"apiVersion": VOLUME.api_version, "kind": VOLUME.name, **volume}
                self._cluster.apply(VOLUME.path(name=volume["metadata"]["name"]), body)
                self._cluster.patch(path, {"spec": {"volumeName": volume["metadata"]["name"]}})
            elif original and node_of(original):
                self._cluster.patch(path, {"metadata": {"annotations": {SELECTED_NODE: node}}})


def _renumbered(real: dict[PodKey, list[Json]]) -> dict[PodKey, list[Json]]:
    """A new database numbers its instances from 1, the primary first, whatever the real one has come to."""
    instances = [key for key in real if key[1].startswith("instance/")]
    instances.sort(key=lambda key: (labels_of(real[key][0]).get("cnpg.io/instanceRole") != "primary", key))
    renumbered = {key: pods for key, pods in real.items() if not key[1].startswith("instance/")}
    counts: Counter[PodKey] = Counter()
    for namespace, name in instances:
        database = (namespace, name.rpartition("-")[0])
        counts[database] += 1
        renumbered[namespace, f"{database[1]}-{counts[database]}"] = real[namespace, name]
    return renumbered


def _daemon_node(pod: Json) -> str | None:
    if owner_field(pod, "kind") != "DaemonSet":
        return None
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    named = (
        field["values"][0]
        for term in dig(required, "nodeSelectorTerms") or ()
        for field in term.get("matchFields", ())
    )
    return node_of(pod) or next(named, None)
