"""KEDA, and the ScaledObject with which it scales a model on its running and waiting requests."""

from dataclasses import dataclass
from typing import Final

import pulumi

from node_topology.catalog.keda import CHART, METRICS_SERVER, OPERATOR
from node_topology.metrics.monitors import job
from node_topology.names import OS_LABEL, Json
from node_topology.serving import model_pods
from node_topology.settings import Model
from node_topology.settings.models import Autoscale

from .support.base import Component, ServiceArgs
from .support.values import at, merged, rolled

SCALED_OBJECT: Final = "keda.sh/v1alpha1:ScaledObject"
# Each pod template, by the chart's three names for it: in most values, in `resources`, and in `upgradeStrategy`.
_PARTS: Final = {
    ("operator", "operator", "operator"): OPERATOR,
    ("metricsServer", "metricServer", "metricsApiServer"): METRICS_SERVER,
}


@dataclass(frozen=True, kw_only=True)
class KedaArgs(ServiceArgs):
    prometheus_url: str
    """Of a Prometheus that has the PodMonitors of `Monitoring`."""


def values(args: KedaArgs) -> Json:
    layers, own = [], args.settings.values
    for (part, resources, strategy), workload in _PARTS.items():
        fields = args.policy.placement(workload)
        # The chart writes this label itself, and YAML allows no key twice.
        selector = {key: value for key, value in fields.pop("nodeSelector").items() if key != OS_LABEL}
        layers += [
            at("priorityClassName", fields.pop("priorityClassName", None)),
            at(f"topologySpreadConstraints.{part}", fields.pop("topologySpreadConstraints", None)),
            at(part, fields | at("nodeSelector", selector or None)),
            at(f"resources.{resources}", workload.resources),
            rolled(args.policy, workload, f"{part}.replicaCount", f"upgradeStrategy.{strategy}", own),
        ]
    return merged(
        *layers,
        # They refuse a ScaledObject while the model's earlier autoscaler exists, which Pulumi deletes only afterwards.
        at("webhooks.enabled", False),
        at("crds.additionalAnnotations", {"helm.sh/resource-policy": "keep"}),
        at("clusterDomain", args.cluster.domain),
        at("image.pullPolicy", "IfNotPresent"),
        at("global.image.registry", args.images.registry and args.images.registry.rstrip("/")),
        at("imagePullSecrets", args.images.pull_secrets("keda")),
        own,
    )


def requests_query(model: Model) -> str:
    """A request that a prefill pod is reading is counted once it reaches a pod that is scaled."""
    pods = f'job="{job("vllm")}", model="{model.name}", pod!~"{model.name}-kserve-(mn-)?prefill-.*"'
    return f"sum(vllm:num_requests_running{{{pods}}}) + sum(vllm:num_requests_waiting{{{pods}}})"


def scaled_object_spec(model: Model, scale: Autoscale, prometheus_url: str) -> Json:
    metadata = {
        "serverAddress": prometheus_url,
        "query": requests_query(model),
        "threshold": str(scale.requests_per_replica),
        "ignoreNullValues": "false",  # while Prometheus has no answer, the replicas stay as they are
    }
    return {
        "scaleTargetRef": model_pods.scale_target(model),
        "minReplicaCount": model.replicas,
        "maxReplicaCount": scale.max_replicas,
        "triggers": [{"type": "prometheus", "metricType": "AverageValue", "metadata": metadata}],
    }


class Keda(Component):
    """Installs KEDA. Give it to each model that has `autoscale.requests_per_replica`.

    keda = Keda("keda", KedaArgs(policy=policy, prometheus_url="http://prometheus.monitoring.svc:9090"))
    """

    release: pulumi.Resource | None = None
    prometheus_url: str

    def __init__(self, name: str, args: KedaArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Keda", name, opts)
        self.prometheus_url = args.prometheus_url
        if args.settings.install:
            self.release = self._release("release", CHART, args, values(args))
            for workload in _PARTS.values():
                self._budget(workload, args.policy.replicas(workload))
        self.register_outputs({})
