"""The platform's services, one file each. Every other list of them is derived from `SERVICES`."""

from typing import Final

from . import (
    barman_cloud,
    cert_manager,
    envoy_ai_gateway,
    envoy_gateway,
    keda,
    keycloak,
    kserve,
    lws,
    metallb,
    monitoring,
    postgresql,
    rate_limit,
)
from .entry import Config, Workload

SERVICES: Final = {
    entry.key: entry
    for entry in (
        cert_manager.ENTRY,
        metallb.ENTRY,
        postgresql.ENTRY,
        envoy_gateway.ENTRY,
        envoy_ai_gateway.ENTRY,
        kserve.ENTRY,
        lws.ENTRY,
        keycloak.ENTRY,
        rate_limit.ENTRY,
        barman_cloud.ENTRY,
        monitoring.ENTRY,
        keda.ENTRY,
    )
}

CHARTS: Final = tuple(chart for entry in SERVICES.values() for chart in entry.charts)

MODEL_ROUTER: Final = "model_router"

_PRIVILEGED: Final = {
    f"pod-security.kubernetes.io/{mode}": "privileged" for mode in ("enforce", "audit", "warn")
}


def workloads(settings: Config) -> list[Workload]:
    """Every pod template of the services that this config uses, Jobs and DaemonSets included."""
    return [
        entry.configured(one, settings)
        for entry in SERVICES.values()
        if entry.needed(settings)
        for one in (*(entry.workloads if entry.installed(settings) else ()), *entry.operands)
    ]


def namespace_labels(name: str) -> dict[str, str]:
    """The labels that a namespace needs for the charts that are installed in it."""
    charts = (chart for entry in SERVICES.values() if entry.privileged for chart in entry.charts)
    return dict(_PRIVILEGED) if any(chart.namespace == name for chart in charts) else {}


def namespaces(settings: Config) -> dict[str, dict[str, str]]:
    """The namespaces that this config needs, each with the labels that it gets if we create it."""
    found: dict[str, dict[str, str]] = {chart.namespace or chart.name: {} for chart in settings.workloads}
    for entry in SERVICES.values():
        if entry.needed(settings):
            found = {name: {} for name in entry.namespaces} | found
        if entry.installed(settings):
            found |= {
                chart.namespace: dict(_PRIVILEGED) if entry.privileged else {} for chart in entry.charts
            }
    return dict(sorted(found.items()))
