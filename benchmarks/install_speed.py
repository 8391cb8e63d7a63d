"""`pulumi up` and `preview` against the same install done by helm and kubectl, and against a larger cluster."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import yaml

from node_topology import project
from node_topology.kube.cluster import Cluster
from node_topology.sandbox import Sandbox, charts
from node_topology.sandbox.shapes import node

from . import by_hand
from .report import Row, print_table

NODES = 1000
REPEATS = 3
CONFIG = {
    "domain": "ai.example.com",
    "metallb": {"addresses": ["192.0.2.240-192.0.2.250"]},
    "models": [
        {"name": "qwen", "model": "Qwen/Qwen2.5-0.5B-Instruct"},
        {"name": "smollm", "kind": "InferenceService", "model": "HuggingFaceTB/SmolLM2-360M-Instruct"},
    ],
}
_UP = ("pulumi", "up", "--yes", "--skip-preview")
_PREVIEW = ("pulumi", "preview", "--expect-no-changes")
_SPEAKERS = "/apis/apps/v1/namespaces/metallb-system/daemonsets/metallb-speaker"


def measure(start_seconds: int = 0) -> Iterator[Row]:
    """If pods take time to start, only the first install is measured, and the baseline waits for them too."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        project.create(folder, CONFIG)
        yield from _measure(folder, start_seconds)


def _measure(folder: Path, start_seconds: int) -> Iterator[Row]:
    real = os.environ.get("CHARTS")
    source = Path(real).resolve() if real else charts.stand_ins()
    used = "real charts" if real else "stand-in charts"
    start = partial(
        Sandbox.start, folder.with_name("sandbox"), charts=source, offline=True, start_seconds=start_seconds
    )
    ours, theirs = [], []
    for _ in range(REPEATS if start_seconds else 1):  # in turns, so that a slow minute falls on both
        with start() as sandbox:
            sandbox.run("pulumi", "stack", "init", "dev", cwd=folder)
            ours.append(_command(sandbox, folder, _UP))
            resources = by_hand.exported(partial(sandbox.run, cwd=folder))
            if not start_seconds:
                preview = _median(sandbox, folder, _PREVIEW)
                one_more = _one_more_model(sandbox, folder)
                at_scale = list(_at_scale(sandbox, folder, preview))
        with start() as sandbox:
            install = partial(by_hand.install, partial(sandbox.run, cwd=folder), resources)
            theirs.append(_seconds(partial(install, ready=bool(start_seconds))))
            if not start_seconds:
                again = _seconds(install)
    if start_seconds:
        name = f"First up, pods take {start_seconds} s ({used})"
        yield Row.ratio(name, statistics.median(ours), statistics.median(theirs), at_most=0.5)
        return
    yield Row.ratio(f"Preview, no change / helm and kubectl again ({used})", preview, again, at_most=0.15)
    yield one_more
    yield from at_scale


def _one_more_model(sandbox: Sandbox, folder: Path) -> Row:
    path = folder / "Pulumi.dev.yaml"
    stack, adding, unchanged = yaml.safe_load(original := path.read_text()), [], []
    for number in range(REPEATS):
        unchanged.append(_command(sandbox, folder, _UP))
        stack["config"]["node-topology:models"].append(
            {"name": f"more-{number}", "model": "Qwen/Qwen2.5-0.5B-Instruct"}
        )
        path.write_text(yaml.safe_dump(stack))
        adding.append(_command(sandbox, folder, _UP))
    path.write_text(original)
    sandbox.run(*_UP, cwd=folder)
    return Row.ratio(
        "Adding a model / an unchanged up", *map(statistics.median, (adding, unchanged)), at_most=1.5
    )


def _at_scale(sandbox: Sandbox, folder: Path, small_preview: float) -> Iterator[Row]:
    with sandbox.cluster() as cluster:
        _grow(cluster)
    labelling = _command(sandbox, folder, _UP) - _median(sandbox, folder, _UP)
    preview = _median(sandbox, folder, _PREVIEW)
    size = len(sandbox.run("pulumi", "stack", "export", cwd=folder).stdout)
    kubectl = _command(sandbox, folder, ("kubectl", "label", "nodes", "--all", "benchmark=baseline"))
    yield Row.ratio(f"Preview at {NODES:,} nodes / at 6", preview, small_preview, at_most=1.3)
    yield Row.ratio(
        f"Time that labelling {NODES:,} nodes adds / kubectl label", labelling, kubectl, at_most=1
    )
    yield Row.limit(f"State at {NODES:,} nodes", size / 1e6, at_most=2, unit="MB")


def _command(sandbox: Sandbox, folder: Path, command: Sequence[str]) -> float:
    return _seconds(lambda: sandbox.run(*command, cwd=folder))


def _median(sandbox: Sandbox, folder: Path, command: Sequence[str]) -> float:
    return statistics.median(_command(sandbox, folder, command) for _ in range(REPEATS))


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _grow(cluster: Cluster) -> None:
    """Add unlabelled workers, and wait until the control plane has finished with their DaemonSet pods."""
    more = NODES - len(list(cluster.items("/api/v1/nodes")))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: cluster.create("/api/v1/nodes", node(f"node-{number}")), range(more)))
    while cluster.get(_SPEAKERS)["status"]["numberReady"] < NODES:
        time.sleep(1)


if __name__ == "__main__":
    sys.exit(0 if print_table(measure()) else 1)
