"""Names that the program writes and the commands look for. Changing one breaks installed clusters."""

from typing import Any, Final, Literal

Json = dict[str, Any]
"""A Kubernetes object, or a part of one, as the API spells it."""

NodeClass = Literal["platform", "inference"]
Enforcement = Literal["soft", "strict", "dedicated"]

PLATFORM: Final = "platform"
INFERENCE: Final = "inference"
CLASSES: Final[tuple[NodeClass, ...]] = (PLATFORM, INFERENCE)

PROJECT: Final = "node-topology"
CLASS_LABEL: Final = "workload-class"
CONTROL_PLANE_LABEL: Final = "node-role.kubernetes.io/control-plane"
HOSTNAME_LABEL: Final = "kubernetes.io/hostname"
OS_LABEL: Final = "kubernetes.io/os"
ZONE_LABEL: Final = "topology.kubernetes.io/zone"

# The platform's components: the keys of `topology.overrides` and the `component` of `status`.
# A model is a component too, under its own name.
COMPONENTS: Final = (
    "cert_manager",
    "metallb",
    "cloudnative_pg",  # the operator
    "postgresql",  # the database's own pods and Jobs
    "keycloak",
    "envoy_gateway",
    "envoy_gateway_proxy",
    "envoy_ai_gateway",
    "envoy_ai_gateway_proxy",
    "kserve",  # both controllers
    "lws",
    "model_router",
)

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
