"""The platform's Pulumi components. Installed, this package is `node_topology.components`.

Names are imported on first use, because the provider process loads this package and needs none of them.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .barman_cloud import BarmanCloud, BarmanCloudArgs
    from .cert_manager import CertManager, CertManagerArgs
    from .cloudnative_pg import CloudNativePG, CloudNativePGArgs
    from .envoy_ai_gateway import EnvoyAIGateway, EnvoyAIGatewayArgs
    from .envoy_gateway import EnvoyGateway, EnvoyGatewayArgs
    from .gateway import Gateway, GatewayArgs, TokenRule
    from .gateway_crds import GatewayCrds, GatewayCrdsArgs
    from .inference_service import InferenceService
    from .keda import Keda, KedaArgs
    from .keycloak import Keycloak, KeycloakArgs, PostgreSQL
    from .kserve import KServe, KServeArgs
    from .llm_inference_service import LLMInferenceService
    from .lws import LeaderWorkerSet, LeaderWorkerSetArgs
    from .metallb import MetalLB, MetalLBArgs
    from .model import ModelArgs
    from .monitoring import Monitoring, MonitoringArgs
    from .node_labels import NodeLabels, NodeLabelsArgs
    from .placed_chart import PlacedChart, PlacedChartArgs
    from .platform import Platform
    from .priority_classes import PriorityClasses
    from .program import run
    from .rate_limit import RateLimit, RateLimitArgs
    from .routes import ModelRoute, ModelRouteArgs

_MODULES = {
    "barman_cloud": ("BarmanCloud", "BarmanCloudArgs"),
    "cert_manager": ("CertManager", "CertManagerArgs"),
    "cloudnative_pg": ("CloudNativePG", "CloudNativePGArgs"),
    "envoy_ai_gateway": ("EnvoyAIGateway", "EnvoyAIGatewayArgs"),
    "envoy_gateway": ("EnvoyGateway", "EnvoyGatewayArgs"),
    "gateway": ("Gateway", "GatewayArgs", "TokenRule"),
    "gateway_crds": ("GatewayCrds", "GatewayCrdsArgs"),
    "inference_service": ("InferenceService",),
    "keda": ("Keda", "KedaArgs"),
    "keycloak": ("Keycloak", "KeycloakArgs", "PostgreSQL"),
    "kserve": ("KServe", "KServeArgs"),
    "llm_inference_service": ("LLMInferenceService",),
    "lws": ("LeaderWorkerSet", "LeaderWorkerSetArgs"),
    "metallb": ("MetalLB", "MetalLBArgs"),
    "model": ("ModelArgs",),
    "monitoring": ("Monitoring", "MonitoringArgs"),
    "node_labels": ("NodeLabels", "NodeLabelsArgs"),
    "placed_chart": ("PlacedChart", "PlacedChartArgs"),
    "platform": ("Platform",),
    "priority_classes": ("PriorityClasses",),
    "program": ("run",),
    "rate_limit": ("RateLimit", "RateLimitArgs"),
    "routes": ("ModelRoute", "ModelRouteArgs"),
}

__all__ = [
    "BarmanCloud",
    "BarmanCloudArgs",
    "CertManager",
    "CertManagerArgs",
    "CloudNativePG",
    "CloudNativePGArgs",
    "EnvoyAIGateway",
    "EnvoyAIGatewayArgs",
    "EnvoyGateway",
    "EnvoyGatewayArgs",
    "Gateway",
    "GatewayArgs",
    "GatewayCrds",
    "GatewayCrdsArgs",
    "InferenceService",
    "KServe",
    "KServeArgs",
    "Keda",
    "KedaArgs",
    "Keycloak",
    "KeycloakArgs",
    "LLMInferenceService",
    "LeaderWorkerSet",
    "LeaderWorkerSetArgs",
    "MetalLB",
    "MetalLBArgs",
    "ModelArgs",
    "ModelRoute",
    "ModelRouteArgs",
    "Monitoring",
    "MonitoringArgs",
    "NodeLabels",
    "NodeLabelsArgs",
    "PlacedChart",
    "PlacedChartArgs",
    "Platform",
    "PostgreSQL",
    "PriorityClasses",
    "RateLimit",
    "RateLimitArgs",
    "TokenRule",
    "run",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
