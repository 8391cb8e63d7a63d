"""The real operators and the container runtime, built from their Go modules at the charts' versions, and cached.

The two programs under go/ are ours. They take their dependencies' versions from the module that they use.
"""

import hashlib
import platform
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from node_topology.sandbox import cache, programs


@dataclass(frozen=True)
class GoProgram:
    name: str
    module: str
    version: str
    package: str | None = None  # without one, our own go/<name>/main.go
    tags: tuple[str, ...] = ()

    def path(self) -> Path:
        """Builds it, the first time."""
        if self.package:
            return programs.go_build(
                self.name,
                self.module,
                self.version,
                package=self.package,
                tags=self.tags,
                replacements=True,
                minutes=5,
            )
        main = (Path(__file__).parent / "go" / self.name / "main.go").read_text()
        name = f"{self.name}-{hashlib.sha256(main.encode()).hexdigest()[:8]}"
        return programs.go_build(name, self.module, self.version, main=main)


CONTAINERD = GoProgram(
    "containerd",
    "github.com/containerd/containerd/v2",
    "v2.2.10",
    "cmd/containerd",
    ("no_btrfs", "no_devmapper", "no_zfs", "no_tracing"),
)
SHIM = replace(CONTAINERD, name="containerd-shim-runc-v2", package="cmd/containerd-shim-runc-v2")
LOCAL_PATH = GoProgram("local-path-provisioner", "github.com/rancher/local-path-provisioner", "v0.0.37", ".")
# It enforces NetworkPolicies with iptables alone. This version has known security flaws, so it is for tests only.
KUBE_ROUTER = GoProgram(
    "kube-router", "github.com/cloudnativelabs/kube-router/v2", "v2.1.0", "cmd/kube-router"
)
KSERVE = GoProgram("kserve-manager", "github.com/kserve/kserve", "v0.20.0", "cmd/manager")
LLMISVC = GoProgram("kserve-llmisvc", KSERVE.module, KSERVE.version, "cmd/llmisvc")
LWS = GoProgram("lws", "sigs.k8s.io/lws", "v0.8.0", "cmd")
ENVOY_GATEWAY = GoProgram("envoy-gateway", "github.com/envoyproxy/gateway", "v1.9.0", "cmd/envoy-gateway")
RELEASED_ENVOY_GATEWAY = replace(ENVOY_GATEWAY, version="v1.8.3")  # what the upgrade scenario starts from
AI_GATEWAY = GoProgram("ai-gateway", "github.com/envoyproxy/ai-gateway", "v1.0.0", "cmd/controller")
CNPG = GoProgram("cloudnative-pg", "github.com/cloudnative-pg/cloudnative-pg", "v1.30.0", "cmd/manager")
METALLB = GoProgram("metallb", "go.universe.tf/metallb", "v0.16.1", "controller")
SPEAKER = replace(METALLB, name="metallb-speaker", package="speaker")
CERT_MANAGER = GoProgram("cert_manager", "github.com/cert-manager/cert-manager", "v1.21.1")
EXT_PROC = GoProgram("extproc", AI_GATEWAY.module, AI_GATEWAY.version, "cmd/extproc")
# llm-d's router is built on this picker. Its own module is not to be had at the version of KServe's presets.
PICKER = GoProgram("epp", "sigs.k8s.io/gateway-api-inference-extension", "v1.5.0")
# At the version in Envoy Gateway's go.mod. The commit of its image is not to be had as a module.
RATE_LIMIT = GoProgram(
    "ratelimit", "github.com/envoyproxy/ratelimit", "v1.4.1-0.20260122083618-3fb702589d36", "src/service_cmd"
)
BARMAN_PLUGIN = GoProgram(
    "barman-plugin", "github.com/cloudnative-pg/plugin-barman-cloud", "v0.13.0", "cmd/manager"
)
KUBE_STATE_METRICS = GoProgram("kube-state-metrics", "k8s.io/kube-state-metrics/v2", "v2.20.0", ".")
PROMETHEUS_OPERATOR = GoProgram(
    "prometheus-operator", "github.com/prometheus-operator/prometheus-operator", "v0.93.0", "cmd/operator"
)
CONFIG_RELOADER = replace(
    PROMETHEUS_OPERATOR, name="config-reloader", package="cmd/prometheus-config-reloader"
)
# Version 3.14.0, without the clouds' service discovery, which is most of its build.
PROMETHEUS = GoProgram(
    "prometheus",
    "github.com/prometheus/prometheus",
    "v0.314.0",
    "cmd/prometheus",
    ("remove_all_sd", "enable_kubernetes_sd"),
)
KEDA = GoProgram("keda", "github.com/kedacore/keda/v2", "v2.20.2", "cmd/operator")
KEDA_ADAPTER = replace(KEDA, name="keda-adapter", package="cmd/adapter")
_PULUMI, _PULUMI_VERSION = "github.com/pulumi/pulumi", "v3.277.0"


def current_pulumi() -> Path:
    """Today's CLI. Its Python language host is not published as a module, so the sandbox's own stands beside it."""

    def assemble(folder: Path) -> None:
        shutil.copytree(programs.find("pulumi").parent, folder, ignore=shutil.ignore_patterns("pulumi"))
        stamp = f"-X {_PULUMI}/sdk/v3/go/common/version.Version={_PULUMI_VERSION}"
        built = programs.go_build(
            "pulumi",
            f"{_PULUMI}/pkg/v3",
            _PULUMI_VERSION,
            package="cmd/pulumi",
            ldflags=[stamp],
            replacements=True,
            minutes=10,
        )
        shutil.copy(built, folder)

    return cache.entry(f"programs/pulumi-with-host-{_PULUMI_VERSION}", assemble) / "pulumi"


def architecture() -> str:
    """This machine's, as Go spells it."""
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
