"""The cluster's addresses, and the bridge that joins its nodes. No interface leads to the host's network."""

import subprocess
from collections.abc import Iterable

GATEWAY = "192.0.2.1"
"""On the bridge itself. The control plane, the registry and the tests are here."""
SERVICES, DNS, PODS = "10.96.0.0/16", "10.96.0.10", "10.244.0.0/16"
REGISTRY_PORT = 5000
# A link that is only taken off the bridge still answers ARP, and lets a late heartbeat through.
CUT_OFF, RECONNECT = "ip link set {node} down", "ip link set {node} up"


def address(number: int) -> str:
    return f"192.0.2.{10 + number}"


def pods(number: int) -> str:
    return f"10.244.{number}.0/24"


def routes(numbers: Iterable[int]) -> list[str]:
    return [f"route add {pods(number)} via {address(number)}" for number in numbers]


def connect(names: list[str]) -> None:
    """Gives each node a network namespace of its name, with an `eth0` on the bridge."""
    commands = [
        "link add bridge0 type bridge",
        f"address add {GATEWAY}/24 dev bridge0",
        "link set bridge0 up",
    ]
    for name in names:
        commands += [
            f"netns add {name}",
            f"link add {name} type veth peer name eth0 netns {name}",
            f"link set {name} master bridge0 up",
        ]
    commands += routes(range(1, len(names) + 1))
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
