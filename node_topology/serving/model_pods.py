"""The pods that a model takes, each with its placement. Preflight counts the same specs that KServe gets."""

import hashlib
import json
from dataclasses import dataclass
from typing import Final

from .. import names
from ..catalog import versions
from ..kube import quantity
from ..kube.objects import pruned
from ..names import Json
from ..policy import TopologyPolicy
from ..settings import Images, Model
from ..workloads import Workload
from . import vllm

FINGERPRINT_ANNOTATION: Final = "node-topology/pods"
"""On a model's resource. It changes exactly when the serving pods do."""

REVISION_VARIABLE: Final = "NODE_TOPOLOGY_REVISION"
COLLECTIONS: Final = {
    "LLMInferenceService": f"/apis/serving.kserve.io/v1alpha2/namespaces/{names.LLM_NAMESPACE}/llminferenceservices",
    "InferenceService": f"/apis/serving.kserve.io/v1beta1/namespaces/{names.PREDICTOR_NAMESPACE}/inferenceservices",
}
_NAME, _PART = "app.kubernetes.io/name", "app.kubernetes.io/component"


@dataclass(frozen=True)
class Pods:
    """`count` pods of one spec. For a model, `path` is where its resource takes the spec."""

    workload: Workload
    spec: Json
    count: int
    path: str = ""


def namespace(model: Model) -> str:
    return names.LLM_NAMESPACE if model.is_llm else names.PREDICTOR_NAMESPACE


def account(model: Model) -> str | None:
    """The ServiceAccount through which KServe finds the model's credentials."""
    return f"{model.name}-source" if model.hf_token or model.s3 else None


def serving(model: Model, policy: TopologyPolicy, images: Images) -> list[Pods]:
    return [
        Pods(workload, policy.placement(workload) | _stamped(model, _spec(model, images, path)), count, path)
        for path, (workload, count) in workloads(model).items()
    ]


def workloads(model: Model) -> dict[str, tuple[Workload, int]]:
    """The serving workloads and their pod counts, by path."""
    wanted = {names.HOSTNAME_LABEL: model.node, model.product_label: model.gpu_product}

    def workload(labels: dict[str, str], *, grouped: bool = False) -> Workload:
        return Workload(
            model.name,
            names.INFERENCE,
            labels,
            "StatefulSet" if grouped else "Deployment",
            device_taints=model.device_taints,
            pins=pruned(wanted),
            namespace=namespace(model),
        )

    if not model.is_llm:
        return {"predictor": (workload({"serving.kserve.io/inferenceservice": model.name}), model.replicas)}
    stages = [("", "", model.replicas, model.workers)]
    if model.prefill:
        stages.append(("prefill.", "-prefill", model.prefill.replicas, model.prefill.workers))
    found = {}
    for prefix, suffix, replicas, workers in stages:
        roles = (
            [("template", "-leader", 1), ("worker", "-worker", workers)] if workers else [("template", "", 1)]
        )
        for field, role, each in roles:
            labels = {_NAME: model.name, _PART: f"llminferenceservice-workload{role}{suffix}"}
            found[prefix + field] = (workload(labels, grouped=bool(workers)), replicas * each)
    return found


def router_workload(model: Model) -> Workload:
    """The router is a platform pod: small, and no reason to take a worker's CPUs. Its preset sets requests."""
    labels = {_NAME: model.name, _PART: "llminferenceservice-router-scheduler"}
    return Workload(
        "model_router",
        labels=labels,
        name=f"{model.name}'s router",
        namespace=namespace(model),
        cpu="1",
        memory="2Gi",
    )


def router_spec(model: Model, policy: TopologyPolicy, images: Images) -> Json:
    container = pruned({"name": "main", "image": images.mirrored(versions.LLM_ROUTER_IMAGE)})
    return {**policy.placement(router_workload(model)), "containers": [container]}


def parallelism(model: Model, workers: int) -> Json:
    """KServe ships a multi-node preset for data parallelism only."""
    tensor = vllm.tensor_size(model)
    return {
        **({"tensor": tensor} if tensor > 1 else {}),
        **({"data": workers + 1, "dataLocal": 1} if workers else {}),
    }


def fingerprint(model: Model, pods: list[Pods]) -> str:
    workers = (model.workers, model.prefill.workers if model.prefill else 0)
    return digest([workers, {one.path: one.spec for one in pods}])


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _stamped(model: Model, spec: Json) -> Json:
    """Marks the server with a digest of what it runs, which tells a new pod from an old one."""
    stamp = {
        "name": REVISION_VARIABLE,
        "value": digest([model.model, model.public_name, vllm.tensor_size(model), spec]),
    }
    (server,) = spec["containers"]
    return {**spec, "containers": [{**server, "env": [*server.get("env", ()), stamp]}]}


def _spec(model: Model, images: Images, path: str) -> Json:
    spec: Json = {"serviceAccountName": account(model)}
    if not model.is_llm:
        spec["containers"] = [vllm.predictor_container(model, images)]
        spec["volumes"] = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
        return pruned(spec)
    stage = model.prefill if path.startswith("prefill.") else None
    cpu, memory = (stage and stage.cpu) or model.cpu, (stage and stage.memory) or model.memory
    spec["containers"] = [vllm.llm_container(model, images, cpu, memory, probed=path.endswith("template"))]
    # The kubelet pins a pod only if every container of it, these too, has requests equal to limits.
    spec["initContainers"] = []
    if model.prefill and path == "template":
        sidecar = {"name": "llm-d-routing-sidecar", "image": images.of(versions.LLM_SIDECAR_IMAGE)}
        spec["initContainers"].append({**sidecar, "restartPolicy": "Always", **_fixed("500m", "256Mi")})
    if not model.claim:
        download = _fixed(min(cpu, "1", key=quantity.parse), min(memory, "4Gi", key=quantity.parse))
        spec["initContainers"].append({"name": "storage-initializer", **download})
    return pruned(spec)


def _fixed(cpu: str, memory: str) -> Json:
    return {"resources": {key: {"cpu": cpu, "memory": memory} for key in ("requests", "limits")}}
