"""The catalog's charts and images under one import. Each is pinned in its service's file."""

from typing import Final

from . import (
    CHARTS as CHARTS,
    cert_manager,
    envoy_ai_gateway,
    envoy_gateway,
    keycloak,
    kserve,
    lws,
    metallb,
    postgresql,
)
from .entry import Chart as Chart

CERT_MANAGER: Final = cert_manager.CHART
METALLB: Final = metallb.CHART
CLOUDNATIVE_PG: Final = postgresql.CHART
GATEWAY_CRDS: Final = envoy_gateway.CRDS_CHART
GATEWAY: Final = envoy_gateway.CHART
AI_GATEWAY_CRDS: Final = envoy_ai_gateway.CRDS_CHART
AI_GATEWAY: Final = envoy_ai_gateway.CHART
KSERVE_CRDS: Final = kserve.CRDS_CHART
KSERVE_LLM_CRDS: Final = kserve.LLM_CRDS_CHART
KSERVE: Final = kserve.CHART
KSERVE_LLM: Final = kserve.LLM_CHART
KSERVE_PRESETS: Final = kserve.PRESETS_CHART
LWS: Final = lws.CHART

KEYCLOAK_IMAGE: Final = keycloak.IMAGE
POSTGRESQL_IMAGE: Final = postgresql.IMAGE
VLLM_CPU_IMAGE: Final = kserve.VLLM_CPU_IMAGE
VLLM_CUDA_IMAGE: Final = kserve.VLLM_CUDA_IMAGE
DOWNLOAD_IMAGE: Final = kserve.DOWNLOAD_IMAGE
LLM_CUDA_IMAGE: Final = kserve.LLM_CUDA_IMAGE
LLM_SIDECAR_IMAGE: Final = kserve.LLM_SIDECAR_IMAGE
LLM_ROUTER_IMAGE: Final = kserve.LLM_ROUTER_IMAGE
