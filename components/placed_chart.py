"""A Helm chart of the user's own, placed by the same policy as the platform."""

from dataclasses import dataclass

import pulumi

from node_topology import workloads
from node_topology.names import Json
from node_topology.policy import TopologyPolicy
from node_topology.settings import UserChart

from .support.base import Component
from .support.values import merged, placed


@dataclass(frozen=True, kw_only=True)
class PlacedChartArgs:
    policy: TopologyPolicy
    chart: UserChart


def values(args: PlacedChartArgs) -> Json:
    pods = workloads.of_chart(args.chart)
    return merged(
        args.chart.values, *(placed(args.policy, workload, path) for path, workload in pods.items())
    )


class PlacedChart(Component):
    """Installs any chart, with the policy's placement under each of the values paths that it lists.

    chart = UserChart(name="search", chart="./search", paths=["server"])
    search = PlacedChart("search", PlacedChartArgs(policy=policy, chart=chart))
    """

    def __init__(self, name: str, args: PlacedChartArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("PlacedChart", name, opts)
        chart = args.chart
        self.namespace = chart.namespace or chart.name
        self.release = self._helm(
            "release",
            chart.name,
            self.namespace,
            chart.chart,
            chart.repo,
            chart.version,
            values(args),
            # The platform waits for its Deployments and StatefulSets afterwards.
            wait=not (self._planned and any(pods.daemon_set for pods in chart.paths)),
        )
        self.register_outputs({"namespace": self.namespace})
