"""Keycloak, which issues the clients' tokens, and the gateway through which they log in."""

from dataclasses import replace
from typing import Final

from ..names import GATEWAY_NAMESPACE, KEYCLOAK_NAMESPACE, PLATFORM_GATEWAY
from .entry import NAME_LABEL, Config, Entry, PodMatch, Workload
from .envoy_gateway import proxy, proxy_match

_KEY: Final = "keycloak"

IMAGE: Final = "quay.io/keycloak/keycloak:26.7.3"

SERVER: Final = Workload(
    _KEY,
    labels={NAME_LABEL: "keycloak"},
    kind="StatefulSet",
    scalable=True,
    name="keycloak",
    namespace=KEYCLOAK_NAMESPACE,
    cpu="500m",
    memory="1700Mi",
)
CLIENTS_JOB: Final = Workload(
    _KEY, kind="Job", name="keycloak-clients", namespace=KEYCLOAK_NAMESPACE, cpu="100m", memory="256Mi"
)
PROXY: Final = proxy("envoy_gateway_proxy", PLATFORM_GATEWAY, GATEWAY_NAMESPACE)


def server(settings: Config) -> Workload:
    return replace(SERVER, replicas=settings.replicas, memory=settings.memory or SERVER.memory)


ENTRY: Final = Entry(
    key=_KEY,
    title="Keycloak",
    images=(IMAGE,),
    workloads=(SERVER, CLIENTS_JOB),
    operands=(PROXY,),
    matches=(
        PodMatch(
            _KEY,
            NAME_LABEL,
            ("keycloak", "keycloakx", "keycloak-operator", "keycloak-realm-import", CLIENTS_JOB.name),
            namespaces=(KEYCLOAK_NAMESPACE,),
        ),
        proxy_match(PROXY.component, for_models=False),
    ),
    namespaces=(KEYCLOAK_NAMESPACE,),
    needed=lambda settings: settings.keycloak.install,
    configured=lambda one, settings: server(settings.keycloak) if one is SERVER else one,
)
