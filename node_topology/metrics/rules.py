"""The recording rules and the alerts.

kube-state-metrics exports no affinity, so a pod's class comes from its namespace and labels, as in `status`.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Final

from .. import catalog, workloads
from ..names import CLASS_LABEL, CLASSES, OS_LABEL, PREDICTOR_LABEL, Json
from ..nodes.roles import VIRTUAL_VALUES
from ..serving import model_pods
from ..settings import Settings
from ..workloads import Workload
from .monitors import job, prometheus_label

POD_CLASS: Final = "node_topology:pod_class"
"""One series for each running pod of the platform or of a model, with its `class`, `component` and `node`."""
NODE_CLASS: Final = "node_topology:node_class"
STRAY: Final = "node_topology:stray_pod"
_CLASS = f"label_{prometheus_label(CLASS_LABEL)}"
_LAST_BACKUP = "barman_cloud_cloudnative_pg_io_last_available_backup_timestamp"
_CERTIFICATE_DAYS = 14
_NEVER_LABELLED = ((OS_LABEL, "windows"), *VIRTUAL_VALUES)


def exported_labels(settings: Settings) -> dict[str, list[str]]:
    """The labels that kube-state-metrics must export, by resource. They do not change with the models."""
    every = [one for entry in catalog.SERVICES.values() for one in (*entry.workloads, *entry.operands)]
    of_pods = {PREDICTOR_LABEL, *(key for one in every for key in one.labels)}
    of_nodes = {CLASS_LABEL, *dict(_NEVER_LABELLED), *(key for one in _chosen(settings) for key in one)}
    return {"pods": sorted(of_pods), "nodes": sorted(of_nodes)}


def groups(settings: Settings) -> list[Json]:
    return [{"name": "node-topology", "rules": [*_placement(settings), *_services(settings)]}]


def _placed(settings: Settings) -> list[Workload]:
    models = settings.running.values()
    return [
        *workloads.platform(settings),
        *(model_pods.router_workload(model) for model in models if model.has_router),
        *(one for model in models for one, _ in model_pods.workloads(model).values()),
    ]


def _placement(settings: Settings) -> Iterable[Json]:
    of_pods = " or ".join(_pods_of(one) for one in _placed(settings))
    running = 'kube_pod_status_phase{phase=~"Pending|Running"} == 1'
    bound = 'max by (namespace, pod, node) (kube_pod_info{node!=""})'
    yield {
        "record": POD_CLASS,
        "expr": f"max by (namespace, pod, class, component) ({of_pods})"
        f" * on (namespace, pod) group_left (node) {bound}"
        f" and on (namespace, pod) ({running}) unless on (namespace, pod) kube_pod_deletion_timestamp",
    }
    labelled = f'kube_node_labels{{{_CLASS}=~"{"|".join(CLASSES)}"}}'
    yield {
        "record": NODE_CLASS,
        "expr": f'max by (node, class) (label_replace({labelled}, "class", "$1", "{_CLASS}", "(.*)"))',
    }
    yield {
        "record": STRAY,
        "expr": f"{POD_CLASS} unless on (node, class) {NODE_CLASS} and on (class) {NODE_CLASS}",
    }
    if not settings.node_topology_enabled:
        return
    yield _alert(
        settings,
        "StrayPod",
        STRAY,
        "The pod {{ $labels.namespace }}/{{ $labels.pod }} runs on {{ $labels.node }}, outside its class's nodes.",
        "Run `node-topology status` for the cause, and `node-topology rebalance` to move it.",
    )
    if unlabelled := _unlabelled(settings):
        yield _alert(
            settings,
            "UnlabelledNode",
            f"max by (node) ({unlabelled}) and on () {NODE_CLASS}",
            "The node {{ $labels.node }} has no " + CLASS_LABEL + " label.",
            f"Run `pulumi up`. To leave the node out for good, label it {CLASS_LABEL}=none.",
        )
    yield _alert(
        settings,
        "PlacementUnknown",
        f"absent({POD_CLASS})",
        "kube-state-metrics does not export the pod labels that identify the platform's pods.",
        "Check that it runs, and that its metricLabelsAllowlist has the labels that docs/operating.md lists.",
    )


def _services(settings: Settings) -> Iterable[Json]:
    for model in settings.running.values():
        down = f'absent(up{{job="{job("vllm")}", model="{model.name}"}} == 1)'
        alert = _alert(
            settings,
            "ModelDown",
            down,
            f"No replica of the model {model.name} answers.",
            "Run `node-topology status`.",
        )
        yield alert | {"labels": {"severity": "critical", "model": model.name}}
    if backup := settings.postgresql.backup:
        last = f'max({_LAST_BACKUP}{{job="{job("postgresql")}"}})'
        yield _alert(
            settings,
            "BackupStale",
            f"time() - ({last} or vector(0)) > {backup.longest_gap}",
            "Keycloak's database has missed a scheduled backup.",
            "Run `node-topology status` for the cause, and `pulumi up` to take a backup.",
        )
    # Envoy's own count covers a certificate from any source, also one that cert-manager does not know.
    days = f'envoy_server_days_until_first_cert_expiring{{job="{job("gateways")}"}}'
    yield _alert(
        settings,
        "CertificateExpiring",
        f"min by (gateway) ({days}) < {_CERTIFICATE_DAYS}",
        "A certificate of the gateway {{ $labels.gateway }} expires in {{ $value }} days.",
        "Replace tls.certificate, or find out with `kubectl describe certificates -A` why it is not renewed.",
    )


def _alert(settings: Settings, name: str, expression: str, summary: str, fix: str) -> Json:
    return {
        "alert": f"NodeTopology{name}",
        "expr": expression,
        "for": f"{settings.monitoring.alert_after}s",
        "labels": {"severity": "warning"},
        "annotations": {"summary": summary, "description": fix},
    }


def _pods_of(workload: Workload) -> str:
    where = [] if workload.any_namespace else [f'namespace="{workload.namespace}"']
    series = f"kube_pod_labels{{{', '.join([*where, *_matchers(workload.labels)])}}}"
    for label, value in (("class", workload.node_class), ("component", workload.component)):
        series = f'label_replace({series}, "{label}", "{value}", "", "")'
    return series


def _unlabelled(settings: Settings) -> str:
    """The nodes that would get a class. Where the config chooses the workers, the others are meant to have none."""
    wanted = [
        f'{_CLASS}=""',
        *(f'{_exported(key)}!="{value}"' for key, value in _NEVER_LABELLED),
    ]
    if settings.topology.inference.choice:
        selectors = (_matchers(selector) for selector in _chosen(settings) if selector)
        return " or ".join(f"kube_node_labels{{{', '.join([*wanted, *one])}}}" for one in selectors)
    # Nodes for etcd alone get no class, and nor do control-plane nodes that the config has passed over.
    roles = "etcd|arbiter" + "|control-plane|master" * bool(settings.topology.platform.choice)
    return f'kube_node_labels{{{", ".join(wanted)}}} unless on (node) kube_node_role{{role=~"{roles}"}}'


def _chosen(settings: Settings) -> list[Mapping[str, str]]:
    return [settings.topology.of(name).choice.node_selector for name in CLASSES]


def _matchers(labels: Mapping[str, str]) -> list[str]:
    return [f"{_exported(key)}={json.dumps(value)}" for key, value in labels.items()]


def _exported(label: str) -> str:
    """kube-state-metrics also turns camelCase into snake_case."""
    return "label_" + re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", prometheus_label(label)).lower()
