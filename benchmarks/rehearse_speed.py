"""`rehearse` of 1,000 nodes and 10,000 pods, beside a sandbox start and a first `up` on those nodes with no pods."""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from node_topology import project
from node_topology.kube.cluster import Cluster
from node_topology.kube.kinds import POD
from node_topology.names import Json
from node_topology.sandbox import Sandbox, charts, demo
from node_topology.sandbox.standins.kubelet import HOLD_ANNOTATION

from . import large_cluster
from .clusters import NAMESPACE
from .report import Row, print_table

NODES = 1000


def measure(node_count: int = NODES) -> Iterator[Row]:
    nodes = list(large_cluster.nodes(node_count))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        project.create(folder, demo.CONFIG)
        stand_ins = charts.stand_ins()
        began = time.monotonic()
        with Sandbox.start(Path(scratch, "empty"), nodes=nodes, charts=stand_ins, offline=True) as empty:
            empty.run("pulumi", "stack", "init", "dev", cwd=folder)
            empty.run("pulumi", "up", "--yes", "--skip-preview", cwd=folder)
            baseline = time.monotonic() - began

        with Sandbox.start(Path(scratch, "real"), nodes=nodes, charts=stand_ins, offline=True) as real:
            with real.cluster() as cluster:
                _populate(cluster, node_count)
            began = time.monotonic()
            result = real.run(
                sys.executable, "-m", "node_topology", "rehearse", "--output=json", cwd=folder, check=False
            )
            seconds = time.monotonic() - began
    if not result.stdout or json.loads(result.stdout)["up"] != "finishes":
        raise RuntimeError(f"the rehearsal did not run the stack to its end: {result.stderr}")
    size = f"{node_count:,} nodes and {node_count * large_cluster.PODS_PER_NODE:,} pods"
    name = f"`rehearse` of {size}, against a sandbox start and a first `up`"
    yield Row.ratio(name, seconds, baseline, at_most=2)


def _populate(cluster: Cluster, node_count: int) -> None:
    def add(pod: Json) -> None:
        del pod["metadata"]["ownerReferences"]  # with no such ReplicaSet, the pod would be collected
        pod["metadata"]["annotations"] = {HOLD_ANNOTATION: "true"}
        cluster.create(POD.path(NAMESPACE), pod)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, large_cluster.pods(node_count, strays=False)))


if __name__ == "__main__":
    sys.exit(not print_table(measure(*map(int, sys.argv[1:]))))
