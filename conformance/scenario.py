"""The cluster and the config that the suite installs, and the pods that must come of them."""

from node_topology.catalog.versions import VLLM_CPU_IMAGE
from node_topology.names import Json
from node_topology.sandbox import shapes

_GPU: Json = {"taints": ["nvidia.com/gpu=present:NoSchedule"], "devices": {"nvidia.com/gpu": 1}}
# Two GPUs for two models, so that neither has room for a second copy.
NODES = [*shapes.SHAPES["kubeadm"], shapes.node("gpu-1", **_GPU), shapes.node("gpu-2", **_GPU)]

_QWEN = "Qwen/Qwen2.5-0.5B-Instruct"
_S3 = {"endpoint": "https://s3.example.com", "access_key_id": "id", "secret_access_key": "key"}
_NIXL = {"image": VLLM_CPU_IMAGE}  # prefill on CPUs must name an image, and these pods are only placed
_RESPELT = {"cpu": "0.5", "memory": "8192Mi"}  # the real webhooks write these as 500m and 8Gi
MODELS: list[Json] = [
    {
        "name": "chat",
        "model": _QWEN,
        "served_name": _QWEN,
        "hf_token": "hf_example",
        "args": ["--limit-mm-per-prompt", '{"image": 0}'],
        "autoscale": {"max_replicas": 3},
    },
    {"name": "direct", "model": "s3://models/qwen", "s3": _S3, "router": False, **_RESPELT},
    {"name": "split", "model": _QWEN, "prefill": {"cpu": 2}, "exclusive_cpus": True, **_NIXL},
    {"name": "wide", "model": _QWEN, "workers": 1, "prefill": {"workers": 1}, **_NIXL},
    {"name": "plain", "kind": "InferenceService", "model": _QWEN, "hf_token": "hf_example", **_RESPELT},
    {"name": "pinned", "kind": "InferenceService", "model": _QWEN, "exclusive_cpus": True},
    {"name": "gpu-llm", "model": _QWEN, "gpus": 1},
    {"name": "gpu-plain", "kind": "InferenceService", "model": _QWEN, "gpus": 1},
]

CONFIG: Json = {
    "domain": "ai.example.com",
    "metallb": {"addresses": ["192.0.2.240-192.0.2.250"], "auto_assign": False},
    "images": {"pull_secret": '{"auths": {"registry.example.com": {"auth": "dXNlcjpwYXNz"}}}'},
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
