"""Plays scenarios on one sandbox, and reads what the real scheduler did. It uses none of the audit's code."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from node_topology.kube import kinds, objects
from node_topology.kube.cluster import ApiError, Cluster
from node_topology.names import CLASS_LABEL, Json
from node_topology.sandbox.standins.volumes import PROVISIONER, SELECTED_NODE, TOPOLOGY_PARAMETER

from .clusters import NAMESPACE, RUNTIME_CLASS, STORAGE_CLASSES, Scenario

NODES = kinds.NODE.path()
PODS = kinds.POD.path(NAMESPACE)
COLLECTIONS = {
    kind.name: kind.path(NAMESPACE)
    for kind in (
        kinds.BUDGET,
        kinds.DEPLOYMENT,
        kinds.REPLICA_SET,
        kinds.STATEFUL_SET,
        kinds.POD,
        kinds.CLAIM,
    )
}
_STORAGE = {kind.name: kind.path() for kind in (kinds.VOLUME, kinds.CSI_NODE)}
_PROBES = kinds.POD.path("kube-public")
_SECURITY = "pod-security.kubernetes.io/enforce"
_MAIN = {"name": "main", "image": "synthetic"}
_MARK = "example.com/mark"
_AT_ONCE = {"gracePeriodSeconds": 0}
_HANG = 120
_SCHEDULER_LAG = 0.1
_VOLUME_POLL = 1.5


def is_ready(pod: Json) -> bool:
    return objects.is_ready(pod) and not objects.is_terminating(pod)


def verdict_on(pod: Json) -> str:
    """Why the scheduler found the pod unschedulable, if it did."""
    conditions = pod["status"].get("conditions") or ()
    return "".join(c["message"] for c in conditions if c.get("reason") == "Unschedulable")


class Stage:
    """It takes over a bare sandbox, and removes the nodes that it came with."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._expected = 0
        self._marks = itertools.count()
        self._dead: set[str] = set()
        self._selected: dict[str, float] = {}
        overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
        runtime = {"metadata": {"name": RUNTIME_CLASS}, "handler": RUNTIME_CLASS, "overhead": overhead}
        cluster.create(kinds.RUNTIME_CLASS.path(), runtime)
        for name, key in STORAGE_CLASSES.items():
            storage_class = {
                "metadata": {"name": name},
                "provisioner": PROVISIONER,
                "parameters": {TOPOLOGY_PARAMETER: key},
                "volumeBindingMode": "WaitForFirstConsumer",
            }
            cluster.create(kinds.STORAGE_CLASS.path(), storage_class)
        cluster.delete(NODES)

    @contextmanager
    def playing(self, scenario: Scenario) -> Iterator[None]:
        try:
            for node in scenario.nodes:
                cordoned = node["metadata"]["name"] in scenario.away
                self.cluster.create(NODES, {**node, "spec": {**node["spec"], "unschedulable": cordoned}})
            self._add_storage(scenario.storage)
            self.await_nodes(scenario.nodes)
            self.add(scenario.objects)
            self.add(scenario.latecomers)
            for node in scenario.nodes:
                if (name := node["metadata"]["name"]) in scenario.away or name in scenario.changes:
                    self._change(node, scenario.changes.get(name))
            self.await_nodes(scenario.nodes)
            self.retry_pending()
            yield
        finally:
            self._clear()

    def await_nodes(self, nodes: list[Json]) -> None:
        """Returns once the scheduler has heard of every change to the nodes so far."""
        mark = {_MARK: str(next(self._marks))}
        self.cluster.patch(f"{NODES}/{nodes[0]['metadata']['name']}", {"metadata": {"labels": mark}})
        while "Insufficient" not in self._verdict({"nodeSelector": mark}):
            pass

    def _verdict(self, rules: Json) -> str:
        """The scheduler's words on a pod that is too large for any node."""
        large = {**_MAIN, "resources": {"requests": {"cpu": "1M"}}}
        spec = {"containers": [large], "tolerations": [{"operator": "Exists"}], **rules}
        pod = self.cluster.create(_PROBES, {"metadata": {"generateName": "probe-"}, "spec": spec})
        path, deadline = f"{_PROBES}/{pod['metadata']['name']}", time.monotonic() + _HANG
        while not (verdict := verdict_on(self.cluster.get(path))):
            if time.monotonic() > deadline:
                raise TimeoutError("the scheduler does not answer")
            time.sleep(0.005)
        self.cluster.delete(path, _AT_ONCE)
        return verdict

    def add(self, items: list[Json]) -> None:
        for item in items:
            self.cluster.create(COLLECTIONS[item["kind"]], item)
            self._expected += 0 if item["kind"] == "PodDisruptionBudget" else objects.replicas_of(item)
        self.settled()

    def pods(self) -> list[Json]:
        return list(self.cluster.items(PODS))

    def settled(self) -> list[Json]:
        """The pods, once each is ready or has been found unschedulable."""
        deadline = time.monotonic() + _HANG
        while True:
            pods = self.pods()
            undecided = {p["metadata"]["name"]: p["status"] for p in pods if not self._is_decided(p)}
            if len(pods) == self._expected and not undecided and not self._awaits_a_volume(pods):
                return pods
            if time.monotonic() > deadline:
                raise TimeoutError(f"{len(pods)} of {self._expected} pods exist; undecided: {undecided}")
            time.sleep(0.04)

    def recreate(self, pod: Json) -> Json:
        """Delete the pod, and return the replica that takes its place once the scheduler has judged it.

        That is its replacement or, if that stays Pending, a replica that had been waiting and now runs.
        """
        before = {each["metadata"]["uid"]: each["spec"].get("nodeName") for each in self.pods()}
        self._replace(pod)
        if any("nodeName" not in each["spec"] for each in self.settled()):
            time.sleep(_SCHEDULER_LAG * 3)  # a waiting replica keeps its old verdict while it is being bound
        changed = [
            each
            for each in self.settled()
            if before.get(each["metadata"]["uid"], "new") != each["spec"].get("nodeName")
            and each["metadata"].get("labels", {}).get("app") == pod["metadata"]["labels"]["app"]
        ]
        return min(
            changed, key=lambda each: ("nodeName" not in each["spec"], each["metadata"]["uid"] in before)
        )

    def retry_pending(self) -> None:
        """Make the Pending pods anew, so that no verdict on them is older than the last change."""
        tried = None
        while pending := [pod for pod in self.settled() if "nodeName" not in pod["spec"]]:
            if tried == (len(pending), len(self._selected)):
                return
            tried = len(pending), len(self._selected)
            for pod in pending:
                self._replace(pod)

    def _add_storage(self, items: list[Json]) -> None:
        claims = COLLECTIONS[kinds.CLAIM.name]
        for item in sorted(items, key=lambda item: item["kind"] == kinds.CLAIM.name):
            self.cluster.create(_STORAGE.get(item["kind"], claims), item)
        deadline = time.monotonic() + _HANG
        while items and any(
            claim["status"]["phase"] != "Bound" and not objects.is_terminating(claim)
            for claim in self.cluster.items(claims)
        ):
            if time.monotonic() > deadline:
                raise TimeoutError("a claim was not bound")
            time.sleep(0.04)

    def _awaits_a_volume(self, pods: list[Json]) -> bool:
        """While the scheduler polls a new volume, its pod keeps an old verdict and, even if deleted, room."""
        if not any("nodeName" not in pod["spec"] and "volumes" in pod["spec"] for pod in pods):
            return False
        for claim in self.cluster.items(COLLECTIONS["PersistentVolumeClaim"]):
            if SELECTED_NODE in claim["metadata"].get("annotations", {}):
                self._selected.setdefault(claim["metadata"]["name"], time.monotonic())
        return time.monotonic() < max(self._selected.values(), default=0) + _VOLUME_POLL

    def _replace(self, pod: Json) -> None:
        metadata = pod["metadata"]
        with self._without_new_pods() if "nodeName" in pod["spec"] else nullcontext():
            self.cluster.delete(f"{PODS}/{metadata['name']}", _AT_ONCE)
        if "ownerReferences" not in metadata:
            spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
            self.cluster.create(
                PODS, {"metadata": {k: metadata[k] for k in ("name", "labels")}, "spec": spec}
            )

    @contextmanager
    def _without_new_pods(self) -> Iterator[None]:
        """No pod is admitted until the scheduler has heard of what happened inside.

        Even a forced deletion first marks the pod as terminating. Its controller can replace it at that mark, and
        the scheduler would then count the old pod against the new one.
        """

        def enforce(level: str | None) -> None:
            self.cluster.patch(
                kinds.NAMESPACE.path(name=NAMESPACE), {"metadata": {"labels": {_SECURITY: level}}}
            )

        def admits() -> bool:
            with suppress(ApiError):
                self.cluster.dry_run(PODS, {"metadata": {"name": "trial"}, "spec": {"containers": [_MAIN]}})
                return True
            return False

        enforce("restricted")
        try:
            while admits():
                time.sleep(0.005)
            yield
            self._verdict({})
        finally:
            enforce(None)
        while not admits():
            time.sleep(0.005)

    def _is_decided(self, pod: Json) -> bool:
        if "nodeName" in pod["spec"]:
            return is_ready(pod) or (
                pod["spec"]["nodeName"] in self._dead and "deletionTimestamp" not in pod["metadata"]
            )
        verdict = verdict_on(pod)
        return bool(verdict) and "not found" not in verdict  # the scheduler has yet to see its new claim

    def _change(self, node: Json, change: str | None) -> None:
        name, taints = node["metadata"]["name"], node["spec"]["taints"]
        added = {
            "fail": {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"},
            "taint": {"key": "maintenance", "effect": "NoSchedule"},
            "soft-taint": {"key": "maintenance", "effect": "PreferNoSchedule"},
        }.get(change or "")
        patch = {
            "metadata": {"labels": {CLASS_LABEL: None} if change == "unlabel" else {}},
            "spec": {"unschedulable": change == "cordon", "taints": [*taints, added] if added else taints},
        }
        self.cluster.patch(f"{NODES}/{name}", patch)
        if change == "fail":
            self._dead.add(name)
            conditions = [{"type": "Ready", "status": "False"}]
            self.cluster.patch(f"{NODES}/{name}/status", {"status": {"conditions": conditions}})

    def _clear(self) -> None:
        for path in (*COLLECTIONS.values(), *_STORAGE.values(), NODES):
            self.cluster.delete(path, _AT_ONCE)
        self._expected = 0
        while self.pods():  # a controller may have made one more before it saw its own deletion
            self.cluster.delete(PODS, _AT_ONCE)
