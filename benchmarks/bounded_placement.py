"""How many platform pods the real scheduler puts on the three platform nodes of a large cluster, in each mode."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from node_topology.kube.cluster import Cluster
from node_topology.kube.kinds import NODE, POD
from node_topology.kube.objects import condition
from node_topology.names import PLATFORM, Enforcement
from node_topology.nodes import labelling
from node_topology.policy import TopologyPolicy
from node_topology.sandbox import Sandbox, shapes
from node_topology.settings import Topology

from .report import Row

_PODS = 40


def measure() -> Iterator[Row]:
    for size in (1000, 5000):
        servers = shapes.SHAPES["kubeadm"][:3]
        nodes = [*servers, *(shapes.node(f"worker-{number}") for number in range(size - len(servers)))]
        with (
            tempfile.TemporaryDirectory() as scratch,
            Sandbox.start(Path(scratch), nodes=nodes, bare=True) as sandbox,
            sandbox.cluster() as cluster,
        ):
            soft, bounded = (
                sum(n.startswith("cp-") for n in _land(cluster, mode, mode)) for mode in ("soft", "bounded")
            )
            placed = (f"{count} of {_PODS}" for count in (bounded, soft))
            yield Row(
                f"Placed at {size:,} nodes: bounded, and soft",
                next(placed),
                next(placed),
                "",
                "all",
                bounded == _PODS,
            )
            for server in servers:
                cluster.patch(NODE.path(name=server["metadata"]["name"]), {"spec": {"unschedulable": True}})
            spilled = sum(name.startswith("worker-") for name in _land(cluster, "bounded", "cordoned"))
            yield Row.share("  Running with every platform node cordoned", spilled, _PODS, at_least=1)


def _land(cluster: Cluster, mode: Enforcement, prefix: str) -> list[str]:
    """The node of each of some new pods. It is empty for one that stays Pending."""
    policy = TopologyPolicy(topology=Topology(enforcement=mode))
    labelling.apply(cluster, policy.published(), policy.node_marks(), "both")
    time.sleep(5)  # for the scheduler to hear of every change
    spec = {
        **policy.placement(PLATFORM),
        "containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "100m"}}}],
    }
    for number in range(_PODS):
        metadata = {"name": f"{prefix}-{number}", "labels": {"batch": prefix}}
        cluster.create(POD.path("default"), {"metadata": metadata, "spec": spec})
    while True:
        pods = list(cluster.items(POD.path("default"), labels=f"batch={prefix}"))
        if all(condition(pod, "PodScheduled") for pod in pods):
            return [pod["spec"].get("nodeName", "") for pod in pods]
        time.sleep(0.2)
