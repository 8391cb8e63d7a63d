"""`pulumi up` and `preview` against the same install done by helm and kubectl, and against a larger cluster."""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from node_topology import installation, project
from node_topology.cluster import Cluster
from node_topology.names import Json
from node_topology.sandbox import Sandbox, charts
from node_topology.sandbox.shapes import node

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


def measure() -> Iterator[Row]:
    real = os.environ.get("CHARTS")
    source = Path(real).resolve() if real else charts.stand_ins()
    used = "real charts" if real else "stand-in charts"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        project.create(folder, CONFIG)
        with Sandbox.start(Path(scratch, "ours"), charts=source, offline=True) as sandbox:

            def run(*command: str) -> float:
                return _seconds(lambda: sandbox.run(*command, cwd=folder))

            def median(*command: str) -> float:
                return statistics.median(run(*command) for _ in range(REPEATS))

            run("pulumi", "stack", "init", "dev")
            first_up, preview = run(*_UP), median(*_PREVIEW)
            state = json.loads(sandbox.run("pulumi", "stack", "export", "--show-secrets", cwd=folder).stdout)
            with sandbox.cluster() as cluster:
                _grow(cluster)
            labelling = run(*_UP) - median(*_UP)
            large_preview = median(*_PREVIEW)
            size = len(sandbox.run("pulumi", "stack", "export", cwd=folder).stdout)
            kubectl = run("kubectl", "label", "nodes", "--all", "benchmark=baseline")
        with Sandbox.start(Path(scratch, "theirs"), charts=source, offline=True) as sandbox:
            resources = state["deployment"]["resources"]
            by_hand, again = (_seconds(lambda: _by_hand(sandbox, folder, resources)) for _ in range(2))
    yield Row.ratio(f"First up / helm and kubectl ({used})", first_up, by_hand, at_most=0.8)
    yield Row.ratio(f"Preview, no change / those again ({used})", preview, again, at_most=0.2)
    yield Row.ratio(f"Preview at {NODES:,} nodes / at 6", large_preview, preview, at_most=1.3)
    yield Row.ratio(
        f"Time that labelling {NODES:,} nodes adds / kubectl label", labelling, kubectl, at_most=1
    )
    yield Row.limit(f"State at {NODES:,} nodes", size / 1e6, at_most=2, unit="MB")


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


def _by_hand(sandbox: Sandbox, folder: Path, resources: list[Json]) -> None:
    """The stack's own releases and objects, one command each, in the order in which Pulumi finished them."""
    # Helm 4's own wait reads custom resources through conversion webhooks, which a sandbox does not run.
    wait = "--wait" if sandbox.run("helm", "version", "--short").stdout.startswith("v3") else "--wait=legacy"
    for resource in resources:
        kind, inputs = resource["type"], _revealed(resource.get("inputs", {}))
        if "namespaces" in inputs:
            with sandbox.cluster() as cluster:
                installation.create_namespaces(cluster, inputs["namespaces"])
        elif kind == "command:local:Command":
            sandbox.run("sh", "-c", inputs["create"], env=inputs["environment"], cwd=folder)
        elif kind.endswith(":Release"):
            release = (inputs["name"], inputs["chart"], f"--namespace={inputs['namespace']}", "--values=-")
            values = json.dumps(inputs.get("values") or {})
            sandbox.run("helm", "upgrade", "--install", wait, *release, input=values, cwd=folder)
        elif kind.startswith("kubernetes:"):
            sandbox.run("kubectl", "apply", "--filename=-", input=json.dumps(inputs))


def _revealed(fields: Json) -> Json:
    """Without the state's wrappers around secrets."""
    if "plaintext" in fields:
        plain: Json = json.loads(fields["plaintext"])
        return plain
    return {key: _revealed(value) if isinstance(value, dict) else value for key, value in fields.items()}


if __name__ == "__main__":
    sys.exit(0 if print_table(measure()) else 1)
