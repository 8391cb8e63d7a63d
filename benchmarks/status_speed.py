"""How fast and how small `status` is: at 1,000 nodes beside kubectl, and at ten times that from a file.

Each figure is the best of several runs, taken in turn. Memory is the peak resident size of the process.
From a file, `status` waits for nothing, so growth is measured in CPU time, which other work disturbs less.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from node_topology.kube.cluster import Cluster
from node_topology.names import Json
from node_topology.sandbox import Sandbox

from . import large_cluster
from .report import Row, print_table
from .stage import PODS

NODES = 1000
GROWTH = 10
_STATUS = (sys.executable, "-m", "node_topology", "status")

# A child's peak memory starts at its parent's, so a small parent in between does the measuring.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
seconds = time.perf_counter() - start
print(os.waitstatus_to_exitcode(status), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class _Cost(NamedTuple):
    seconds: float
    processor: float
    megabytes: float


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from live(Path(folder) / "sandbox")
        yield from from_files(Path(folder))
        yield largest(Path(folder))


def live(folder: Path) -> Iterator[Row]:
    with Sandbox.start(folder, nodes=list(large_cluster.nodes(NODES)), bare=True, scheduler=False) as sandbox:
        with sandbox.cluster() as cluster:
            _fill(cluster)
        kubectl = ("kubectl", "get", "nodes,pods", "-A", "-o", "json")
        ours, theirs = _best([((*_STATUS, "--output", "json"), 1), (kubectl, 0)], runs=3, env=sandbox.env())
    size = "1,000 nodes and 10,000 strays"
    yield Row.ratio(f"status, {size}, to kubectl get", ours.seconds, theirs.seconds, at_most=0.5)
    yield Row.limit(f"status, {size}, memory", ours.megabytes, at_most=300, unit="MB")


def from_files(folder: Path) -> Iterator[Row]:
    for strays in (False, True):
        small, large = (_save(folder / f"{nodes}.json", nodes, strays) for nodes in (NODES, NODES * GROWTH))
        growth = round(large.stat().st_size / small.stat().st_size, 1)
        commands = [
            ((*_STATUS, "--output", "json", "--from", str(path)), int(strays)) for path in (small, large)
        ]
        before, after = _best(commands, runs=2, env=os.environ)
        name = f"status --from, {growth:g}x the input, {'all strays' if strays else 'all placed'}"
        yield Row.ratio(f"{name}, CPU time", after.processor, before.processor, at_most=growth)
        yield Row.ratio(f"{name}, memory", after.megabytes, before.megabytes, at_most=growth, unit="MB")


def largest(folder: Path) -> Row:
    """The most nodes and pods that Kubernetes supports."""
    path = _save(folder / "largest.json", 5000, strays=True, per_node=30)
    cost = _run((*_STATUS, "--output", "json", "--from", str(path)), 1, os.environ)
    return Row.limit(
        "status --from, 5,000 nodes and 150,000 strays, memory", cost.megabytes, at_most=1000, unit="MB"
    )


def _fill(cluster: Cluster) -> None:
    def create(pod: Json) -> None:
        del pod["metadata"]["ownerReferences"]  # the garbage collector would remove pods of made-up owners
        cluster.create(PODS, pod)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, large_cluster.pods(NODES, strays=True)))
    while cluster.get(f"{PODS}?limit=1&fieldSelector=status.phase%3DPending")["items"]:
        time.sleep(2)


def _save(path: Path, nodes: int, strays: bool, per_node: int = large_cluster.PODS_PER_NODE) -> Path:
    items = itertools.chain(
        large_cluster.nodes(nodes), large_cluster.pods(nodes, strays=strays, per_node=per_node)
    )
    with path.open("w") as file:
        file.write('{"apiVersion": "v1", "items": [\n')
        file.writelines(",\n" * bool(number) + json.dumps(item) for number, item in enumerate(items))
        file.write('\n], "kind": "List"}\n')
    return path


def _best(commands: Sequence[tuple[Sequence[str], int]], *, runs: int, env: Mapping[str, str]) -> list[_Cost]:
    """Each command comes with the exit code that it must give."""
    rounds = [[_run(command, code, env) for command, code in commands] for _ in range(runs)]
    return [_Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def _run(command: Sequence[str], expected: int, env: Mapping[str, str]) -> _Cost:
    code, seconds, processor, peak = subprocess.check_output(
        [sys.executable, "-c", _MEASURE, *command], env=env
    ).split()
    if int(code) != expected:
        raise RuntimeError(f"`{' '.join(command)}` exited with {int(code)}")
    return _Cost(
        float(seconds), float(processor), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


if __name__ == "__main__":
    sys.exit(not print_table(measure()))
