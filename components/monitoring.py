"""kube-prometheus-stack on the platform nodes, and the monitors, rules and dashboard for any Prometheus Operator."""

import json
from dataclasses import dataclass, field, replace

import pulumi

from node_topology import names
from node_topology.catalog.monitoring import (
    ALERTMANAGER,
    CHART,
    GRAFANA,
    GRAFANA_SECRET,
    OPERATOR,
    PROMETHEUS,
    STATE_METRICS,
)
from node_topology.kube import quantity
from node_topology.kube.objects import pruned
from node_topology.metrics import dashboard, monitors, rules
from node_topology.names import PROJECT, Json
from node_topology.settings import MonitoringSettings, Settings
from node_topology.settings.monitoring import usable_part
from node_topology.workloads import Workload

from .providers import Password
from .support.base import After, Args, Component, ServiceArgs, waiting_for
from .support.values import at, found_at, merged, placed, without_ids

_API = "monitoring.coreos.com/v1"
_RBAC = "rbac.authorization.k8s.io"
_PROMETHEUS, _ALERTMANAGER = "prometheus.prometheusSpec", "alertmanager.alertmanagerSpec"
_PARTS = {
    "prometheusOperator": OPERATOR,
    _PROMETHEUS: PROMETHEUS,
    _ALERTMANAGER: ALERTMANAGER,
    "kube-state-metrics": STATE_METRICS,
    "grafana": GRAFANA,
}
# The node exporter needs a privileged namespace. Most clusters let no pod scrape the control plane.
_LEFT_OUT = (
    "nodeExporter",
    "kubeEtcd",
    "kubeScheduler",
    "kubeControllerManager",
    "kubeProxy",
    "grafana.testFramework",
)


@dataclass(frozen=True, kw_only=True)
class MonitoringArgs(Args):
    stack: Settings = field(default_factory=Settings)
    """The settings of what is monitored. Its `monitoring` section is this component's own."""
    envoy_namespace: str = names.GATEWAY_NAMESPACE
    operator_namespace: str = CHART.namespace
    """Where an existing Prometheus Operator runs."""
    password_in_use: str | None = field(default=None, repr=False)
    """That of a Grafana that runs already, for a state that does not have it."""


def values(args: MonitoringArgs) -> Json:
    settings, policy = args.stack.monitoring, args.policy
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": settings.storage}},
        "storageClassName": settings.storage_class,
    }
    exported = [f"{kind}=[{','.join(labels)}]" for kind, labels in rules.exported_labels(args.stack).items()]
    small = {"requests": {"cpu": "10m", "memory": "64Mi"}}
    given = merged(
        at("fullnameOverride", CHART.release),
        *(placed(policy, workload, path) for path, workload in _PARTS.items()),
        *(at(f"{path}.resources", workload.resources) for path, workload in _PARTS.items()),
        *(
            without_ids(args.cluster, f"{path}.securityContext", "runAsUser", "runAsGroup", "fsGroup")
            for path in _PARTS
        ),
        # The chart would add a second podAntiAffinity to the policy's.
        *(
            at(path, {"replicas": policy.replicas(_PARTS[path]), "podAntiAffinity": ""})
            for path in (_PROMETHEUS, _ALERTMANAGER)
        ),
        *(at(f"{part}.enabled", False) for part in _LEFT_OUT),
        at("prometheusOperator.admissionWebhooks.certManager.enabled", True),  # in place of two hook Jobs
        at("prometheusOperator.prometheusConfigReloader.resources", small),
        *(
            at(f"{_PROMETHEUS}.{kind}SelectorNilUsesHelmValues", False)
            for kind in ("podMonitor", "serviceMonitor", "rule")
        ),
        at(f"{_PROMETHEUS}.retention", settings.retention),
        at(f"{_PROMETHEUS}.storageSpec.volumeClaimTemplate.spec", pruned(claim)),
        at("kube-state-metrics.metricLabelsAllowlist", exported),
        at(
            "grafana.admin.existingSecret", GRAFANA_SECRET
        ),  # the chart's own password differs on every render
        at("grafana.sidecar.resources", small),
        at("global.imageRegistry", args.images.registry),
        at("global.imagePullSecrets", args.images.pull_secrets("monitoring")),
        at("prometheusOperator.clusterDomain", args.cluster.domain),
        settings.values,
    )
    return merged(at(f"{_PROMETHEUS}.retentionSize", _retention_size(settings, given)), given)


def _retention_size(settings: MonitoringSettings, given: Json) -> str:
    """`monitoring.values` may have given the volume another size."""
    volume = found_at(f"{_PROMETHEUS}.storageSpec.volumeClaimTemplate.spec.resources.requests.storage", given)
    size = settings.retention_size or usable_part(str(volume or settings.storage))
    return f"{quantity.parse(size) // quantity.parse('1Mi')}MiB"


class Monitoring(Component):
    """Installs kube-prometheus-stack, which needs cert-manager, unless `install` is false. Adds our monitors to it.

    after_certificates = pulumi.ResourceOptions(depends_on=[certificates])
    monitoring = Monitoring("monitoring", MonitoringArgs(policy=policy), after_certificates)
    """

    grafana_password: pulumi.Output[str] | None = None
    """Of the user `admin`."""
    prometheus: Workload
    """The pods that scrape."""
    prometheus_url: str
    """Where pods reach it."""

    def __init__(self, name: str, args: MonitoringArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Monitoring", name, opts)
        settings, home = args.stack.monitoring, f"{CHART.namespace}/{PROJECT}"
        self.prometheus = replace(
            PROMETHEUS, namespace=settings.prometheus_namespace or args.operator_namespace
        )
        ours = f"http://{args.cluster.host('prometheus-operated', CHART.namespace)}:9090"  # the operator's Service
        self.prometheus_url = settings.prometheus_url or ours
        after = [self._chart(args) if settings.install else None, *self._router_token()]
        for role, spec in monitors.specs(args.envoy_namespace).items():
            self._object(
                role,
                f"{_API}:PodMonitor",
                f"{home}-{role}",
                {"spec": spec},
                labels=settings.labels,
                after=after,
            )
        body: Json = {"spec": {"groups": rules.groups(args.stack)}}
        self._object("rules", f"{_API}:PrometheusRule", home, body, labels=settings.labels, after=after)
        body = {"data": {f"{PROJECT}.json": json.dumps(dashboard.dashboard())}}
        self._object(
            "dashboard", "v1:ConfigMap", f"{home}-dashboard", body, labels={"grafana_dashboard": "1"}
        )
        self.register_outputs({"grafana_password": self.grafana_password})

    def _chart(self, args: MonitoringArgs) -> pulumi.Resource:
        self.grafana_password = Password(
            f"{self._prefix}-grafana-password", waiting_for((), parent=self), in_use=args.password_in_use
        ).value
        admin: dict[str, pulumi.Input[str]] = {"admin-user": "admin", "admin-password": self.grafana_password}
        secret = self._secret("grafana-admin", f"{CHART.namespace}/{GRAFANA_SECRET}", admin)
        for workload in (PROMETHEUS, ALERTMANAGER):
            self._budget(workload, args.policy.replicas(workload))
        service = ServiceArgs(
            policy=args.policy, charts=args.charts, images=args.images, settings=args.stack.monitoring
        )
        return self._release("release", CHART, service, values(args), [secret])

    def _router_token(self) -> After:
        """A router gives its metrics only to an account that may get /metrics."""
        name = monitors.TOKEN_SECRET
        account = self._object("account", "v1:ServiceAccount", f"{CHART.namespace}/{name}", {})
        role = self._object(
            "role",
            f"{_RBAC}/v1:ClusterRole",
            name,
            {"rules": [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]},
        )
        binding = {
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": CHART.namespace}],
        }
        return [
            self._object("binding", f"{_RBAC}/v1:ClusterRoleBinding", name, binding, after=[role]),
            self._object(
                "token",
                "v1:Secret",
                f"{CHART.namespace}/{name}",
                {"type": "kubernetes.io/service-account-token"},
                annotations={"kubernetes.io/service-account.name": name},
                after=[account],
                additional_secret_outputs=["data"],
            ),
        ]
