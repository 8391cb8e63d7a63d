"""Nodes whose kubelets have CPU and NUMA policies.

Under the static policy, every container is given a set of the CPUs that the node claims to have. So `pinning` claims
only two, which this machine really has. `two-sockets` makes its CPUs up: its kubelet admits and rejects pods as on
such a machine, but can start no container.
"""

import os
from collections.abc import Sequence

from node_topology.names import Json
from node_topology.sandbox import shapes

SHAPE = "sockets"
PLAIN, PINNING, TWO_SOCKETS = "plain", "pinning", "two-sockets"
NODES = [
    shapes.node(PLAIN),
    shapes.node(PINNING, cpu=2),
    # Node Feature Discovery would set this label.
    shapes.node(TWO_SOCKETS, cpu=16, labels={"feature.node.kubernetes.io/memory-numa": "true"}),
]


def cpus(name: str, count: int) -> list[Sequence[int]]:
    """The numbers of the node's CPUs, by socket."""
    if name == PINNING:
        return [sorted(os.sched_getaffinity(0))[:count]]
    return [range(count // 2), range(count // 2, count)] if name == TWO_SOCKETS else [range(count)]


def policies(name: str, sockets: Sequence[Sequence[int]]) -> Json:
    """More fields for the kubelet's config."""
    static = {"cpuManagerPolicy": "static", "reservedSystemCPUs": str(sockets[0][0])}
    aligned = {**static, "topologyManagerPolicy": "single-numa-node"}
    return {PINNING: static, TWO_SOCKETS: aligned}.get(name, {})


def files(sockets: Sequence[Sequence[int]], kilobytes: int) -> dict[str, str]:
    """What the kubelet reads of the CPUs, under /sys/devices and /proc."""
    found = {"system/cpu/online": ",".join(str(cpu) for socket in sockets for cpu in socket) + "\n"}
    for number, socket in enumerate(sockets):
        numa_node = f"system/node/node{number}"
        for cpu in socket:
            for parent in ("system/cpu", *[numa_node] * (len(sockets) > 1)):
                topology = f"{parent}/cpu{cpu}/topology"
                found |= {f"{topology}/core_id": f"{cpu}\n", f"{topology}/physical_package_id": f"{number}\n"}
        if len(sockets) > 1:
            found[f"{numa_node}/meminfo"] = f"Node {number} MemTotal: {kilobytes // len(sockets)} kB\n"
            distances = ("10" if other == number else "20" for other in range(len(sockets)))
            found[f"{numa_node}/distance"] = " ".join(distances) + "\n"
    if len(sockets) > 1:
        found["proc/cpuinfo"] = "".join(
            f"processor\t: {cpu}\ncpu MHz\t\t: 2000.000\nphysical id\t: {number}\ncore id\t\t: {cpu}\n\n"
            for number, socket in enumerate(sockets)
            for cpu in socket
        )
    return found
