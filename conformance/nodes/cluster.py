"""Inside the namespaces of `launch`: starts the cluster, runs the command, and exits with its code."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from node_topology.names import CONTROL_PLANE_LABEL, Json
from node_topology.sandbox import cache, programs, shapes

from ..harness.waiting import eventually
from . import control_plane, images, network, node, registry, sockets
from .options import Options

_MANIFESTS = (Path(__file__).with_name("addons.yaml"), Path(__file__).parents[1] / "disposable.yaml")


def start(folder: Path, options: Options) -> None:
    def kubectl(*arguments: str, manifest: Json | None = None) -> None:
        command = [
            str(programs.find("kubectl")),
            "--kubeconfig=kubeconfig",
            "--cache-dir=kubectl",
            *arguments,
        ]
        text = json.dumps(manifest)
        done = subprocess.run(command, cwd=folder, env={}, input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    nodes = sockets.NODES if options.shape == sockets.SHAPE else shapes.SHAPES[options.shape]
    logs = Path(options.logs or folder / "logs")
    names = [one["metadata"]["name"] for one in nodes]
    for needed in (logs, folder / "shared", folder / "registry"):
        needed.mkdir(parents=True, exist_ok=True)
    first, *_, last = sorted(os.sched_getaffinity(0)) if options.split_cores else (None, None)
    if first is not None:
        os.sched_setaffinity(0, {first})
    network.connect(names)
    registry.start(folder / "registry")
    control_plane.start(
        folder,
        logs,
        names,
        options.pod_security,
        partial(eventually, lambda: kubectl("get", "--raw=/readyz")),
    )
    # A kubelet may not give its own node a role.
    kubectl("create", "--filename=-", manifest=_registered(nodes))
    for number, (name, one) in enumerate(zip(names, nodes, strict=True), 1):
        core = first if CONTROL_PLANE_LABEL in one["metadata"]["labels"] else last
        node.start(folder / name, logs / name, one, number, len(nodes), options, core)
    kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=5m")
    if options.bare:
        return
    for manifest in _MANIFESTS:
        kubectl("apply", "--server-side", f"--field-manager={manifest.stem}", f"--filename={manifest}")
    kubectl("wait", "--for=condition=Available", "deployments", "--all", "-A", "--timeout=5m")


def _registered(nodes: list[Json]) -> Json:
    items = [
        {**one, "spec": {**one["spec"], "podCIDR": network.pods(number)}, "status": {}}
        for number, one in enumerate(nodes, 1)
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def main(folder: Path, options: Options, command: Sequence[str]) -> int:
    cache.say("Starting the nodes")
    start(folder, options)
    env = {
        "CLUSTER": str(folder / "kubeconfig"),
        "CUT_OFF": network.CUT_OFF,
        "RECONNECT": network.RECONNECT,
        "CONFORMANCE_HOSTS": "/run/hosts",
        "CONFORMANCE_REGISTRY": images.TEST_REGISTRY,
        "TMPDIR": str(folder),
    }
    return subprocess.call(command, env=os.environ | env)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Options(**json.loads(sys.argv[2])), sys.argv[3:]))
