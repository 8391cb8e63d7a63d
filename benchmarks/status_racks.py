"""What the picture and the findings by rack add to `status`, at 1,000 nodes in 50 racks with 10,000 pods.

The baseline is the CPU time of the same process, less what it spent on those two, so other work on the machine
disturbs both alike. From a file `status` waits for nothing, and their share is larger than on a live cluster.
"""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from node_topology.nodes.published import PublishedPolicy

from . import large_cluster
from .report import Row, print_table

NODES = 1000
_RACK = "example.com/rack"
_STATUS = """
import atexit, sys, time
from node_topology.audit import domains, table
from node_topology.cli import main

spent = []
def timed(function):
    def run(*arguments, **options):
        start = time.process_time()
        result = function(*arguments, **options)
        spent.append(time.process_time() - start)
        return result
    return run

domains.findings, table.picture = timed(domains.findings), timed(table.picture)
atexit.register(lambda: print(time.process_time(), *spent, file=sys.stderr))
main()
"""


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = _save(Path(folder, "cluster.json"))
        _, (ours, baseline), _ = sorted((_seconds(path) for _ in range(3)), key=lambda run: run[0] / run[1])
    yield Row.ratio("status, 1,000 nodes, with racks and the picture to without", ours, baseline, at_most=1.1)


def _save(path: Path) -> Path:
    """Racks are dealt at random, so that hundreds of workloads have two replicas in one."""
    nodes, seeded = list(large_cluster.nodes(NODES)), random.Random(0)
    for node in nodes:
        node["metadata"]["labels"][_RACK] = f"rack-{seeded.randrange(50)}"
    policy = PublishedPolicy(high_availability=True, rack_label=_RACK).config_map()
    items = [policy, *nodes, *large_cluster.pods(NODES, strays=False)]
    path.write_text(json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}))
    return path


def _seconds(path: Path) -> tuple[float, float]:
    command = [sys.executable, "-c", _STATUS, "status", "--from", str(path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if "share one rack" not in done.stdout or "RUNS" not in done.stdout:
        raise RuntimeError(f"`status` did not print what is measured: {done.stderr}")
    whole, findings, picture = map(float, done.stderr.split())
    return whole, whole - findings - picture


if __name__ == "__main__":
    sys.exit(not print_table(measure()))
