"""The cluster under test, which the suite knows only by its kubeconfig and the variables that are read here."""

import os
import shlex
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from node_topology.errors import UserError
from node_topology.kube.cluster import Cluster
from node_topology.kube.kinds import CONFIG_MAP, NODE
from node_topology.kube.objects import labels_of
from node_topology.names import CONTROL_PLANE_LABEL

ADDRESS = os.environ.get("CONFORMANCE_ADDRESS", "192.0.2.1")
"""At which pods reach the tests' model hub and S3 server."""
POOL = os.environ.get("CONFORMANCE_POOL", "192.0.2.240-192.0.2.250")
REGISTRY = os.environ.get("CONFORMANCE_REGISTRY")
"""A registry with images that exist only for these tests. Only the local nodes have one."""


def require_mark(cluster: Cluster) -> dict[str, str]:
    """Gives the variables for a run on this cluster."""
    if not (mark := cluster.find(CONFIG_MAP.path("kube-system", "node-topology-disposable"))):
        raise UserError(
            "This cluster is not marked as disposable, and the suite would drain its nodes and delete its "
            "namespaces. If it can be thrown away, run `kubectl apply -f conformance/disposable.yaml` on it."
        )
    addresses = next(cluster.items(NODE.path()))["status"]["addresses"]
    node = next(one["address"] for one in addresses if one["type"] == "InternalIP")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((node, 9))  # this chooses a route, and sends nothing
        own = probe.getsockname()[0]
    subnet = node.rpartition(".")[0]
    pool = mark.get("data", {}).get("addresses") or f"{subnet}.240-{subnet}.250"
    return {"CONFORMANCE_ADDRESS": own, "CONFORMANCE_POOL": pool}


def node_names(cluster: Cluster, *, control_plane: bool) -> list[str]:
    nodes = cluster.items(NODE.path())
    return [
        one["metadata"]["name"] for one in nodes if (CONTROL_PLANE_LABEL in labels_of(one)) == control_plane
    ]


@contextmanager
def cut_off(node: str) -> Iterator[None]:
    """The node sends and answers nothing. The default commands are for kind."""

    def run(variable: str, default: str) -> None:
        words = shlex.split(os.environ.get(variable) or default)
        subprocess.run([word.replace("{node}", node) for word in words], check=True)

    run("CUT_OFF", "docker pause {node}")
    try:
        yield
    finally:
        run("RECONNECT", "docker unpause {node}")


def resolve(hosts: dict[str, str]) -> None:
    """The launcher has mounted this file over /etc/hosts, for the suite's processes alone."""
    lines = [f"{address} {name}\n" for name, address in {"localhost": "127.0.0.1", **hosts}.items()]
    Path(os.environ["CONFORMANCE_HOSTS"]).write_text("".join(lines))
