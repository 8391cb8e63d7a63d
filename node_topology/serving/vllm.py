"""The vLLM container of a model: its image, arguments, environment and resources, for either kind."""

import json
import shlex

from ..catalog import versions
from ..kube import canonical, quantity
from ..kube.objects import pruned
from ..names import Json
from ..settings import Images, Model

PREDICTOR_PORT = 8080
_GIB = quantity.parse("1Gi")
_KV_FLAG = "--kv-transfer-config"


def predictor_container(model: Model, images: Images) -> Json:
    """An InferenceService's own container. KServe downloads STORAGE_URI to /mnt/models."""
    args = [f"--served-model-name={model.public_name}", f"--port={PREDICTOR_PORT}"]
    if (tensor := tensor_size(model)) > 1:
        args.append(f"--tensor-parallel-size={tensor}")
    needs = resources(model, model.cpu, model.memory)
    # KServe gives a container with no CPU limit a limit of 1, which is below most requests.
    needs["limits"].setdefault("cpu", canonical.cpu(f"{2 * quantity.parse(model.cpu)}m"))
    health = {"httpGet": {"path": "/health", "port": PREDICTOR_PORT}, "timeoutSeconds": 5}
    return {
        "name": "kserve-container",
        "image": model.image
        or images.of(versions.VLLM_CUDA_IMAGE if model.gpus else versions.VLLM_CPU_IMAGE),
        "command": ["vllm", "serve", "/mnt/models"],
        "args": [_literal(arg) for arg in (*args, *model.args)],
        "env": _environment(model, {"STORAGE_URI": model.model}),
        "ports": [{"containerPort": PREDICTOR_PORT, "protocol": "TCP"}],
        "startupProbe": {**health, "periodSeconds": 10, "failureThreshold": 180},
        "readinessProbe": health,
        "resources": needs,
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }


def llm_container(model: Model, images: Images, cpu: str, memory: str, *, probed: bool) -> Json:
    """What an LLMInferenceService's pod lays over the container `main` of KServe's preset."""
    args, env = list(model.args), _environment(model, {})
    if model.prefill:
        # The presets' sidecar hands requests over by NIXL, but they do not turn it on in vLLM.
        if not any(arg.startswith(_KV_FLAG) for arg in args):
            args += [_KV_FLAG, json.dumps({"kv_connector": "NixlConnector", "kv_role": "kv_both"})]
        if (host := "VLLM_NIXL_SIDE_CHANNEL_HOST") not in model.env:
            env.append({"name": host, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
    container = {
        "name": "main",
        "image": model.image or images.of(versions.LLM_CUDA_IMAGE if model.gpus else versions.VLLM_CPU_IMAGE),
        # The preset passes its arguments through the shell's `eval`.
        "args": [_literal(shlex.quote(arg)) for arg in args],
        "env": env,
        "resources": resources(model, cpu, memory),
    }
    if model.image or not model.gpus:  # the preset refuses root, which is most images' user
        container["securityContext"] = {"runAsNonRoot": True, "runAsUser": 1000}
        container["env"] = [
            *env,
            *_missing(model, {"USER": "nonroot", "TORCHINDUCTOR_CACHE_DIR": "/tmp/torch"}),
        ]
    if probed and not model.gpus:  # a busy CPU server misses the preset's one-second timeout
        container["readinessProbe"] = {
            "httpGet": {"path": "/health", "port": 8000},
            "timeoutSeconds": 5,
            "periodSeconds": 10,
            "failureThreshold": 3,
        }
    return pruned(container)


def tensor_size(model: Model) -> int:
    # MIG slices cannot talk to one another, so they are not split over by default.
    return model.tensor_parallel or (model.gpus if model.gpus and not model.mig else 1)


def resources(model: Model, cpu: str, memory: str) -> Json:
    fixed = {"memory": memory, **{f"hugepages-{size}": amount for size, amount in model.huge_pages.items()}}
    if model.device:
        fixed[model.device] = str(model.gpus)
    return {
        "requests": {"cpu": cpu, **fixed},
        "limits": {"cpu": cpu, **fixed} if model.exclusive_cpus else fixed,
    }


def _environment(model: Model, own: dict[str, str]) -> list[Json]:
    if not model.gpus:  # the cache comes out of the pod's memory, beside the weights
        own["VLLM_CPU_KVCACHE_SPACE"] = str(max(1, quantity.parse(model.memory) // _GIB // 4))
    return [
        *_missing(model, own),
        *(pruned({"name": k, "value": _literal(v)}) for k, v in sorted(model.env.items())),
    ]


def _missing(model: Model, defaults: dict[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in defaults.items() if name not in model.env]


def _literal(text: str) -> str:
    """The kubelet expands $(NAME) in arguments and values, and turns $$ into $."""
    return text.replace("$", "$$")
