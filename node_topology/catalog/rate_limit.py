"""Envoy's rate limit service, which Envoy Gateway runs, and the Valkey in which it counts each client's tokens."""

from typing import Final

from ..names import GATEWAY_NAMESPACE
from .entry import NAME_LABEL, Entry, PodMatch, Workload

SERVICE_IMAGE: Final = "docker.io/envoyproxy/ratelimit:17b1956c"  # the one in Envoy Gateway's chart
STORE_IMAGE: Final = "docker.io/valkey/valkey:9.1.0"

SERVICE: Final = Workload(
    "rate_limit",
    labels={NAME_LABEL: "envoy-ratelimit"},
    scalable=True,
    name="envoy-ratelimit",
    namespace=GATEWAY_NAMESPACE,
    cpu="100m",
    memory="128Mi",
)
STORE: Final = Workload(
    "rate_limit_store",
    labels={NAME_LABEL: "token-counts"},
    name="token-counts",
    namespace=GATEWAY_NAMESPACE,
    cpu="50m",
    memory="64Mi",
)

ENTRY: Final = Entry(
    key="rate_limit",
    title="the rate limit service",
    images=(SERVICE_IMAGE, STORE_IMAGE),
    workloads=(SERVICE, STORE),
    matches=tuple(
        PodMatch(one.component, NAME_LABEL, (one.name,), (GATEWAY_NAMESPACE,)) for one in (SERVICE, STORE)
    ),
    needed=lambda settings: any(one.has_budget or one.requests_per_minute for one in settings.clients),
)
