"""The vLLM container of a model: its image, arguments, environment, probes and resources, for either kind."""

import json
import math
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from ..catalog import versions
from ..kube import canonical, quantity
from ..kube.objects import pruned
from ..names import Json
from ..settings import Images, Model
from ..settings.base import SecretText
from . import adapters, binding, download, secret_variables, sizing
from .containers import RESTRICTED, literal
from .weights import Weights

PRE_STOP_SECONDS: Final = 15
"""A stopping pod goes on taking requests this long, while the gateway learns that it is going. The presets' own."""

_KV_FLAG = "--kv-transfer-config"
_PROBE_SECONDS = 5
_USER = 1000
# PyTorch looks up the name of its user, and vLLM's images have none for this id.
_AS_USER = {"USER": "nonroot", "TORCHINDUCTOR_CACHE_DIR": "/tmp/torch"}


@dataclass(frozen=True)
class Server:
    """One vLLM of a model. A prefill pod's has its own `cpu` and `memory`."""

    model: Model
    images: Images
    cpu: str
    memory: str
    weights: Weights | None
    openshift: bool = False

    @property
    def user(self) -> Json:
        """As a securityContext has it. OpenShift assigns one itself, and refuses any other."""
        return pruned({"runAsUser": self.model.run_as_user or (None if self.openshift else _USER)})


def predictor_container(server: Server, drain_seconds: int) -> Json:
    """An InferenceService's own container."""
    model = server.model
    args = [f"--served-model-name={model.public_name}", f"--port={model.port}"]
    if model.tensor_size > 1:
        args.append(f"--tensor-parallel-size={model.tensor_size}")
    if not model.image:  # another image may be older than the flag
        args.append(f"--shutdown-timeout={drain_seconds}")
    needs = _resources(server)
    # KServe gives a container with no CPU limit a limit of 1, which is below most requests.
    needs["limits"].setdefault("cpu", canonical.cpu(f"{2 * quantity.parse(server.cpu)}m"))
    env = {} if download.is_ours(model) else {"STORAGE_URI": model.model}
    # Somebody's own image, or the files on their claim, may work only for the image's user.
    as_user = model.run_as_user or server.openshift or not (model.image or model.claim)
    return {
        "name": "kserve-container",
        "image": _image(server, versions.VLLM_CUDA_IMAGE),
        "command": ["vllm", "serve", download.FOLDER],
        "args": [*map(literal, (*args, *_arguments(server))), *_users_arguments(model, literal, "$({})")],
        "env": _environment(server, {**env, **_AS_USER, "HOME": "/tmp"} if as_user else env),
        **({"securityContext": RESTRICTED | server.user} if as_user else {}),
        "ports": [{"containerPort": model.port, "protocol": "TCP"}],
        "lifecycle": {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS}}},
        **_probes(model, model.port),
        "resources": needs,
        "volumeMounts": [{"name": "dshm", "mountPath": "/dev/shm"}],
    }


def llm_container(server: Server, probed_port: int | None) -> Json:
    """What an LLMInferenceService's pod lays over the container `main` of KServe's preset."""
    model = server.model
    args = [*map(_for_eval, _arguments(server)), *_users_arguments(model, _for_eval, literal('"${}"'))]
    # The preset refuses root, which is most images' user.
    as_user = model.run_as_user or server.openshift or model.image or not model.gpus
    env = _environment(server, _AS_USER if as_user else {})
    if model.prefill:
        # The presets' sidecar hands requests over by NIXL, but they do not turn it on in vLLM.
        if _KV_FLAG not in model.flags:
            args += [_KV_FLAG, _for_eval(json.dumps({"kv_connector": "NixlConnector", "kv_role": "kv_both"}))]
        if (host := "VLLM_NIXL_SIDE_CHANNEL_HOST") not in model.env:
            env.append({"name": host, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
    return pruned(
        {
            "name": "main",
            "image": _image(server, versions.LLM_CUDA_IMAGE),
            "args": args,
            "env": env,
            "resources": _resources(server),
            "securityContext": {"runAsNonRoot": True, **server.user} if as_user else None,
            **(_probes(model, probed_port) if probed_port else {}),
        }
    )


def _image(server: Server, for_gpus: str) -> str:
    return server.model.image or server.images.of(for_gpus if server.model.gpus else versions.VLLM_CPU_IMAGE)


def _arguments(server: Server) -> list[str]:
    model, own = server.model, {}
    if model.task != "chat":
        own["--runner"] = "pooling"
    if model.max_model_len:
        own["--max-model-len"] = str(model.max_model_len)
    elif sizing.has_auto_length(model, server.weights):
        own["--max-model-len"] = "auto"
    # AI Gateway asks for a stream's usage only in chat, so a streamed completion would cost nothing.
    switches = ["--enable-force-include-usage"] if model.always_report_usage else []
    switches += ["--enable-auto-tool-choice"] if model.tool_parser else []
    own |= pruned({"--tool-call-parser": model.tool_parser, "--reasoning-parser": model.reasoning_parser})
    own |= adapters.options(model, server.weights)
    return [
        # It replaces the flag that came before it. vLLM's replies carry the first name.
        *(["--served-model-name", model.public_name, model.vllm_name] if model.is_renamed else ()),
        *adapters.modules(model),
        *(f"{flag}={value}" for flag, value in own.items() if flag not in model.flags),
        *(flag for flag in switches if flag not in model.flags),
    ]


def _users_arguments(model: Model, escape: Callable[[str], str], reference: str) -> list[str]:
    """A secret argument is in a variable, whose name goes into `reference`."""
    return [
        reference.format(secret_variables.argument_variable(index))
        if isinstance(arg, SecretText)
        else escape(arg)
        for index, arg in enumerate(model.args)
    ]


def _for_eval(argument: str) -> str:
    """KServe's presets pass their arguments through the shell's `eval`."""
    return literal(shlex.quote(argument))


def _probes(model: Model, port: int) -> Json:
    """The presets allow ten minutes to start and one second to answer, and a large or busy model takes more."""

    def probe(failures: int) -> Json:
        timing = {"periodSeconds": _PROBE_SECONDS, "timeoutSeconds": _PROBE_SECONDS}
        return {"httpGet": {"path": "/health", "port": port}, **timing, "failureThreshold": failures}

    return {
        "startupProbe": probe(math.ceil(model.startup_timeout / _PROBE_SECONDS)),
        "readinessProbe": probe(6),
        "livenessProbe": probe(36),
    }


def _resources(server: Server) -> Json:
    model = server.model
    fixed = {"memory": server.memory, **{f"hugepages-{size}": n for size, n in model.huge_pages.items()}}
    if model.device:
        fixed[model.device] = str(model.gpus)
    requests = {"cpu": server.cpu, **fixed}
    limits = dict(requests) if model.exclusive_cpus else fixed
    if disk := sizing.disk(model, server.weights):
        requests["ephemeral-storage"] = canonical.size(disk)
    return {"requests": requests, "limits": limits}


def _environment(server: Server, own: dict[str, str]) -> list[Json]:
    model = server.model
    # Above the hour that Envoy keeps an idle connection, or a request could meet vLLM closing it.
    own = {"VLLM_HTTP_TIMEOUT_KEEP_ALIVE": "3700", **own}
    if not model.gpus:
        if sizing.CACHE_FLAG not in model.flags:  # the variable would override it
            cache = sizing.cpu_cache(model, server.memory, sizing.needs(model, server.weights))
            own[sizing.CACHE_VARIABLE] = str(cache)
        # Left alone, vLLM binds a thread to every core of the node, whatever the pod asked for.
        if model.env.get(binding.VARIABLE, "nobind") == "nobind":
            threads = max(1, quantity.parse(server.cpu) // 1000 // model.tensor_size)
            own |= {binding.VARIABLE: "nobind", "OMP_NUM_THREADS": str(threads)}
    return secret_variables.environment(model, own | model.env | secret_variables.of_arguments(model))
