"""Two ways to use the policy in your own program: on a Helm chart, and on a pod spec."""

import pulumi
import pulumi_kubernetes as k8s
from node_topology.components import NodeLabels, NodeLabelsArgs, PlacedChart, PlacedChartArgs

from node_topology.names import Json
from node_topology.policy import TopologyPolicy
from node_topology.settings import UserChart

PROMETHEUS = UserChart.model_validate(
    {
        "name": "prometheus",
        "chart": "prometheus",
        "repo": "https://prometheus-community.github.io/helm-charts",
        "namespace": "default",
        "paths": ["server", "alertmanager", {"path": "prometheus-node-exporter", "daemon_set": True}],
    }
)


def deploy(policy: TopologyPolicy, nodes: list[Json] | None = None) -> None:
    """`nodes` stands in for the cluster's own, in tests."""
    labels = NodeLabels("labels", NodeLabelsArgs(policy=policy, nodes=nodes))
    after_labels = pulumi.ResourceOptions(depends_on=[labels.ready])

    PlacedChart("prometheus", PlacedChartArgs(policy=policy, chart=PROMETHEUS), after_labels)

    pod = {**policy.placement("platform"), "containers": [{"name": "grafana", "image": "grafana/grafana"}]}
    spec: Json = {
        "selector": {"matchLabels": {"app": "grafana"}},
        "template": {"metadata": {"labels": {"app": "grafana"}}, "spec": pod},
    }
    k8s.apiextensions.CustomResource("grafana", "apps/v1", "Deployment", spec, opts=after_labels)
