"""Names that the program writes and the commands look for. Changing one breaks installed clusters."""

from typing import Any, Final, Literal

Json = dict[str, Any]
"""A Kubernetes object, or a part of one, as the API spells it."""

NodeClass = Literal["platform", "inference"]
Enforcement = Literal["soft", "bounded", "strict", "dedicated"]

PLATFORM: Final = "platform"
INFERENCE: Final = "inference"
CLASSES: Final[tuple[NodeClass, ...]] = (PLATFORM, INFERENCE)

PROJECT: Final = "node-topology"
CLASS_LABEL: Final = "workload-class"
FALLBACK_LABEL: Final = "node-topology/fallback"
INFERENCE_LABEL: Final = "node-topology/inference"
PLACE_PREFIX: Final = "place.node-topology/"
NO_PLACE: Final = "none"
GROUP_LABEL: Final = "leaderworkerset.sigs.k8s.io/group-index"
PREDICTOR_LABEL: Final = "serving.kserve.io/inferenceservice"
DOWNLOAD_LABEL: Final = "node-topology/download"
CONTROL_PLANE_LABEL: Final = "node-role.kubernetes.io/control-plane"
HOSTNAME_LABEL: Final = "kubernetes.io/hostname"
OS_LABEL: Final = "kubernetes.io/os"
ZONE_LABEL: Final = "topology.kubernetes.io/zone"
POOL_ANNOTATION: Final = "metallb.io/address-pool"
RACK: Final = "rack"
"""As a topology key, it stands for `topology.rack_label`."""

KEYCLOAK_NAMESPACE: Final = "keycloak"
DATABASE_NAMESPACE: Final = "postgresql"
GATEWAY_NAMESPACE: Final = "envoy-gateway-system"
AI_GATEWAY_NAMESPACE: Final = "envoy-ai-gateway-system"
LLM_NAMESPACE: Final = "llm-services"
PREDICTOR_NAMESPACE: Final = "inference-services"

DATABASE: Final = "keycloak-db"
KEYCLOAK_SECRET: Final = "keycloak-credentials"
PLATFORM_GATEWAY: Final = "platform-gateway"
AI_GATEWAY: Final = "ai-gateway"
CLIENTS_SECRET: Final = "keycloak-clients"
CLIENTS_AUDIENCE: Final = "node-topology-clients"
"""Of the tokens of `clients`. It alone opens nothing, so a client that has left the config is refused."""
CLIENT_HEADER: Final = "x-client-id"
LOGIN_CLIENT: Final = "node-topology-login"
"""Keycloak's client through which people log in."""

COMPONENTS: Final = (
    *("cert_manager", "metallb", "cloudnative_pg", "postgresql", "envoy_gateway", "envoy_ai_gateway"),
    *("envoy_ai_gateway_proxy", "kserve", "lws", "keycloak", "envoy_gateway_proxy", "rate_limit"),
    *("rate_limit_store", "barman_cloud", "monitoring_operator", "monitoring_prometheus"),
    *("monitoring_alertmanager", "monitoring_state_metrics", "monitoring_grafana", "keda", "model_router"),
)
"""The keys of `topology.overrides` and the `component` of `status`. Each model is one too, under its name."""
