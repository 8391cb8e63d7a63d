"""What racks, GPU packing, a pool and `keep_within` add to the preview of a first install on 1,000 nodes."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from node_topology import project
from node_topology.names import Json
from node_topology.sandbox import Sandbox, charts

from .report import Row, print_table
from .served import RACK, gpu_model, gpu_node, server

NODES, _RACKS, _TURNS = 1000, 50, 5
_POOL = {
    "name": "spot",
    "labels": {"example.com/pool": "spot"},
    "node": {"cpu": 96, "memory": "900Gi", "gpus": 8},
    "max_nodes": 4,
}


def measure() -> Iterator[Row]:
    nodes = [server(f"cp-{number}") for number in range(3)]
    nodes += [gpu_node(f"node-{number}", rack=f"rack-{number % _RACKS}") for number in range(NODES - 3)]
    configs = {
        "without": _config({}),
        "with": _config({"rack_label": RACK, "pack_gpus": True, "pools": [_POOL]}, keep_within="rack"),
    }
    seconds: dict[str, list[float]] = {name: [] for name in configs}
    with (
        tempfile.TemporaryDirectory() as scratch,
        Sandbox.start(Path(scratch, "sandbox"), nodes=nodes, charts=charts.stand_ins(), offline=True) as box,
    ):
        for name, config in configs.items():
            project.create(Path(scratch, name), config)
            Path(scratch, name, "Pulumi.dev.yaml").rename(Path(scratch, name, f"Pulumi.{name}.yaml"))
            box.run("pulumi", "stack", "init", name, cwd=Path(scratch, name))
        for name in [*configs] * _TURNS:  # in turns, so that a slow minute falls on both
            began = time.perf_counter()
            box.run("pulumi", "preview", f"--stack={name}", cwd=Path(scratch, name))
            seconds[name].append(time.perf_counter() - began)
    ours, baseline = (statistics.median(seconds[name]) for name in ("with", "without"))
    yield Row.ratio(
        f"Preview at {NODES:,} nodes, with racks and pools / without", ours, baseline, at_most=1.1
    )


def _config(topology: Json, **keys: object) -> Json:
    return {
        "domain": "ai.example.com",
        "metallb": {"addresses": ["192.0.2.240-192.0.2.250"]},
        "preflight": {"check_size": False},
        "topology": topology,
        "models": [gpu_model("small", 1, replicas=2), gpu_model("large", 8, replicas=2, workers=1, **keys)],
    }


if __name__ == "__main__":
    sys.exit(not print_table(measure()))
