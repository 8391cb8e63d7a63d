"""The cluster and the config that the suite installs, and the pods that must come of them."""

from node_topology.catalog import versions
from node_topology.names import Json
from node_topology.sandbox import shapes

from ..harness import s3
from ..harness.models import IDLE, IDLE_PLAIN
from ..harness.platform import BASE

GPU, GPU_TAINT = "nvidia.com/gpu", "nvidia.com/gpu=present:NoSchedule"
# The same cluster for a sandbox. It has two GPUs for two models, so that neither has room for a second copy.
NODES = [
    *shapes.SHAPES["kubeadm"][:4],
    *(shapes.node(f"worker-{number}", taints=[GPU_TAINT], devices={GPU: 1}) for number in (2, 3)),
]

_RESPELT = {"cpu": "0.5", "memory": "8192Mi"}  # the real webhooks write these as 500m and 8Gi
_WITH_PREFILL: Json = {**IDLE, "image": versions.LLM_CUDA_IMAGE}  # the CPU image cannot hand a request over
MODELS: list[Json] = [
    {
        **IDLE,
        "name": "chat",
        "served_name": IDLE["model"],
        "hf_token": "hf_example",
        "args": ["--limit-mm-per-prompt", '{"image": 0}'],
        "autoscale": {"max_replicas": 3},
    },
    {
        **IDLE,
        "name": "direct",
        "model": f"s3://{s3.BUCKET}/idle",
        "s3": s3.ACCESS,
        "router": False,
        **_RESPELT,
    },
    {**_WITH_PREFILL, "name": "split", "prefill": {"cpu": 2}, "exclusive_cpus": True},
    {**_WITH_PREFILL, "name": "wide", "workers": 1, "prefill": {"workers": 1}},
    {**IDLE_PLAIN, "name": "plain", "hf_token": "hf_example", **_RESPELT},
    {**IDLE_PLAIN, "name": "pinned", "exclusive_cpus": True},
    {**IDLE, "name": "gpu-llm", "gpus": 1},
    {**IDLE_PLAIN, "name": "gpu-plain", "gpus": 1},
]

CONFIG: Json = {
    **BASE,
    "metallb": {**BASE["metallb"], "auto_assign": False},
    "images": {"pull_secret": '{"auths": {"registry.example.com": {"auth": "dXNlcjpwYXNz"}}}'},
    "gateways": {"request_timeout": 20},  # a stopping pod may wait this long for calls
    "models": MODELS,
    "postgresql": _RESPELT,
}

# Each workload's component, as `status` must name it.
PLATFORM_PODS = {
    "cert-manager/cert-manager": "cert_manager",
    "cert-manager/cert-manager-cainjector": "cert_manager",
    "cert-manager/cert-manager-webhook": "cert_manager",
    "cnpg-system/cnpg-cloudnative-pg": "cloudnative_pg",
    "envoy-ai-gateway-system/ai-gateway-controller": "envoy_ai_gateway",
    "envoy-gateway-system/envoy-envoy-ai-gateway-system-ai-gateway-e09f2496": "envoy_ai_gateway_proxy",
    "envoy-gateway-system/envoy-envoy-gateway-system-platform-gateway-86e22454": "envoy_gateway_proxy",
    "envoy-gateway-system/envoy-gateway": "envoy_gateway",
    "keycloak/keycloak-0": "keycloak",
    "kserve/kserve-controller-manager": "kserve",
    "kserve/llmisvc-controller-manager": "kserve",
    "llm-services/chat-kserve-router-scheduler": "model_router",
    "llm-services/gpu-llm-kserve-router-scheduler": "model_router",
    "llm-services/split-kserve-router-scheduler": "model_router",
    "llm-services/wide-kserve-router-scheduler": "model_router",
    "lws-system/lws-controller-manager": "lws",
    "metallb-system/metallb-controller": "metallb",
    "postgresql/keycloak-db-1": "postgresql",
}
MODEL_PODS = {
    "inference-services/gpu-plain-predictor": "gpu-plain",
    "inference-services/pinned-predictor": "pinned",
    "inference-services/plain-predictor": "plain",
    "llm-services/chat-kserve": "chat",
    "llm-services/direct-kserve": "direct",
    "llm-services/gpu-llm-kserve": "gpu-llm",
    "llm-services/split-kserve": "split",
    "llm-services/split-kserve-prefill": "split",
    "llm-services/wide-kserve-mn-0": "wide",
    "llm-services/wide-kserve-mn-0-1": "wide",
    "llm-services/wide-kserve-mn-prefill-0": "wide",
    "llm-services/wide-kserve-mn-prefill-0-1": "wide",
}
JOB_PODS = (
    "cert-manager/cert-manager-startupapicheck",
    "envoy-gateway-system/eg-gateway-helm-certgen",
    "postgresql/keycloak-db-1-initdb",
)
SPEAKER = "metallb-system/metallb-speaker"
