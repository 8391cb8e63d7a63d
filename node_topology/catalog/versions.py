"""Every pin: the upstream charts, the images that we name ourselves, and the oldest Kubernetes."""

from dataclasses import dataclass
from typing import Final

from ..names import AI_GATEWAY_NAMESPACE, GATEWAY_NAMESPACE


@dataclass(frozen=True)
class Chart:
    name: str
    version: str
    source: str
    """An oci:// folder, or a Helm repository's URL."""
    release: str
    namespace: str
    service: str
    """The key of its settings."""


_ENVOY: Final = "oci://docker.io/envoyproxy"


def _kserve(name: str, release: str) -> Chart:
    # The namespace is fixed: KServe's presets and its conversion webhook name it.
    return Chart(name, "v0.20.0", "oci://ghcr.io/kserve/charts", release, "kserve", "kserve")


CERT_MANAGER: Final = Chart(
    "cert-manager", "v1.21.1", "oci://quay.io/jetstack/charts", "cert-manager", "cert-manager", "cert_manager"
)
METALLB: Final = Chart(
    "metallb", "0.16.1", "https://metallb.github.io/metallb", "metallb", "metallb-system", "metallb"
)
CLOUDNATIVE_PG: Final = Chart(
    "cloudnative-pg", "0.29.0", "https://cloudnative-pg.github.io/charts", "cnpg", "cnpg-system", "postgresql"
)
GATEWAY_CRDS: Final = Chart(
    "gateway-crds-helm", "v1.8.3", _ENVOY, "eg-crds", GATEWAY_NAMESPACE, "envoy_gateway"
)
GATEWAY: Final = Chart("gateway-helm", "v1.8.3", _ENVOY, "eg", GATEWAY_NAMESPACE, "envoy_gateway")
AI_GATEWAY_CRDS: Final = Chart(
    "ai-gateway-crds-helm", "v1.0.0", _ENVOY, "aieg-crd", AI_GATEWAY_NAMESPACE, "envoy_ai_gateway"
)
AI_GATEWAY: Final = Chart(
    "ai-gateway-helm", "v1.0.0", _ENVOY, "aieg", AI_GATEWAY_NAMESPACE, "envoy_ai_gateway"
)
KSERVE_CRDS: Final = _kserve("kserve-crd", "kserve-crd")
KSERVE_LLM_CRDS: Final = _kserve("kserve-llmisvc-crd", "kserve-llmisvc-crd")
KSERVE: Final = _kserve("kserve-resources", "kserve")
KSERVE_LLM: Final = _kserve("kserve-llmisvc-resources", "llmisvc")
KSERVE_PRESETS: Final = _kserve("kserve-runtime-configs", "kserve-runtime-configs")
LWS: Final = Chart("lws", "0.8.0", "oci://registry.k8s.io/lws/charts", "lws", "lws-system", "lws")

CHARTS: Final = (
    CERT_MANAGER,
    METALLB,
    CLOUDNATIVE_PG,
    GATEWAY_CRDS,
    GATEWAY,
    AI_GATEWAY_CRDS,
    AI_GATEWAY,
    KSERVE_CRDS,
    KSERVE_LLM_CRDS,
    KSERVE,
    KSERVE_LLM,
    KSERVE_PRESETS,
    LWS,
)

KEYCLOAK_IMAGE: Final = "quay.io/keycloak/keycloak:26.6.4"
POSTGRESQL_IMAGE: Final = "ghcr.io/cloudnative-pg/postgresql:18.4-system-trixie"
VLLM_CPU_IMAGE: Final = "docker.io/vllm/vllm-openai-cpu:v0.32.0"
VLLM_CUDA_IMAGE: Final = "docker.io/vllm/vllm-openai:v0.32.0"
DOWNLOAD_IMAGE: Final = f"docker.io/kserve/storage-initializer:{KSERVE.version}"

# The images of KServe's presets. A mirror needs them spelt out, since the presets take no registry.
LLM_CUDA_IMAGE: Final = "ghcr.io/llm-d/llm-d-cuda:v0.8.0"
LLM_SIDECAR_IMAGE: Final = "ghcr.io/llm-d/llm-d-router-disagg-sidecar:v0.9.0"
LLM_ROUTER_IMAGE: Final = "ghcr.io/llm-d/llm-d-router-endpoint-picker:v0.9.0"

OLDEST_KUBERNETES: Final = (1, 32)  # Envoy Gateway 1.8 and AI Gateway 1.0 need it
OLDEST_GATEWAY_API: Final = (1, 5)
