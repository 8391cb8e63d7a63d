"""Envoy Gateway, which runs a proxy for each of the two gateways."""

from dataclasses import replace
from typing import Final

from ..names import AI_GATEWAY_NAMESPACE, GATEWAY_NAMESPACE, Json
from .entry import NAME_LABEL, Chart, Entry, PodMatch, Presence, Workload, containers_of

_KEY: Final = "envoy_gateway"
_OWNER: Final = "gateway.envoyproxy.io/owning-gateway"

SOURCE: Final = "oci://docker.io/envoyproxy"
CRDS_CHART: Final = Chart("gateway-crds-helm", "v1.9.0", SOURCE, "eg-crds", GATEWAY_NAMESPACE, _KEY)
CHART: Final = Chart("gateway-helm", CRDS_CHART.version, SOURCE, "eg", GATEWAY_NAMESPACE, _KEY)
# The chart's own default is 1.39.0, which lacks security fixes and several to ext_proc.
PROXY_IMAGE: Final = "docker.io/envoyproxy/envoy:distroless-v1.39.3"
OLDEST_KUBERNETES: Final = (1, 32)
SUPPORTED_KUBERNETES: Final = (1, 33)
OLDEST_GATEWAY_API: Final = (1, 5)

CONTROLLER: Final = CHART.deployment(
    _KEY, "envoy-gateway", {"control-plane": "envoy-gateway"}, "100m", "256Mi"
)
CERTGEN: Final = Workload(
    _KEY,
    kind="Job",
    lacks=("spread", "priority_class"),
    name="envoy-gateway-certgen",
    namespace=CHART.namespace,
    cpu="10m",
    memory="64Mi",
)


def proxy(component: str, gateway: str, namespace: str) -> Workload:
    """A Gateway's proxy. It runs in the controller's namespace, wherever the Gateway is."""
    labels = {f"{_OWNER}-name": gateway, f"{_OWNER}-namespace": namespace}
    return replace(
        CHART.deployment(component, f"{gateway}-proxy", labels, "100m", "512Mi"), any_namespace=True
    )


def proxy_match(component: str, *, for_models: bool) -> PodMatch:
    """The proxies of Gateways in the platform's namespaces: those that serve models, or the others."""

    def confirm(pod: Json) -> bool:
        labels = pod["metadata"]["labels"]
        named_ai = "ai" in labels[f"{_OWNER}-name"].split("-")
        serves_models = named_ai or any(one.get("name") == "ai-gateway-extproc" for one in containers_of(pod))
        ours = labels.get(f"{_OWNER}-namespace") in (GATEWAY_NAMESPACE, AI_GATEWAY_NAMESPACE)
        return ours and serves_models == for_models

    return PodMatch(component, f"{_OWNER}-name", confirm=confirm)


ENTRY: Final = Entry(
    key=_KEY,
    title="Envoy Gateway",
    charts=(CRDS_CHART, CHART),
    images=(f"docker.io/envoyproxy/gateway:{CHART.version}", PROXY_IMAGE),
    workloads=(CONTROLLER, CERTGEN),
    matches=(
        PodMatch(_KEY, "control-plane", ("envoy-gateway",)),
        PodMatch(_KEY, NAME_LABEL, ("certgen",), namespaces=(GATEWAY_NAMESPACE,)),
    ),
    presence=Presence(
        "envoyproxies.gateway.envoyproxy.io", CRDS_CHART, (("control-plane", "envoy-gateway"),)
    ),
    namespaces=(GATEWAY_NAMESPACE,),
)
