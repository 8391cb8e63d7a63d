"""kube-prometheus-stack: the Prometheus Operator, Prometheus, Alertmanager, kube-state-metrics and Grafana."""

from dataclasses import replace
from typing import Final

from .entry import COMPONENT_LABEL, NAME_LABEL, Chart, Entry, PodMatch, Presence, Workload

_KEY: Final = "monitoring"

# Many clusters have a namespace `monitoring` of their own.
CHART: Final = Chart(
    "kube-prometheus-stack",
    "88.5.3",
    "https://prometheus-community.github.io/helm-charts",
    "platform",
    "platform-monitoring",
    _KEY,
)
GRAFANA_SECRET: Final = "grafana-admin"
_IMAGES: Final = (
    "quay.io/prometheus-operator/prometheus-operator:v0.93.1",
    "quay.io/prometheus-operator/prometheus-config-reloader:v0.93.1",
    "quay.io/prometheus/prometheus:v3.14.0-distroless",
    "quay.io/prometheus/alertmanager:v0.34.0",
    "registry.k8s.io/kube-state-metrics/kube-state-metrics:v2.20.0",
    "docker.io/grafana/grafana:13.2.0",
    "quay.io/kiwigrid/k8s-sidecar:2.10.1",
)


def _workload(part: str, name: str, cpu: str, memory: str) -> Workload:
    return Workload(
        f"{_KEY}_{part}",
        labels={NAME_LABEL: name},
        name=name,
        namespace=CHART.namespace,
        cpu=cpu,
        memory=memory,
    )


OPERATOR: Final = replace(
    _workload("operator", "kube-prometheus-stack-prometheus-operator", "50m", "128Mi"), lacks=("spread",)
)
PROMETHEUS: Final = replace(
    _workload("prometheus", "prometheus", "200m", "1Gi"), kind="StatefulSet", scalable=True
)
ALERTMANAGER: Final = replace(
    _workload("alertmanager", "alertmanager", "20m", "128Mi"), kind="StatefulSet", scalable=True
)
STATE_METRICS: Final = _workload("state_metrics", "kube-state-metrics", "50m", "128Mi")
GRAFANA: Final = _workload("grafana", "grafana", "100m", "256Mi")
_WORKLOADS: Final = (OPERATOR, PROMETHEUS, ALERTMANAGER, STATE_METRICS, GRAFANA)

ENTRY: Final = Entry(
    key=_KEY,
    title="Prometheus Operator",
    charts=(CHART,),
    images=_IMAGES,
    workloads=_WORKLOADS,
    matches=tuple(PodMatch(one.component, NAME_LABEL, (one.name,), (CHART.namespace,)) for one in _WORKLOADS),
    presence=Presence(
        "podmonitors.monitoring.coreos.com",
        CHART,
        ((COMPONENT_LABEL, "prometheus-operator"), (NAME_LABEL, "prometheus-operator")),
        helm_owns_crd=False,
    ),
    namespaces=(CHART.namespace,),
    needed=lambda settings: settings.monitoring.enabled,
)
