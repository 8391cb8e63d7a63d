"""Envoy AI Gateway, and the gateway through which clients call the models."""

from typing import Final

from ..names import AI_GATEWAY, AI_GATEWAY_NAMESPACE
from .entry import NAME_LABEL, Chart, Entry, PodMatch, Presence
from .envoy_gateway import SOURCE, proxy, proxy_match

_KEY: Final = "envoy_ai_gateway"

CRDS_CHART: Final = Chart("ai-gateway-crds-helm", "v1.0.0", SOURCE, "aieg-crd", AI_GATEWAY_NAMESPACE, _KEY)
CHART: Final = Chart("ai-gateway-helm", CRDS_CHART.version, SOURCE, "aieg", AI_GATEWAY_NAMESPACE, _KEY)

CONTROLLER: Final = CHART.deployment(
    _KEY,
    "ai-gateway-controller",
    {NAME_LABEL: "ai-gateway-helm"},
    "100m",
    "256Mi",
    lacks=("spread", "priority_class"),
)
PROXY: Final = proxy("envoy_ai_gateway_proxy", AI_GATEWAY, AI_GATEWAY_NAMESPACE)

ENTRY: Final = Entry(
    key=_KEY,
    title="Envoy AI Gateway",
    charts=(CRDS_CHART, CHART),
    images=tuple(
        f"docker.io/envoyproxy/ai-gateway-{part}:{CHART.version}" for part in ("controller", "extproc")
    ),
    workloads=(CONTROLLER,),
    operands=(PROXY,),
    matches=(PodMatch(_KEY, NAME_LABEL, ("ai-gateway-helm",)), proxy_match(PROXY.component, for_models=True)),
    presence=Presence(
        "aigatewayroutes.aigateway.envoyproxy.io", CRDS_CHART, ((NAME_LABEL, "ai-gateway-helm"),)
    ),
    namespaces=(AI_GATEWAY_NAMESPACE,),
)
