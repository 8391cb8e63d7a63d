"""Waits until what the config asks for is running, says why it is not yet, and gives up on what cannot come.

Pulumi's own waits do not serve. An operator's resource stays Ready while its pods are replaced, the provider
cannot wait for an InferenceService at all, and a step that waits holds back everything after it.
"""

import json
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Final, Self

from ..kube.cluster import ApiError, Cluster, ClusterError
from ..kube.kinds import DEPLOYMENT, INFERENCE_SERVICE, JOB, LLM_SERVICE, POD, REPLICA_SET, Kind
from ..kube.objects import annotations_of, condition, holds, is_finished, is_ready, is_terminating, labels_of
from ..names import LLM_NAMESPACE, PREDICTOR_NAMESPACE, Json
from ..scheduler import scheduling
from ..serving import model_pods
from ..serving.model_pods import REVISION_VARIABLE, Pods
from ..settings import Model
from . import delays
from .delays import Delay

PLATFORM_SECONDS: Final = 900
_CONFIRM_SECONDS: Final = 5
_NARRATION_SECONDS: Final = 20
_OUTAGE_SECONDS: Final = 60
DESIRED_REPLICAS: Final = "deployment.kubernetes.io/desired-replicas"
_STOP_ANNOTATION: Final = "serving.kserve.io/stop"


@dataclass(frozen=True)
class PodGroup:
    """`count` ready pods with these labels. A pod that is terminating neither counts nor is waited for."""

    namespace: str
    labels: Mapping[str, str]
    count: int
    revision: str | None = None
    placement: Json | None = None

    @classmethod
    def of(cls, pods: Pods, *, moving: bool) -> Self:
        """Placement is compared only if it is `moving`, since admission may add to any pod's."""
        namespace = "" if pods.workload.any_namespace else pods.workload.namespace
        placement = {key: pods.spec.get(key) for key in ("affinity", "nodeSelector", "tolerations")}
        labels = dict(pods.workload.labels)
        return cls(namespace, labels, pods.count, _revision(pods.spec), placement if moving else None)

    def pods(self, cluster: Cluster) -> list[Json]:
        return list(cluster.items(POD.path(self.namespace), labels=self.labels))

    def is_current(self, spec: Json) -> bool:
        placed = not self.placement or _placed_as(spec, self.placement)
        return placed and self.revision in (None, _revision(spec))


@dataclass(frozen=True)
class Awaited:
    """A model, a Deployment, a StatefulSet or a Job at `path`, or with no path only some pods."""

    title: str
    seconds: int = PLATFORM_SECONDS
    path: str = ""
    groups: tuple[PodGroup, ...] = ()

    @classmethod
    def model(cls, model: Model, pods: Iterable[Pods], *, moving: bool) -> Self:
        kind = LLM_SERVICE if model.is_llm else INFERENCE_SERVICE
        groups = [PodGroup.of(one, moving=moving) for one in pods]
        if model.autoscale:  # how many there are is the autoscaler's business
            groups = [replace(group, count=1) for group in groups]
        path = kind.path(model_pods.namespace(model), model.name)
        return cls(f"the model {model.name}", model_pods.start_seconds(model), path, tuple(groups))

    @classmethod
    def workload(cls, kind: Kind, namespace: str, name: str) -> Self:
        return cls(f"the {kind.name} {namespace}/{name}", path=kind.path(namespace, name))

    def text(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_text(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**{**fields, "groups": tuple(PodGroup(**group) for group in fields["groups"])})


@dataclass
class Outcome:
    failures: list[str]
    warnings: list[str]


class Waiter:
    """`autoscales` says that nodes may be added. `mending` says that earlier crashes may have lost their cause."""

    def __init__(
        self,
        cluster: Cluster,
        say: Callable[[str], None] = lambda _: None,
        *,
        autoscales: bool = False,
        mending: bool = False,
    ) -> None:
        self._cluster, self._say, self._autoscales, self._mending = cluster, say, autoscales, mending
        self._began = time.monotonic()

    def wait(self, awaited: Iterable[Awaited]) -> Outcome:
        """Each has its own time, and one that fails does not end the wait for the others."""
        began = answered = time.monotonic()
        left, outcome = dict(enumerate(awaited)), Outcome([], [])
        said: set[str] = set()
        last_hope: dict[int, float] = {}
        while left:
            now = time.monotonic()
            try:
                found = {key: self.delay(one) for key, one in left.items()}
                answered = now
            except ClusterError as error:
                refused = isinstance(error, ApiError) and error.status in (401, 403)
                if refused or now - answered > _OUTAGE_SECONDS:
                    raise
                found = {}
            for key, delay in found.items():
                one = left[key]
                if delay is None:
                    del left[key]
                    continue
                if not delay.final or key not in last_hope:
                    last_hope[key] = now
                if now - last_hope[key] >= _CONFIRM_SECONDS:
                    outcome.failures.append(f"Gave up on {one.title}, because {delay.reason}.")
                    del left[key]
                elif now - began >= one.seconds:
                    late = f"Waited {one.seconds // 60} minutes for {one.title}, and {delay.reason}."
                    (outcome.warnings if delay.serving else outcome.failures).append(late)
                    del left[key]
                elif now - began > 2 and (news := f"Waiting for {one.title}: {delay.reason}.") not in said:
                    said.add(news)
                    self._say(news)
            if left:
                time.sleep(min(0.25 + (now - began) / 20, 5))
        return outcome

    def delay(self, awaited: Awaited) -> Delay | None:
        """Why it is not running as asked, or None if it is."""
        live = self._cluster.find(awaited.path) if awaited.path else {}
        if live is None or (live and is_terminating(live)):
            return Delay("it has been deleted", final=True)
        if live.get("kind") == JOB.name:
            return self._job(live)
        if not awaited.groups:
            return self._rollout(live)
        if live and annotations_of(live).get(_STOP_ANNOTATION) == "true":
            return Delay(f"its annotation {_STOP_ANNOTATION} keeps it stopped", final=True)
        found = [delay for group in awaited.groups if (delay := self._pods(group))]
        if live and not is_ready(live):
            said = (condition(live, "Ready") or {}).get("message")
            found.append(Delay(f"KServe says: {said}" if said else "KServe has not reported it ready"))
        return _worst(found)

    def deployments(self, group: PodGroup) -> list[Json]:
        found = self._cluster.items(DEPLOYMENT.path(group.namespace)) if group.namespace else ()
        return [one for one in found if group.labels.items() <= labels_of(one["spec"]["template"]).items()]

    def _job(self, live: Json) -> Delay | None:
        if holds(live, "Complete"):
            return None
        metadata, failed = live["metadata"], holds(live, "Failed")
        labels = f"batch.kubernetes.io/controller-uid={metadata['uid']}"
        pods = self._cluster.items(POD.path(metadata["namespace"]), labels=labels)
        newest = max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)
        if newest:
            delay = self._pod(newest)
            return replace(delay, final=failed or (delay.final and not is_finished(newest)))
        events = delays.events_about(self._cluster, live)
        if refused := [one["message"] for one in events if one.get("reason") == "FailedCreate"]:
            lasting = delays.age(metadata["creationTimestamp"]) > delays.GRACE_SECONDS
            return Delay(f"the API server refuses its pod: {refused[-1]}", lasting)
        return Delay("it has failed" if failed else "its pod has not been created yet", failed)

    def _rollout(self, live: Json) -> Delay | None:
        metadata, status, wanted = live["metadata"], live.get("status") or {}, live["spec"].get("replicas", 1)
        strategy = live["spec"].get("updateStrategy") or {}
        by_hand = strategy.get("type") == "OnDelete" or strategy.get("rollingUpdate", {}).get("partition")
        updated = by_hand or status.get("updatedReplicas", 0) >= max(wanted, status.get("replicas", 0))
        observed = status.get("observedGeneration", 0) >= metadata["generation"]
        if observed and updated and status.get("readyReplicas", 0) >= wanted:
            return None
        if live.get("kind") == DEPLOYMENT.name and (stopped := self._stalled([live])):
            return stopped
        labels = live["spec"]["template"]["metadata"]["labels"]
        group = PodGroup(metadata["namespace"], live["spec"]["selector"].get("matchLabels") or labels, wanted)
        return (observed and self._pods(group)) or Delay("its pods are being replaced")

    def _pods(self, group: PodGroup) -> Delay | None:
        listed = group.pods(self._cluster)
        live = [pod for pod in listed if not is_finished(pod) and not is_terminating(pod)]
        revised = [pod for pod in live if group.revision in (None, _revision(pod["spec"]))]
        current = [pod for pod in live if group.is_current(pod["spec"])]
        if len(current) == len(live) and sum(map(is_ready, live)) >= group.count:
            return None
        if unready := [pod for pod in current if not is_ready(pod)]:
            return _worst(self._pod(pod, listed) for pod in unready)
        if refused := self._not_created(group):
            return refused
        if old := [pod["metadata"]["name"] for pod in live if pod not in current]:
            if stopped := self._stalled(self.deployments(group)):
                return stopped
            serving = len(revised) == len(live) and sum(map(is_ready, live)) >= group.count
            return Delay(f"its old pod {old[0]} has not been replaced yet", serving=serving)
        if failed := [pod for pod in listed if pod["status"].get("phase") == "Failed"]:
            return self._pod(max(failed, key=lambda pod: pod["metadata"]["creationTimestamp"]), failed)
        return Delay(f"{len(live)} of its {group.count} pods have been created")

    def _stalled(self, deployments: Iterable[Json]) -> Delay | None:
        for one in deployments:
            if name := stalled(self._cluster, one):
                where, size = one["metadata"]["namespace"], one["spec"]["replicas"]
                command = (
                    f"kubectl -n {where} annotate replicaset {name} --overwrite {DESIRED_REPLICAS}={size}"
                )
                return Delay(
                    f"it was scaled during its rollout, which Kubernetes resumes only after `{command}`", True
                )
        return None

    def _pod(self, pod: Json, siblings: Iterable[Json] = ()) -> Delay:
        within = time.monotonic() - self._began if self._mending else None
        events = delays.events_of(self._cluster, pod)
        delay = delays.of_pod(
            pod, room_may_come=self._autoscales, crashes_within=within, events=events, failed=siblings
        )
        if delay.final and delays.refusal(pod) and self._room_is_coming(pod, within):
            return replace(delay, final=False)
        return delay

    def _room_is_coming(self, pod: Json, within: float | None) -> bool:
        """An old pod is about to go, the pod is preempting another, or a node is being added for it."""
        events = delays.events_about(self._cluster, pod)
        namespaces = {pod["metadata"]["namespace"], LLM_NAMESPACE, PREDICTOR_NAMESPACE}
        return (
            bool(pod["status"].get("nominatedNodeName"))
            or any(event.get("reason") in ("TriggeredScaleUp", "Nominated") for event in events)
            or any(
                delays.room_will_be_freed(self._cluster.items(POD.path(name)), crashes_within=within)
                for name in namespaces
            )
        )

    def _not_created(self, group: PodGroup) -> Delay | None:
        for deployment in self.deployments(group):
            if failure := condition(deployment, "ReplicaFailure"):
                lasting = delays.age(failure.get("lastTransitionTime")) > delays.GRACE_SECONDS
                # A quota has room again once an old pod has gone.
                pods = self._cluster.items(POD.path(group.namespace), metadata_only=True)
                final = lasting and not any(map(is_terminating, pods))
                return Delay(f"the API server refuses its pod: {failure.get('message')}", final)
        return None


def stalled(cluster: Cluster, deployment: Json) -> str | None:
    """The ReplicaSet that holds up a rollout for good, because the Deployment was scaled in the middle of it.

    If the only ReplicaSet with pods happens to have the new size already, Kubernetes leaves the old size in its
    annotation, and so takes the scaling to be still under way. KServe's autoscaler scales at just such a time.
    """
    metadata, wanted = deployment["metadata"], deployment["spec"].get("replicas", 1)
    if deployment.get("status", {}).get("updatedReplicas"):
        return None
    active = [
        one
        for one in cluster.items(REPLICA_SET.path(metadata["namespace"]))
        if one["spec"]["replicas"]
        and any(owner["uid"] == metadata["uid"] for owner in one["metadata"].get("ownerReferences", ()))
    ]
    if [one["spec"]["replicas"] for one in active] != [wanted]:
        return None
    stale = annotations_of(active[0]).get(DESIRED_REPLICAS, str(wanted)) != str(wanted)
    return str(active[0]["metadata"]["name"]) if stale else None


def narrate(
    cluster: Cluster, namespaces: Iterable[str], say: Callable[[str], None], done: threading.Event
) -> None:
    """Until `done`, say why pods are not ready. Helm and the provider wait for them without a word."""
    said: set[str] = set()
    while not done.wait(_NARRATION_SECONDS):
        with suppress(ClusterError):
            pods = [pod for name in namespaces for pod in cluster.items(POD.path(name))]
            late = (pod for pod in pods if not (is_ready(pod) or is_finished(pod) or is_terminating(pod)))
            reasons = {delays.of_pod(pod, events=delays.events_of(cluster, pod)).reason for pod in late}
            for reason in sorted(reasons - said):
                said.add(reason)
                say(f"Still waiting, because {reason}.")


def _worst(found: Iterable[Delay]) -> Delay | None:
    return max(found, key=lambda delay: (delay.final, not delay.serving), default=None)


def _revision(spec: Json) -> str | None:
    variables = (one for container in spec["containers"] for one in container.get("env", ()))
    return next((one["value"] for one in variables if one["name"] == REVISION_VARIABLE), None)


def _placed_as(spec: Json, wanted: Json) -> bool:
    return (
        scheduling.node_affinity(spec) == scheduling.node_affinity(wanted)
        and wanted["nodeSelector"].items() <= spec.get("nodeSelector", {}).items()
        and all(entry in spec.get("tolerations", ()) for entry in wanted["tolerations"] or ())
    )
