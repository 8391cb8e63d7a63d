"""The pod templates that `TopologyPolicy.placement` takes. The platform's own are written in the catalog."""

from typing import Final

from . import catalog
from .catalog import cert_manager, envoy_ai_gateway, envoy_gateway, keycloak, kserve, lws, metallb, postgresql
from .catalog.entry import Copy as Copy, Field as Field, Workload as Workload
from .settings import Settings, UserChart

CERT_MANAGER: Final = cert_manager.CONTROLLER
CERT_MANAGER_WEBHOOK: Final = cert_manager.WEBHOOK
CERT_MANAGER_INJECTOR: Final = cert_manager.INJECTOR
CERT_MANAGER_CHECK: Final = cert_manager.STARTUP_CHECK
METALLB: Final = metallb.CONTROLLER
METALLB_SPEAKER: Final = metallb.SPEAKER
CLOUDNATIVE_PG: Final = postgresql.OPERATOR
DATABASE: Final = postgresql.DATABASE
ENVOY_GATEWAY: Final = envoy_gateway.CONTROLLER
ENVOY_GATEWAY_CERTGEN: Final = envoy_gateway.CERTGEN
AI_GATEWAY: Final = envoy_ai_gateway.CONTROLLER
AI_PROXY: Final = envoy_ai_gateway.PROXY
KSERVE: Final = kserve.CONTROLLER
KSERVE_LLM: Final = kserve.LLM_CONTROLLER
LWS: Final = lws.CONTROLLER
KEYCLOAK: Final = keycloak.SERVER
PLATFORM_PROXY: Final = keycloak.PROXY

database: Final = postgresql.database
keycloak_server: Final = keycloak.server


def platform(settings: Settings) -> list[Workload]:
    """The long-running workloads that the stack brings, models and their routers aside."""
    return [one for one in catalog.workloads(settings) if one.kind not in ("Job", "DaemonSet")]


def of_chart(chart: UserChart) -> dict[str, Workload]:
    """A user's chart's pod templates, by their values path."""
    return {
        pods.path: Workload(
            chart.name, chart.node_class, pods.match_labels, "DaemonSet" if pods.daemon_set else "Deployment"
        )
        for pods in chart.paths
    }
