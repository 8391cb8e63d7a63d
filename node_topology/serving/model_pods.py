"""The pods that a model takes, each with its placement. Preflight counts the same specs that KServe gets."""

from dataclasses import dataclass, replace
from typing import Final

from .. import names
from ..catalog import versions
from ..kube.kinds import INFERENCE_SERVICE, LLM_SERVICE
from ..kube.objects import digest, pruned
from ..names import Json
from ..policy import TopologyPolicy
from ..scheduler.terms import expression
from ..settings import ClusterSettings, Gateways, Images, Model
from ..settings.pod import VolumeMount
from ..workloads import Copy, Workload
from . import adapters, binding, cache, download, router_config, secret_variables, sizing, vllm
from .containers import LAST_LOG_LINES, SECCOMP, fixed_resources
from .size import Size as Size
from .weights import Weights
from .workers import has_own_command, with_command

FINGERPRINT_ANNOTATION: Final = "node-topology/pods"
"""On a model's resource. It changes exactly when the serving pods do."""

SIZE_ANNOTATION: Final = "node-topology/size"
"""On a model's resource: its `Size`, as JSON."""

INTERNAL_NAME_ANNOTATION: Final = "node-topology/internal-name"
"""On the resource of a model whose `served_name` has changed: its `internal_name`."""

STOP_FIRST_ANNOTATION: Final = "node-topology/stop-first"
"""On an LLMInferenceService, which has no rollout strategy. Whoever waits for it gives its Deployments this one."""
STOPPED_ANNOTATIONS: Final = {"serving.kserve.io/stop": "true", "node-topology/stopped": "true"}
"""On a model that has left the config and whose room is needed. The second tells it from one stopped by hand."""
STOP_FIRST: Final[Json] = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}

REVISION_VARIABLE: Final = "NODE_TOPOLOGY_REVISION"
COLLECTIONS: Final = {
    LLM_SERVICE.name: LLM_SERVICE.path(names.LLM_NAMESPACE),
    INFERENCE_SERVICE.name: INFERENCE_SERVICE.path(names.PREDICTOR_NAMESPACE),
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


def service(model: Model) -> tuple[str, int]:
    """The name and the port of the Service that KServe makes for it."""
    return (f"{model.name}-kserve-workload-svc", 8000) if model.is_llm else (f"{model.name}-predictor", 80)


def scale_target(model: Model) -> Json:
    """The Deployment that an autoscaler scales."""
    name = f"{model.name}-{'kserve' if model.is_llm else 'predictor'}"
    return {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}


def scaler_annotations(model: Model) -> dict[str, str]:
    """They keep KServe from giving an InferenceService an autoscaler of its own."""
    theirs = model.scales_on_requests and not model.is_llm
    return {"serving.kserve.io/autoscalerClass": "external"} if theirs else {}


def selector(model: Model) -> dict[str, str]:
    """Those that KServe gives to all of the model's pods, its router's too."""
    if model.is_llm:
        return {"app.kubernetes.io/part-of": "llminferenceservice", _NAME: model.name}
    return {names.PREDICTOR_LABEL: model.name}


def metadata(model: Model) -> Json:
    """What the model's resource passes on to its serving pods."""
    return pruned({"labels": dict(model.pod.labels), "annotations": dict(model.pod.annotations)})


def start_seconds(model: Model) -> int:
    """How long a new pod is waited for: half an hour to pull its image and weights, and then vLLM's start."""
    return 1800 + model.startup_timeout


def serving(
    model: Model,
    policy: TopologyPolicy,
    images: Images,
    gateways: Gateways | None = None,
    size: Size | None = None,
    cluster: ClusterSettings | None = None,
) -> list[Pods]:
    drain, weights = (gateways or Gateways()).request_timeout, size.weights if size else None
    found = []
    for path, (workload, count) in workloads(model).items():
        spec = _spec(model, images, cluster or ClusterSettings(), path, drain, weights)
        found.append(Pods(workload, policy.placement(workload) | _stamped(model, spec, size), count, path))
    return found


def workloads(model: Model) -> dict[str, tuple[Workload, int]]:
    """The serving workloads and their pod counts, by path."""
    wanted = {names.HOSTNAME_LABEL: model.node, model.product_label: model.gpu_product}

    def workload(labels: dict[str, str], *, grouped: bool = False, follows: bool = False) -> Workload:
        return Workload(
            model.name,
            names.INFERENCE,
            labels,
            "StatefulSet" if grouped else "Deployment",
            device_taints=model.device_taints,
            pins=pruned(wanted),
            namespace=namespace(model),
            gpus=model.gpus,
            pool=model.pool,
            follows=follows,
        )

    if not model.is_llm:
        return {"predictor": (workload(selector(model)), model.replicas)}
    stages = [("", "", model.replicas, model.workers)]
    if model.prefill:
        stages.append(("prefill.", "-prefill", model.prefill.replicas, model.prefill.workers))
    found = {}
    for prefix, suffix, replicas, workers in stages:
        group = [("template", "-leader", 1), ("worker", "-worker", workers)]
        for field, role, each in group if workers else [("template", "", 1)]:
            labels = {_NAME: model.name, _PART: f"llminferenceservice-workload{role}{suffix}"}
            one = workload(labels, grouped=bool(workers), follows=field == "worker")
            found[prefix + field] = (one, replicas * each)
    if not (within := model.keep_within):
        return found
    parts = [one.labels[_PART] for one, _ in found.values() if model.prefill or not one.follows]
    first = {"matchLabels": {_NAME: model.name}, "matchExpressions": [expression(_PART, "In", *parts)]}
    for path, (one, count) in found.items():
        copy = Copy(within, "peer" if model.prefill else "worker" if one.follows else "leader", first)
        found[path] = (replace(one, copy=copy), count)
    return found


def download_workload(model: Model) -> Workload:
    """The Job that fills the cache. It goes where the model does, since the claim may be tied to that node."""
    (first, _), *_ = workloads(model).values()
    return replace(first, kind="Job", labels={}, gpus=0, copy=None)


def router_workload(model: Model) -> Workload:
    """The router is a platform pod: small, and no reason to take a worker's CPUs. Its preset sets requests."""
    labels = {_NAME: model.name, _PART: "llminferenceservice-router-scheduler"}
    return Workload(
        "model_router",
        labels=labels,
        scalable=True,
        name=f"{model.name}-router",
        namespace=namespace(model),
        cpu="1",
        memory="2Gi",
    )


def router_spec(model: Model, policy: TopologyPolicy, images: Images, gateways: Gateways) -> Json:
    """It holds nothing of the model's source or size: KServe stops all of a router's pods to change any."""
    workload = router_workload(model)
    largest = sizing.to_bytes(gateways.max_request_size) + 2**20  # a body and its headers
    args = [f"--grpc-max-{way}-msg-size={largest}" for way in ("recv", "send")]
    if policy.high_availability and not model.prefill:
        args += ["--config-text", router_config.text()]
    if policy.replicas(workload) > 1:
        # KServe adds the first unless it is there, and only a leader is ready. With the second, all pods serve.
        args += ["--ha-enable-leader-election", "--ha-enable-leader-election=false"]
    container = {
        "name": "main",
        "image": images.mirrored(versions.LLM_ROUTER_IMAGE),
        "args": args,
        # It reports that it is ready while it is still making the TLS key for this port, which takes seconds.
        "startupProbe": {"tcpSocket": {"port": 9002}, "periodSeconds": 1, "failureThreshold": 300},
        # The preset's waits 30 seconds, during which a lone router's model is down.
        "readinessProbe": {
            "grpc": {"port": 9003, "service": "readiness"},
            "initialDelaySeconds": 1,
            "periodSeconds": 2,
            "timeoutSeconds": 5,
        },
    }
    pod = {"containers": [pruned(container)], "imagePullSecrets": images.pull_secrets(model.name)}
    return policy.placement(workload) | pruned(pod)


def parallelism(model: Model, workers: int) -> Json:
    """KServe ships a multi-node preset for data parallelism only."""
    tensor = model.tensor_size
    return {
        **({"tensor": tensor} if tensor > 1 else {}),
        **({"data": workers + 1, "dataLocal": 1} if workers else {}),
    }


def fingerprint(model: Model, pods: list[Pods]) -> str:
    workers = (model.workers, model.prefill.workers if model.prefill else 0)
    return digest([workers, {one.path: one.spec for one in pods}])


def _stamped(model: Model, spec: Json, size: Size | None) -> Json:
    """Marks the server with a digest of what it runs, which tells a new pod from an old one."""
    # KServe copies an InferenceService's annotations to its pods, so a new size restarts them too.
    annotated = size.text() if size and not model.is_llm else None
    unseen: list[object] = [
        model.model,
        model.public_name,
        model.tensor_size,
        secret_variables.revision(model),
        annotated,
    ]
    unseen += [model.pod.labels, model.pod.annotations] if model.pod.labels or model.pod.annotations else []
    unseen += scaler_annotations(model).items()
    stamp = {"name": REVISION_VARIABLE, "value": digest([*unseen, spec])}
    (server,) = spec["containers"]
    return {**spec, "containers": [{**server, "env": [*server.get("env", ()), stamp]}]}


def _spec(
    model: Model, images: Images, cluster: ClusterSettings, path: str, drain: int, weights: Weights | None
) -> Json:
    stage = model.prefill if path.startswith("prefill.") else None
    cpu, memory = (stage and stage.cpu) or model.cpu, (stage and stage.memory) or model.memory
    server, starters = vllm.Server(model, images, cpu, memory, weights, bool(cluster.openshift)), []
    if not model.is_llm:
        container = vllm.predictor_container(server, drain)
    elif model.prefill and path == "template":
        container = vllm.llm_container(server, model.port + 1)  # the sidecar has the model's port
        sidecar = {"name": "llm-d-routing-sidecar", "image": images.of(versions.LLM_SIDECAR_IMAGE)}
        starters.append({**sidecar, "restartPolicy": "Always", **fixed_resources("500m", "256Mi")})
    else:
        container = vllm.llm_container(server, model.port if path.endswith("template") else None)
    if has_own_command(model):
        container = with_command(container, model, drain, leader=path == "template")
    if binding.binds(model):
        container = binding.bound(container, model)
    shared = {"medium": "Memory", "sizeLimit": model.shared_memory or memory}
    volumes: list[Json] = [{"name": "dshm", "emptyDir": shared}]
    if download.is_ours(model):
        volumes += [cache.volume(model)] if model.cache else download.volumes(model, cluster)
        mount = {"name": download.VOLUME, "mountPath": download.FOLDER, "readOnly": True}
        mount |= {"subPath": cache.folder(model)} if model.cache else {}
        container["volumeMounts"] = [*container.get("volumeMounts", ()), mount]
    if model.exclusive_cpus and model.bind_threads is not False:
        # Whole CPUs would pin a download to the first NUMA node, and the kubelet then wants vLLM on that one too.
        cpu = "900m" if cpu == "1" else "1900m"
    if not (model.cache or download.is_mounted(model)) and (download.is_ours(model) or model.is_llm):
        starters.append(download.container(model, images, cluster, cpu, memory, weights))
    if adapters.downloaded(model) and not model.cache:
        starters += adapters.containers(model, images, cluster, cpu, memory)
        volumes += [] if download.is_ours(model) else download.volumes(model, cluster)[1:]
    volumes += [*adapters.volumes(model), *model.pod.volumes]
    if more := [*adapters.mounts(model), *map(_mount, model.pod.volume_mounts)]:
        container["volumeMounts"] = [*container.get("volumeMounts", ()), *more]
    return pruned(
        {
            "serviceAccountName": download.account(model),
            "imagePullSecrets": images.pull_secrets(model.name),
            "securityContext": SECCOMP,  # for the containers that KServe adds
            "enableServiceLinks": False,  # a Service named vllm would set VLLM_PORT to a URL, which stops vLLM
            "runtimeClassName": model.runtime_class,
            # The presets give vLLM this, less the pause before it is stopped and five seconds, to finish its calls.
            "terminationGracePeriodSeconds": drain + vllm.PRE_STOP_SECONDS + 5,
            "initContainers": starters,
            "containers": [container | LAST_LOG_LINES],
            "volumes": volumes,
        }
    )


def _mount(mount: VolumeMount) -> Json:
    fields = {"subPath": mount.sub_path, "readOnly": mount.read_only or None}
    return {"name": mount.name, "mountPath": mount.mount_path, **pruned(fields)}
