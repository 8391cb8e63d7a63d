"""KServe's two controllers, and the images of the models that they run."""

from typing import Final

from ..names import LLM_NAMESPACE, PREDICTOR_NAMESPACE
from .entry import Chart, Entry, PodMatch, Presence

_KEY: Final = "kserve"
_VERSION: Final = "v0.20.0"
_CRD: Final = "inferenceservices.serving.kserve.io"
_LLM_CRD: Final = "llminferenceservices.serving.kserve.io"


def _chart(name: str, release: str) -> Chart:
    # The namespace is fixed: KServe's presets and its conversion webhook name it.
    return Chart(name, _VERSION, "oci://ghcr.io/kserve/charts", release, "kserve", _KEY)


CRDS_CHART: Final = _chart("kserve-crd", "kserve-crd")
LLM_CRDS_CHART: Final = _chart("kserve-llmisvc-crd", "kserve-llmisvc-crd")
CHART: Final = _chart("kserve-resources", "kserve")
LLM_CHART: Final = _chart("kserve-llmisvc-resources", "llmisvc")
PRESETS_CHART: Final = _chart("kserve-runtime-configs", "kserve-runtime-configs")

PROXY_IMAGE: Final = "quay.io/brancz/kube-rbac-proxy:v0.18.0"
VLLM_CPU_IMAGE: Final = "docker.io/vllm/vllm-openai-cpu:v0.32.0"
VLLM_CUDA_IMAGE: Final = "docker.io/vllm/vllm-openai:v0.32.0"
DOWNLOAD_IMAGE: Final = f"docker.io/kserve/storage-initializer:{_VERSION}"
# The images of KServe's presets. A mirror needs them spelt out, since the presets take no registry.
LLM_CUDA_IMAGE: Final = "ghcr.io/llm-d/llm-d-cuda:v0.8.0"
LLM_SIDECAR_IMAGE: Final = "ghcr.io/llm-d/llm-d-router-disagg-sidecar:v0.9.0"
LLM_ROUTER_IMAGE: Final = "ghcr.io/llm-d/llm-d-router-endpoint-picker:v0.9.0"

# The charts set these requests themselves; the first is the sum of two containers.
CONTROLLER: Final = CHART.deployment(
    _KEY,
    "kserve-controller",
    {"control-plane": "kserve-controller-manager"},
    "200m",
    "600Mi",
    lacks=("priority_class",),
    scalable=False,
)
LLM_CONTROLLER: Final = LLM_CHART.deployment(
    _KEY,
    "llmisvc-controller",
    {"control-plane": "llmisvc-controller-manager"},
    "100m",
    "300Mi",
    lacks=("priority_class",),
)

ENTRY: Final = Entry(
    key=_KEY,
    title="KServe",
    charts=(CRDS_CHART, LLM_CRDS_CHART, CHART, LLM_CHART, PRESETS_CHART),
    images=(
        *(f"docker.io/kserve/{name}-controller:{_VERSION}" for name in ("kserve", "llmisvc")),
        PROXY_IMAGE,
    ),
    workloads=(CONTROLLER, LLM_CONTROLLER),
    matches=(
        PodMatch(
            _KEY,
            "control-plane",
            (
                "kserve-controller-manager",
                "llmisvc-controller-manager",
                "kserve-localmodel-controller-manager",
            ),
        ),
    ),
    presence=Presence(
        _CRD,
        CRDS_CHART,
        (("control-plane", "kserve-controller-manager"),),
        crds_in_use=lambda settings: [_CRD, _LLM_CRD] if any(m.is_llm for m in settings.models) else [_CRD],
    ),
    namespaces=(LLM_NAMESPACE, PREDICTOR_NAMESPACE),
)
