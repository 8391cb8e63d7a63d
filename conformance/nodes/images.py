"""The images that the nodes can pull, under upstream's names, each with its Dockerfile's entrypoint, user and base.

A name's tag is that of the program in it, so a pull fails if a chart moves on and the program does not.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from node_topology.catalog import kserve, monitoring, rate_limit

from ..harness import build, idle, inference, servers
from . import layers
from .layers import Layer, Link

PAUSE = "registry.k8s.io/pause:3.10.1"
TEST_REGISTRY = "registry.example.com"
FLAKY = f"{TEST_REGISTRY}/flaky/vllm:1"
"""vLLM, which the registry denies having for the first seconds after it is asked."""
_NONROOT = "65532:65532"
_DOWNLOAD = (
    "import sys; from kserve_storage import Storage; Storage.download_files(sys.argv[1::2], sys.argv[2::2])"
)


@dataclass(frozen=True)
class Image:
    layers: Sequence[Layer]
    entrypoint: Sequence[str] = ()
    user: str = ""
    env: Mapping[str, str] = field(default_factory=dict)


_Images = dict[str, Callable[[], Image]]


def _static(name: str, program: build.GoProgram, path: str, user: str = _NONROOT, tag: str = "") -> _Images:
    def image() -> Image:
        return Image([*layers.static(), Layer({path: Link(program.path())})], [path], user)

    return {f"{name}:{tag or program.version}": image}


def _pause() -> Image:
    """The cache is not mounted in a pod's sandbox, so this holds its program."""
    own = Layer({"/sleep": Path(servers.need("sleep"))})
    return Image([*layers.libc(), own], ["/sleep", "infinity"], "65535:65535")


def _coredns() -> Image:
    own = Layer({"/coredns": Link(servers.node() / "bin" / "coredns")})
    return Image([*layers.libc(), own], ["/coredns"], _NONROOT)


def _cert_manager(part: str) -> Image:
    """Our start-up of the webhook writes a temporary file, and the pod's root is read-only."""
    path = f"/app/cmd/{part}/{part}"
    own = Layer({path: Link(build.CERT_MANAGER.path())})
    return Image([*layers.static(), own], [path], "1000", {"TMPDIR": "/dev/shm"})


def _cloudnative_pg() -> Image:
    paths = ("/manager", f"/operator/manager_{build.architecture()}")
    return Image(
        [*layers.static(), Layer(dict.fromkeys(paths, Link(build.CNPG.path())))], paths[:1], _NONROOT
    )


def _postgresql() -> Image:
    return Image(layers.shell(), user="26", env={"PATH": f"{servers.postgresql()}/bin:/usr/bin"})


def _keycloak(version: str) -> Image:
    java = Layer({"/usr/bin/java": Link(servers.java() / "lib" / "jvm" / "bin" / "java")})
    home = Layer({"/opt/keycloak": servers.keycloak(version), "/opt/keycloak/data": None}, owner=1000)
    # The quick compiler alone, or two servers would hold two cores for minutes after each start.
    env = {"LANG": "C.UTF-8", "KC_RUN_IN_CONTAINER": "true", "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
    return Image([*layers.shell(), java, home], ["/opt/keycloak/bin/kc.sh"], "1000", env)


def _envoy(version: str) -> _Images:
    def image() -> Image:
        path = "/usr/local/bin/envoy"
        return Image([*layers.libc(), Layer({path: Link(inference.envoy(version))})], [path], _NONROOT)

    return {f"docker.io/envoyproxy/envoy:distroless-v{version}": image}


def _downloader() -> Image:
    path = "/storage-initializer/scripts/initializer-entrypoint"
    script = Layer({path: f"#!{inference.vllm()}/bin/python\n{_DOWNLOAD}\n"})
    env = {"PATH": f"{inference.vllm()}/bin:/usr/bin", "PYTHONPATH": str(inference.downloader())}
    return Image([*layers.shell(), script], [path], "1000", env)


def _vllm() -> Image:
    # The image has a C++ compiler, and this does not, so PyTorch must not compile anything.
    env = inference.vllm_environment() | {"TORCHDYNAMO_DISABLE": "1"} | idle.ENV
    return Image(layers.shell(), ["vllm", "serve"], env=env)


def _valkey() -> Image:
    return Image(layers.shell(), env={"PATH": f"{servers.valkey()}/bin:/usr/bin"})


def _barman_sidecar() -> Image:
    tools, own = inference.backup_tools(), Layer({"/manager": Link(build.BARMAN_PLUGIN.path())})
    return Image(
        [*layers.libc(), own], ["/manager"], "26:26", {"PATH": f"{tools}/bin", "PYTHONPATH": str(tools)}
    )


def _idle(*ports: int, path: str = "/idle", user: str = _NONROOT) -> Image:
    """In place of a program that is not to be had here. It answers its probes, and does nothing else."""
    script = f"#!{inference.vllm()}/bin/python -S\n{idle.SOURCE}\nserve(*{ports})\n"
    return Image([*layers.libc(), Layer({path: script})], [path], user)


def _model_files() -> Image:
    return Image([*layers.shell(), Layer({f"/models/{name}": text for name, text in idle.MODEL.items()})])


def _envoy_gateway(program: build.GoProgram) -> _Images:
    return _static("docker.io/envoyproxy/gateway", program, "/usr/local/bin/envoy-gateway")


def _monitoring(name: str) -> str:
    (reference,) = [one for one in monitoring.ENTRY.images if f"/{name}:" in one]
    return reference


_PLATFORM: _Images = {
    PAUSE: _pause,
    "docker.io/library/debian:12": lambda: Image(layers.shell()),
    "registry.k8s.io/coredns/coredns:v1.8.4": _coredns,
    **_static(
        "docker.io/rancher/local-path-provisioner", build.LOCAL_PATH, "/usr/bin/local-path-provisioner", ""
    ),
    **{
        f"quay.io/jetstack/cert-manager-{part}:{build.CERT_MANAGER.version}": partial(_cert_manager, part)
        for part in ("controller", "cainjector", "webhook", "startupapicheck")
    },
    **_static("quay.io/metallb/controller", build.METALLB, "/controller", ""),
    **_static("quay.io/metallb/speaker", build.SPEAKER, "/speaker", ""),
    f"ghcr.io/cloudnative-pg/cloudnative-pg:{build.CNPG.version[1:]}": _cloudnative_pg,
    f"ghcr.io/cloudnative-pg/postgresql:{servers.POSTGRESQL_VERSION}-system-trixie": _postgresql,
    f"quay.io/keycloak/keycloak:{servers.KEYCLOAK_VERSION}": partial(_keycloak, servers.KEYCLOAK_VERSION),
    **_envoy_gateway(build.ENVOY_GATEWAY),
    **_envoy(inference.ENVOY_VERSION),
    **_static("docker.io/envoyproxy/ai-gateway-controller", build.AI_GATEWAY, "/app", "nonroot:nonroot"),
    **_static("docker.io/envoyproxy/ai-gateway-extproc", build.EXT_PROC, "/app", "nonroot:nonroot"),
    **_static("docker.io/kserve/kserve-controller", build.KSERVE, "/manager"),
    **_static("docker.io/kserve/llmisvc-controller", build.LLMISVC, "/manager"),
    **_static("ghcr.io/llm-d/llm-d-router-endpoint-picker", build.PICKER, "/app/epp", tag="v0.9.0"),
    **_static("registry.k8s.io/lws/lws", build.LWS, "/manager"),
    kserve.DOWNLOAD_IMAGE: _downloader,
    **dict.fromkeys((kserve.VLLM_CPU_IMAGE, kserve.VLLM_CUDA_IMAGE, FLAKY), _vllm),
    kserve.LLM_CUDA_IMAGE: lambda: replace(_vllm(), user="2000"),
    kserve.PROXY_IMAGE: _idle,
    kserve.LLM_SIDECAR_IMAGE: partial(_idle, 8000, path="/app/pd-sidecar"),
    f"{TEST_REGISTRY}/models/idle:1": _model_files,
}
_BACKUPS: _Images = {
    **_static("ghcr.io/cloudnative-pg/plugin-barman-cloud", build.BARMAN_PLUGIN, "/manager"),
    f"ghcr.io/cloudnative-pg/plugin-barman-cloud-sidecar:{build.BARMAN_PLUGIN.version}": _barman_sidecar,
}
_BUDGETS: _Images = {
    **_static(
        "docker.io/envoyproxy/ratelimit",
        build.RATE_LIMIT,
        "/bin/ratelimit",
        tag=rate_limit.SERVICE_IMAGE.rpartition(":")[2],
    ),
    rate_limit.STORE_IMAGE: _valkey,
}
_OPERATOR = "quay.io/prometheus-operator/prometheus"
_MONITORING: _Images = {
    **_static(f"{_OPERATOR}-operator", build.PROMETHEUS_OPERATOR, "/bin/operator", "65534", "v0.93.1"),
    **_static(
        f"{_OPERATOR}-config-reloader",
        build.CONFIG_RELOADER,
        "/bin/prometheus-config-reloader",
        "65534",
        "v0.93.1",
    ),
    **_static("quay.io/prometheus/prometheus", build.PROMETHEUS, "/bin/prometheus", tag="v3.14.0-distroless"),
    **_static(
        "registry.k8s.io/kube-state-metrics/kube-state-metrics",
        build.KUBE_STATE_METRICS,
        "/kube-state-metrics",
        "nobody",
    ),
    _monitoring("alertmanager"): partial(_idle, 9093),
    _monitoring("grafana"): partial(_idle, 3000),
    _monitoring("k8s-sidecar"): _idle,
}
_KEDA: _Images = {
    **_static("ghcr.io/kedacore/keda", build.KEDA, "/keda", tag=build.KEDA.version[1:]),
    **_static(
        "ghcr.io/kedacore/keda-metrics-apiserver",
        build.KEDA_ADAPTER,
        "/keda-adapter",
        tag=build.KEDA.version[1:],
    ),
}
_RELEASED: _Images = {
    **_envoy_gateway(build.RELEASED_ENVOY_GATEWAY),
    **_envoy("1.38.3"),
    "public.ecr.aws/q9t5s3a7/vllm-cpu-release-repo:v0.19.0": _vllm,  # it runs only the idle server
    f"quay.io/keycloak/keycloak:{servers.RELEASED_KEYCLOAK_VERSION}": partial(
        _keycloak, servers.RELEASED_KEYCLOAK_VERSION
    ),
}

GROUPS = {
    "platform": _PLATFORM,
    "backups": _BACKUPS,
    "budgets": _BUDGETS,
    "monitoring": _MONITORING,
    "keda": _KEDA,
    "released": _RELEASED,
}
EVERY = {name: image for group in GROUPS.values() for name, image in group.items()}
