"""`pulumi up` and `preview` against the same install done by helm and kubectl, and against a larger cluster."""

import json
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
from node_topology.names import Json
from node_topology.records import installation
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
_READY = {
    **dict.fromkeys(("Cluster", "InferenceService", "LLMInferenceService"), "condition=Ready"),
    "Gateway": "condition=Programmed",
    "StatefulSet": "jsonpath={.status.readyReplicas}=1",
}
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
    for turn in range(1, REPEATS + 1):  # in turns, so that a machine's slow minute falls on both
        with start() as sandbox:
            sandbox.run("pulumi", "stack", "init", "dev", cwd=folder)
            ours.append(_command(sandbox, folder, _UP))
            state = json.loads(sandbox.run("pulumi", "stack", "export", "--show-secrets", cwd=folder).stdout)
            if turn == REPEATS and not start_seconds:
                preview = _median(sandbox, folder, _PREVIEW)
                one_more = _one_more_model(sandbox, folder)
                at_scale = list(_at_scale(sandbox, folder, preview))
        with start() as sandbox:
            install = partial(_by_hand, sandbox, folder, state["deployment"]["resources"], _wait(sandbox))
            theirs.append(_seconds(partial(install, ready=bool(start_seconds))))
            if turn == REPEATS and not start_seconds:
                again = _seconds(install)
    first_up, by_hand = statistics.median(ours), statistics.median(theirs)
    if start_seconds:
        yield Row.ratio(f"First up, pods take {start_seconds} s ({used})", first_up, by_hand, at_most=0.5)
        return
    yield Row.ratio(f"First up / helm and kubectl ({used})", first_up, by_hand, at_most=0.8)
    yield Row.ratio(f"Preview, no change / those again ({used})", preview, again, at_most=0.15)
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


def _wait(sandbox: Sandbox) -> str:
    """Helm 4's own wait reads custom resources through conversion webhooks, which a sandbox does not run."""
    return "--wait" if sandbox.run("helm", "version", "--short").stdout.startswith("v3") else "--wait=legacy"


def _by_hand(
    sandbox: Sandbox, folder: Path, resources: list[Json], wait: str, *, ready: bool = False
) -> None:
    """The stack's own releases and objects, one command each, in the order in which Pulumi finished them."""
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
            if ready and (condition := _READY.get(inputs["kind"])):
                sandbox.run(
                    "kubectl",
                    "wait",
                    f"--for={condition}",
                    "--timeout=10m",
                    "--filename=-",
                    input=json.dumps(inputs),
                )


def _revealed(fields: Json) -> Json:
    """Without the state's wrappers around secrets."""
    if "plaintext" in fields:
        plain: Json = json.loads(fields["plaintext"])
        return plain
    return {key: _revealed(value) if isinstance(value, dict) else value for key, value in fields.items()}


if __name__ == "__main__":
    sys.exit(0 if print_table(measure()) else 1)
