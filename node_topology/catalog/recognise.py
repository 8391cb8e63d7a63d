"""Which component a pod belongs to, by the labels that the upstream charts and operators give it.

Release names are not used, so a platform installed by other means is recognised too. Databases, Keycloaks and
Gateways are things that anybody may run: those count only in the platform's namespaces.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from .. import names
from ..names import INFERENCE, PLATFORM, Json, NodeClass

_NAME = "app.kubernetes.io/name"
_PART = "app.kubernetes.io/component"
_OWNING_GATEWAY = "gateway.envoyproxy.io/owning-gateway"

_BY_CONTROL_PLANE = {
    "envoy-gateway": "envoy_gateway",
    "kserve-controller-manager": "kserve",
    "llmisvc-controller-manager": "kserve",
    "kserve-localmodel-controller-manager": "kserve",
}
_BY_NAME = {
    "cert-manager": "cert_manager",
    "cainjector": "cert_manager",
    "startupapicheck": "cert_manager",
    "cloudnative-pg": "cloudnative_pg",
    "ai-gateway-helm": "envoy_ai_gateway",
    "lws": "lws",
}
_GATEWAY_NAMESPACES = (names.GATEWAY_NAMESPACE, names.AI_GATEWAY_NAMESPACE)
_DATABASE_NAMESPACES = (names.DATABASE_NAMESPACE, names.KEYCLOAK_NAMESPACE)


@dataclass(frozen=True)
class Identity:
    """`component` is one of `names.COMPONENTS` or, for its serving pods, a model's name."""

    component: str
    node_class: NodeClass
    model: str | None = None


def identify(pod: Json) -> Identity | None:
    """None for a pod that is not the platform's, and for any DaemonSet's."""
    metadata = pod["metadata"]
    labels = metadata.get("labels")
    if not labels or any(owner.get("kind") == "DaemonSet" for owner in metadata.get("ownerReferences") or ()):
        return None
    if model := labels.get("serving.kserve.io/inferenceservice"):
        return Identity(model, INFERENCE, model)
    if labels.get("app.kubernetes.io/part-of") == "llminferenceservice" and (model := labels.get(_NAME)):
        if labels.get(_PART, "").startswith("llminferenceservice-router"):
            return Identity("model_router", PLATFORM, model)
        return Identity(model, INFERENCE, model)
    component = _platform_component(pod, labels, metadata.get("namespace") or "default")
    return Identity(component, PLATFORM) if component else None


def _platform_component(pod: Json, labels: Mapping[str, str], namespace: str) -> str | None:
    if "cnpg.io/cluster" in labels:
        return "postgresql" if namespace in _DATABASE_NAMESPACES else None
    if gateway := labels.get(f"{_OWNING_GATEWAY}-name"):
        return (
            _proxy(pod, gateway)
            if labels.get(f"{_OWNING_GATEWAY}-namespace") in _GATEWAY_NAMESPACES
            else None
        )
    name = labels.get(_NAME) or labels.get("app") or ""
    if found := _BY_CONTROL_PLANE.get(labels.get("control-plane", "")) or _BY_NAME.get(name):
        return found
    match name:
        case "webhook":  # a name that other projects use too
            hints = (namespace, pod["metadata"].get("name"), labels.get("helm.sh/chart"), *_of(pod, "image"))
            return "cert_manager" if any("cert-manager" in (hint or "") for hint in hints) else None
        case "metallb":
            return "metallb" if (labels.get(_PART) or labels.get("component")) == "controller" else None
        case "keycloak" | "keycloakx" | "keycloak-operator" | "keycloak-realm-import":
            return "keycloak" if namespace == names.KEYCLOAK_NAMESPACE else None
        case "certgen":
            return "envoy_gateway" if namespace == names.GATEWAY_NAMESPACE else None
    return None


def _proxy(pod: Json, gateway: str) -> str:
    serves_models = "ai" in gateway.split("-") or "ai-gateway-extproc" in _of(pod, "name")
    return "envoy_ai_gateway_proxy" if serves_models else "envoy_gateway_proxy"


def _of(pod: Json, key: str) -> list[str | None]:
    """One field of every container."""
    spec = pod.get("spec") or {}
    return [
        container.get(key) for kind in ("containers", "initContainers") for container in spec.get(kind) or ()
    ]
