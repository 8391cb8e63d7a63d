"""The container images that the suite can run, each as the files that it would hold."""

import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import build, inference, servers

HUB_PORT, S3_PORT, PROMETHEUS_PORT = 8800, 8801, 19090
AHEAD_OF_THEIR_CRDS = ("cnpg-system", "metallb-system")
"""With no image to pull, the operators in these namespaces can start before their charts' CRDs, and then restart."""
_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass(frozen=True)
class Image:
    repository: str  # the end of the image's name, without registry or tag
    version: str  # which the tag must hold, so that a chart cannot move on without us
    entrypoint: tuple[str, ...]
    files: Mapping[str, Path]
    dials: tuple[int, ...] = ()  # ports that it reaches on other pods or Services
    env: Mapping[str, str] = field(default_factory=lambda: {"PATH": _PATH})
    user: int = 65532
    adapt: Callable[[list[str]], list[str]] = list  # changes the command line of a substitute


def catalogue(scratch: Path) -> tuple[Image, ...]:
    manager = ("/manager",)
    return (
        *(
            _static(f"cert-manager-{name}", build.CERT_MANAGER, ("/app/cert-manager", name))
            for name in ("controller", "cainjector", "webhook", "startupapicheck")
        ),
        _static("kserve/kserve-controller", build.KSERVE, manager),
        _static("kserve/llmisvc-controller", build.LLMISVC, manager),
        _static("metallb/controller", build.METALLB, ("/controller",)),
        _static("lws/lws", build.LWS, manager),
        _envoy_gateway(build.ENVOY_GATEWAY),
        _static("envoyproxy/ai-gateway-controller", build.AI_GATEWAY, ("/app",)),
        Image(
            "cloudnative-pg/cloudnative-pg",
            build.CNPG.version.removeprefix("v"),
            manager,
            {"/manager": build.CNPG.path(), f"/operator/manager_{build.architecture()}": build.CNPG.path()},
            dials=(8000, 9090),
        ),
        _postgresql(),
        keycloak(scratch, servers.KEYCLOAK_VERSION),
    )


def released(scratch: Path) -> tuple[Image, ...]:
    """The images whose pins have moved since the last release."""
    return _envoy_gateway(build.RELEASED_ENVOY_GATEWAY), keycloak(scratch, servers.RELEASED_KEYCLOAK_VERSION)


def serving() -> tuple[Image, ...]:
    """The images on a request's path."""
    prefix, downloader = inference.vllm(), inference.downloader()
    python = _system() | {str(prefix): prefix}
    script = (
        "import sys; from kserve_storage import Storage; Storage.download_files(sys.argv[1:2], sys.argv[2:3])"
    )
    return (
        Image(
            "envoyproxy/envoy",
            f"distroless-v{inference.ENVOY_VERSION}",
            ("/envoy/envoy",),
            _system() | {"/envoy/envoy": inference.envoy()},
            dials=(80, 443, 8000, 8080, 8081, 9002, 18000),
            env={"PATH": "/envoy"},
        ),
        _static("envoyproxy/ai-gateway-extproc", build.EXT_PROC, ("/app",)),
        Image(
            "llm-d/llm-d-router-endpoint-picker",
            "v0.9.0",
            ("/app/epp",),
            _system() | {"/app/epp": build.PICKER.path()},
            dials=(8000,),
            adapt=_for_the_picker,
        ),
        Image(
            "kserve/storage-initializer",
            f"v{inference.DOWNLOADER_VERSION}",
            (f"{prefix}/bin/python", "-c", script),
            python | {"/storage": downloader},
            dials=(HUB_PORT,),
            env={"PYTHONPATH": "/storage", "PATH": f"{prefix}/bin"},
            user=1000,
        ),
        Image(
            "vllm/vllm-openai-cpu",
            f"v{inference.VLLM_VERSION}",
            ("vllm", "serve"),
            python | {"/sys": Path("/sys")},
            env=vllm_environment(),
            user=1000,
        ),
    )


def operating() -> tuple[Image, ...]:
    """The images behind budgets, backups and monitoring. Those of Grafana and Alertmanager are not run."""
    python, valkey, tools = inference.vllm(), servers.valkey(), inference.backup_tools()
    sidecar = _static(
        "cloudnative-pg/plugin-barman-cloud-sidecar", build.BARMAN_PLUGIN, ("/manager",), (S3_PORT,)
    )
    prometheus = _static("prometheus/prometheus", build.PROMETHEUS, ("/bin/prometheus",))
    reloader = _static(
        "/prometheus-config-reloader", build.CONFIG_RELOADER, ("/bin/prometheus-config-reloader",)
    )
    return (
        _static("envoyproxy/ratelimit", build.RATE_LIMIT, ("/bin/ratelimit",), (6379, 18001)),
        Image(
            "valkey/valkey",
            servers.VALKEY_VERSION,
            (),
            _system() | {str(valkey): valkey},
            env={"PATH": f"{valkey}/bin"},
        ),
        _static("cloudnative-pg/plugin-barman-cloud", build.BARMAN_PLUGIN, ("/manager",)),
        replace(
            sidecar,
            files=_system() | {str(python): python, "/tools": tools, **sidecar.files},
            env={"PATH": f"/tools/bin:{_PATH}", "PYTHONPATH": "/tools"},
            user=26,
        ),
        _static("prometheus-operator/prometheus-operator", build.PROMETHEUS_OPERATOR, ("/bin/operator",)),
        _static("kube-state-metrics/kube-state-metrics", build.KUBE_STATE_METRICS, ("/kube-state-metrics",)),
        replace(reloader, adapt=_off_the_scraped_ports),
        replace(prometheus, adapt=_off_the_scraped_ports, dials=(1064, 8000, 8080, 9000, 9090, 9187, 19001)),
    )


def _off_the_scraped_ports(words: list[str]) -> list[str]:
    """A pod cannot both listen on a port and have it relayed to other pods."""
    return [word.replace(":9090", f":{PROMETHEUS_PORT}").replace(":8080", ":18080") for word in words]


def vllm_environment() -> dict[str, str]:
    prefix = inference.vllm()
    return {
        "PATH": f"{prefix}/bin:{_PATH}",
        "LD_PRELOAD": f"{prefix}/lib/libtcmalloc_minimal.so.4:{prefix}/lib/libiomp5.so",  # as its image does
        "VLLM_HOST_IP": "127.0.0.1",
        "VLLM_NO_USAGE_STATS": "1",
    }


def _for_the_picker(words: list[str]) -> list[str]:
    """Without the flags and the scorer that only llm-d has. Polling twenty times a second would take a core."""
    scorer = re.compile(r"^ *- (type: no-hit-lru-scorer|pluginRef: no-hit-lru-scorer\s+weight: \d+)\n", re.M)
    kept = [scorer.sub("", word) for word in words if not word.startswith("--grpc-max-")]
    return [*kept, "--refresh-metrics-interval=1s", "--metrics-staleness-threshold=30s"]


def find(images: tuple[Image, ...], reference: str) -> Image | None:
    name, _, tag = reference.partition("@")[0].rpartition(":")
    named = [image for image in images if name.endswith(image.repository)]
    return max(named, key=lambda image: image.version == tag, default=None)


def _static(
    repository: str, program: build.GoProgram, entrypoint: tuple[str, ...], dials: tuple[int, ...] = ()
) -> Image:
    return Image(repository, program.version, entrypoint, {entrypoint[0]: program.path()}, dials)


def _envoy_gateway(program: build.GoProgram) -> Image:
    return _static("envoyproxy/gateway", program, ("/usr/local/bin/envoy-gateway",), dials=(1063,))


def _postgresql() -> Image:
    prefix = servers.postgresql()
    files = _system() | {str(prefix): prefix}
    env = {"PATH": f"{prefix}/bin:{_PATH}"}
    return Image("cloudnative-pg/postgresql", servers.POSTGRESQL_VERSION, (), files, env=env, user=26)


def keycloak(scratch: Path, version: str) -> Image:
    # Keycloak writes its build into its own folder. Pods share one copy, so only the first one builds.
    home = Path(shutil.copytree(servers.keycloak(version), scratch / f"keycloak-{version}"))
    java = servers.java_home()
    files = _system() | {str(java): java, "/opt/keycloak": home}
    # The quick compiler alone, since these servers are started often and asked little.
    env = {"PATH": f"{java}/bin:{_PATH}", "LANG": "C.UTF-8", "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
    entrypoint = ("/opt/keycloak/bin/kc.sh",)
    return Image("keycloak/keycloak", version, entrypoint, files, (5432, 8080), env, user=1000)


def _system() -> dict[str, Path]:
    """This machine's shell and libraries, as a base image."""
    patterns = ("usr", "bin", "lib", "lib64", "etc/alternatives", "etc/java*", "etc/ld.so.cache", "etc/ssl")
    return {str(path): path for pattern in patterns for path in Path("/").glob(pattern)}
