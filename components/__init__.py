"""The platform's Pulumi components. Installed, this package is `node_topology.components`.

Names are imported on first use, because the provider process loads this package and needs none of them.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .barman_cloud import BarmanCloud as BarmanCloud, BarmanCloudArgs as BarmanCloudArgs
    from .cert_manager import CertManager as CertManager, CertManagerArgs as CertManagerArgs
    from .cloudnative_pg import CloudNativePG as CloudNativePG, CloudNativePGArgs as CloudNativePGArgs
    from .envoy_ai_gateway import EnvoyAIGateway as EnvoyAIGateway, EnvoyAIGatewayArgs as EnvoyAIGatewayArgs
    from .envoy_gateway import EnvoyGateway as EnvoyGateway, EnvoyGatewayArgs as EnvoyGatewayArgs
    from .gateway import Gateway as Gateway, GatewayArgs as GatewayArgs, TokenRule as TokenRule
    from .gateway_crds import GatewayCrds as GatewayCrds, GatewayCrdsArgs as GatewayCrdsArgs
    from .inference_service import InferenceService as InferenceService
    from .keda import Keda as Keda, KedaArgs as KedaArgs
    from .keycloak import Keycloak as Keycloak, KeycloakArgs as KeycloakArgs, PostgreSQL as PostgreSQL
    from .kserve import KServe as KServe, KServeArgs as KServeArgs
    from .llm_inference_service import LLMInferenceService as LLMInferenceService
    from .lws import LeaderWorkerSet as LeaderWorkerSet, LeaderWorkerSetArgs as LeaderWorkerSetArgs
    from .metallb import MetalLB as MetalLB, MetalLBArgs as MetalLBArgs
    from .model import ModelArgs as ModelArgs
    from .monitoring import Monitoring as Monitoring, MonitoringArgs as MonitoringArgs
    from .node_labels import NodeLabels as NodeLabels, NodeLabelsArgs as NodeLabelsArgs
    from .placed_chart import PlacedChart as PlacedChart, PlacedChartArgs as PlacedChartArgs
    from .platform import Platform as Platform
    from .priority_classes import PriorityClasses as PriorityClasses
    from .program import run as run
    from .rate_limit import RateLimit as RateLimit, RateLimitArgs as RateLimitArgs
    from .routes import ModelRoute as ModelRoute, ModelRouteArgs as ModelRouteArgs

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

__all__ = [name for names in _MODULES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
