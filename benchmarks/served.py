"""Runs a config's models on a stage: preflight's decisions, the nodes' labels, and the pods as bare pods.

The pods have the labels that KServe and LeaderWorkerSet give them, and the placement and requests of the real ones.
"""

import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from node_topology.diff.placement import FIELDS
from node_topology.errors import Problem
from node_topology.kube import kinds
from node_topology.names import CONTROL_PLANE_LABEL, GROUP_LABEL, LLM_NAMESPACE, Json
from node_topology.nodes import labelling
from node_topology.preflight import capacity
from node_topology.preflight.facts import Facts, Stack
from node_topology.sandbox import Sandbox, shapes
from node_topology.serving import model_pods
from node_topology.settings import load

from .clusters import Scenario
from .stage import Stage, verdict_on

GPU = "nvidia.com/gpu"
RACK = "example.com/rack"
PODS = kinds.POD.path(LLM_NAMESPACE)
_HANG = 120


@contextmanager
def bare_stage() -> Iterator[Stage]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Sandbox.start(folder, bare=True) as sandbox,
        sandbox.cluster() as cluster,
    ):
        yield Stage(cluster)


def server(name: str = "cp") -> Json:
    role = {CONTROL_PLANE_LABEL: ""}
    return shapes.node(name, labels=role, taints=[f"{CONTROL_PLANE_LABEL}:NoSchedule"])


def gpu_node(name: str, gpus: int = 8, **labels: str) -> Json:
    racks = {RACK: labels.pop("rack")} if "rack" in labels else {}
    return shapes.node(name, cpu=96, memory="900Gi", labels=racks | labels, devices={GPU: gpus})


def gpu_model(name: str, gpus: int, **keys: object) -> Json:
    size = {"gpus": gpus, "cpu": 8 * gpus, "memory": f"{80 * gpus}Gi"}
    return {"name": name, "model": f"owner/{name}", "router": bool(keys.get("prefill")), **size, **keys}


class Served:
    """What preflight decides for a config, on the nodes and pods that the stage has now."""

    def __init__(self, stage: Stage, **config: object) -> None:
        self._stage, settings = stage, load({"preflight": {"check_size": False}, **config})
        self.facts = facts = Facts(settings, stage.cluster, Stack("bench", lambda: None))
        rollouts = capacity.rollouts(facts)
        self.problems: list[Problem] = [*rollouts.problems, *rollouts.domains.problems]
        self.policy = replace(facts.policy, kept=rollouts.domains.kept)

    def label_nodes(self) -> None:
        labelling.apply(self._stage.cluster, self.policy.published(), self.policy.node_marks(), "both")
        self._stage.await_nodes(self.facts.nodes)

    def copies(self, name: str) -> list[list[Json]]:
        """The pods of each copy of a model, with the leader first."""
        model = next(model for model in self.facts.settings.models if model.name == name)
        count = 1 if model.prefill else model.replicas
        return [
            [
                self._pod(pods, model_pods.selector(model), copy, number)
                for pods in self.facts.serving_pods[name]
                for number in range(pods.count // count)
            ]
            for copy in range(count)
        ]

    def _pod(self, pods: model_pods.Pods, labels: Json, copy: int, number: int) -> Json:
        workload = pods.workload
        labels = {**labels, **workload.labels}
        labels |= {"pod-template-hash": "one"} if workload.kind == "Deployment" else {GROUP_LABEL: str(copy)}
        (main,) = pods.spec["containers"]
        spec: Json = {key: pods.spec[key] for key in FIELDS if key in pods.spec}
        spec["containers"] = [{"name": "main", "image": "synthetic", "resources": main["resources"]}]
        return {
            "metadata": {"name": f"{workload.component}-{copy}-{pods.path}-{number}", "labels": labels},
            "spec": spec,
        }


def schedule(stage: Stage, pods: Iterable[Json]) -> dict[str, str | None]:
    """Creates the pods in turn. Returns the node of every model's pod, once the scheduler has judged them all."""
    for pod in pods:
        stage.cluster.create(PODS, pod)
    deadline = time.monotonic() + _HANG
    while time.monotonic() < deadline:
        found = list(stage.cluster.items(PODS))
        if all("nodeName" in pod["spec"] or verdict_on(pod) for pod in found):
            return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in found}
        time.sleep(0.02)
    raise TimeoutError("the scheduler has not judged every pod")


@contextmanager
def cluster_of(stage: Stage, nodes: list[Json], taken: dict[str, int] | None = None) -> Iterator[None]:
    """`taken` has the GPUs that other people's pods hold, by node."""
    others = [
        {
            "kind": "Pod",
            "metadata": {"name": f"other-{name}"},
            "spec": {
                "nodeName": name,
                "containers": [{"name": "main", "image": "synthetic", "resources": {"limits": {GPU: gpus}}}],
            },
        }
        for name, gpus in (taken or {}).items()
    ]
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": LLM_NAMESPACE}}
    stage.cluster.apply(kinds.NAMESPACE.path(name=LLM_NAMESPACE), namespace)
    with stage.playing(Scenario(nodes, [], others, {}, [])):
        try:
            yield
        finally:
            stage.cluster.delete(PODS, {"gracePeriodSeconds": 0})
