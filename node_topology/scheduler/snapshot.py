"""A cluster at one moment, read from its API or from saved files, and reduced to what placement needs."""

import gc
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ..catalog.recognise import Identity
from ..errors import UserError, listed
from ..kube.cluster import Cluster, ClusterError, ForbiddenError
from ..kube.health import creation_failure, lacks_a_pod
from ..kube.kinds import (
    CLAIM,
    CSI_NODE,
    DEPLOYMENT,
    EVENT,
    JOB,
    NAMESPACE,
    NODE,
    POD,
    STATEFUL_SET,
    STORAGE_CLASS,
    VOLUME,
    Kind,
)
from ..kube.objects import (
    condition,
    controller_of,
    holds,
    is_finished,
    is_terminating,
    labels_of,
    replicas_of,
    taints_of,
)
from ..kube.pod_state import Event, JobState
from ..kube.saved import SAVE_AGAIN, read_objects
from ..kube.text import printable
from ..names import Json
from ..nodes import published
from ..nodes.published import PublishedPolicy
from ..nodes.roles import OWNED_ANNOTATION
from .pods import Pod
from .scheduling import allocatable, unhealthy_devices
from .storage import Claim, StorageClass, Volume, volume_limits

_NOT_SUCCEEDED = "status.phase!=Succeeded"
_DEFAULT_PODS = 110_000


class MissingPod(NamedTuple):
    """Of a controller that has not made a pod. `reason` is the API server's, where its status has that."""

    component: str
    uid: str
    reason: str | None


class Job(NamedTuple):
    """One that has not completed."""

    identity: Identity
    state: JobState


@dataclass
class Snapshot:
    """Objects by name. One that is given twice counts once. `notes` say what could not be read.

    Nodes stay in the API's spelling, cut down, since `roles` and `scheduling` take them so.
    """

    nodes: dict[str, Json] = field(default_factory=dict)
    allocatable: dict[str, dict[str, int]] = field(default_factory=dict)
    unhealthy: dict[str, dict[str, int]] = field(default_factory=dict)
    volume_limits: dict[str, dict[str, int]] = field(default_factory=dict)
    pods: dict[tuple[str, str], Pod] = field(default_factory=dict)
    missing_pods: dict[tuple[str, str, str], MissingPod] = field(default_factory=dict)
    """This and the next four are by the kind, namespace and name of a workload, or of an event's object."""
    failed_pods: dict[tuple[str, str, str], dict[str, Pod]] = field(default_factory=dict)
    jobs: dict[tuple[str, str, str], Job] = field(default_factory=dict)
    replicas: dict[tuple[str, str, str], int] = field(default_factory=dict)
    events: dict[tuple[str, str, str], set[Event]] = field(default_factory=dict)
    claims: dict[tuple[str, str], Claim] = field(default_factory=dict)
    volumes: dict[str, Volume] = field(default_factory=dict)
    storage_classes: dict[str, StorageClass] = field(default_factory=dict)
    namespaces: dict[str, dict[str, str]] = field(default_factory=dict)
    policy: PublishedPolicy | None = None
    has_every_claim: bool = False
    has_every_storage_class: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_objects(cls, objects: Iterable[Json]) -> Self:
        """Each object needs its `kind`. Kinds that have no bearing on placement are passed over."""
        snapshot = cls()
        with collector_paused():
            for item in objects:
                snapshot._add(item["kind"], item)
        return snapshot

    @classmethod
    def from_files(cls, paths: Iterable[str | os.PathLike[str]]) -> Self:
        snapshot = cls.from_objects(read_objects(paths))
        if not snapshot.nodes:
            raise UserError(f"The files hold no nodes, so no pod can be judged. {SAVE_AGAIN}")
        if not snapshot.pods:
            snapshot.notes.append("The files hold no pods, so no placement was checked.")
        elif unknown := {pod.node for pod in snapshot.pods.values()} - {None, *snapshot.nodes}:
            snapshot.notes.append(
                f"Pods run on nodes that the files do not hold: {listed(sorted(map(str, unknown)), 3)}."
            )
        return snapshot

    @classmethod
    def from_cluster(cls, cluster: Cluster) -> Self:
        """Nodes and pods must be readable. Anything else that is refused becomes a note."""
        snapshot = cls()
        with collector_paused():
            try:
                snapshot._list(cluster, NODE)
                snapshot._list(cluster, POD, _NOT_SUCCEEDED)
            except ForbiddenError as error:
                fix = "Ask for the right to list nodes, and pods in all namespaces."
                raise ClusterError(f"The cluster refused: {error}. {fix}") from None
            if not snapshot.nodes:
                raise ClusterError(f"The cluster at {cluster.server} has no nodes. Check the context.")
            snapshot._read_the_rest(cluster)
        return snapshot

    def events_of(self, kind: str, namespace: str, name: str, uid: str) -> list[Event]:
        """The oldest first, without those about an earlier object of the same name."""
        events = self.events.get((kind, namespace, name), ())
        return sorted(event for event in events if not (event.uid and uid) or event.uid == uid)

    def _read_the_rest(self, cluster: Cluster) -> None:
        with self._optional(f"the ConfigMap {published.NAME}", "the default policy is assumed"):
            self.policy = PublishedPolicy.read(cluster)
        ours = [pod for pod in self.pods.values() if pod.identity]
        if any(pod.claims or pod.ephemeral_claims for pod in ours):
            with self._optional("volumes", "a pod that is tied to its node by one may be shown as movable"):
                self._list(cluster, CLAIM)
                self.has_every_claim = True
                self._list(cluster, VOLUME)
                self._list(cluster, STORAGE_CLASS)
                self.has_every_storage_class = True
                if any(volume.driver for volume in self.volumes.values()):
                    self._list(cluster, CSI_NODE)
        with self._optional(
            "Deployments, StatefulSets and Jobs", "a pod that cannot be created is not reported"
        ):
            for kind in (DEPLOYMENT, STATEFUL_SET, JOB):
                self._list(cluster, kind)
        troubled = {pod.namespace for pod in ours if pod.trouble}
        troubled |= {key[1] for key in (*self.missing_pods, *self.jobs)}
        with self._optional("events", "the reason for a fault may be missing"):
            for namespace in sorted(troubled):
                for fields in ("type=Warning", "reason=Killing"):
                    self._list(cluster, EVENT, fields, namespace)
            self._list(cluster, EVENT, "reason=FailedPreStopHook")
        if any(term.pods.namespace_labels for pod in self.pods.values() for term in pod.peer_rules.terms):
            with self._optional("namespaces", "affinity that selects them by label is not counted"):
                self._list(cluster, NAMESPACE)

    @contextmanager
    def _optional(self, what: str, consequence: str) -> Iterator[None]:
        try:
            yield
        except ForbiddenError:
            self.notes.append(f"You may not read {what}, so {consequence}.")

    def _list(self, cluster: Cluster, kind: Kind, fields: str = "", namespace: str = "") -> None:
        for item in cluster.items(kind.path(namespace), fields=fields):
            self._add(kind.name, item)

    def _add(self, kind: str, item: Json) -> None:
        metadata = item["metadata"]
        name, namespace = metadata["name"], metadata.get("namespace") or "default"
        try:
            match kind:
                case "Pod" if not is_finished(item):
                    pod = Pod.of(item)
                    self.pods[pod.namespace, name] = pod
                case "Pod" if item["status"]["phase"] == "Failed":
                    if (pod := Pod.of(item)).trouble and not pod.terminating:
                        self.failed_pods.setdefault(pod.workload, {})[name] = pod
                case "Node":
                    self.nodes[name] = _cut_down(item)
                    self.allocatable[name] = dict(
                        sorted({"pods": _DEFAULT_PODS, **allocatable(item)}.items())
                    )
                    if devices := unhealthy_devices(item):
                        self.unhealthy[name] = devices
                case "CSINode" if limits := volume_limits(item):
                    self.volume_limits[name] = limits
                case "Deployment" | "ReplicaSet" | "StatefulSet" | "Job":
                    self._add_controller(kind, namespace, item)
                case "Event" if item.get("type") == "Warning" or item.get("reason") == "Killing":
                    about = item["involvedObject"]
                    key = (str(about.get("kind")), namespace, str(about.get("name")))
                    self.events.setdefault(key, set()).add(Event.of(item))
                case "PersistentVolumeClaim":
                    self.claims[namespace, name] = Claim.of(item)
                case "PersistentVolume":
                    self.volumes[name] = Volume.of(item)
                case "StorageClass":
                    self.storage_classes[name] = StorageClass.of(item)
                case "Namespace":
                    self.namespaces[name] = labels_of(item)
                case "ConfigMap" if (namespace, name) == (published.NAMESPACE, published.NAME):
                    self.policy = PublishedPolicy.from_config_map(item)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            why = "a field has the wrong type"
            if isinstance(error, ValueError | KeyError):
                why = f"it lacks the field {error}" if isinstance(error, KeyError) else str(error)
            where = f"{namespace}/{name}" if metadata.get("namespace") else name
            raise UserError(printable(f"The {kind} {where} cannot be read: {why}. {SAVE_AGAIN}")) from None

    def _add_controller(self, kind: str, namespace: str, item: Json) -> None:
        name, reason = item["metadata"]["name"], creation_failure(item)
        self.replicas[kind, namespace, name] = 0 if is_terminating(item) else replicas_of(item)
        lacking = reason or lacks_a_pod(kind, item)
        owner = controller_of(item) or {}
        # A CronJob keeps its failed Jobs as a history.
        awaited = kind == "Job" and not holds(item, "Complete") and owner.get("kind") != "CronJob"
        if is_terminating(item) or not (lacking or awaited):
            return
        template = item["spec"]["template"]
        if kind == "ReplicaSet" and owner.get("kind") == "Deployment":
            kind, name = "Deployment", str(owner["name"])
        metadata = {**(template.get("metadata") or {}), "namespace": namespace, "name": name}
        if not (identity := Pod.of({"metadata": metadata, "spec": template["spec"]}).identity):
            return
        uid = item["metadata"].get("uid") or ""
        if lacking:
            self.missing_pods[kind, namespace, name] = MissingPod(identity.component, uid, reason)
        if awaited:
            self.jobs[kind, namespace, name] = Job(identity, JobState.of(item))


@contextmanager
def collector_paused() -> Iterator[None]:
    """Nothing here makes cycles, and the collector's passes over a large snapshot would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _cut_down(node: Json) -> Json:
    metadata, ready = node["metadata"], condition(node, "Ready")
    owned = (metadata.get("annotations") or {}).get(OWNED_ANNOTATION)
    taints = [
        {
            "key": taint["key"],
            "value": taint.get("value") or "",
            "effect": taint.get("effect") or "NoSchedule",
        }
        for taint in taints_of(node)
    ]
    return {
        "metadata": {
            "name": metadata["name"],
            "labels": labels_of(node),
            "annotations": {OWNED_ANNOTATION: owned},
        },
        "spec": {"taints": taints, "unschedulable": bool((node.get("spec") or {}).get("unschedulable"))},
        "status": {"conditions": [{"type": "Ready", "status": ready.get("status")}] if ready else []},
    }
