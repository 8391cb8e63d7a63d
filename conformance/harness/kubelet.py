"""Runs every bound pod whose image we have, and routes Services to them.

An operator then starts when its chart's pod does, with that pod's arguments, Secrets and rights, and stops
when the pod goes. So the order of an install, a rollout and a destroy is tested as a cluster would test it.
"""

import socket
import threading
from pathlib import Path
from urllib.parse import urlsplit

from node_topology.kube.cluster import Cluster

from . import images
from .container import port_of
from .inputs import Sources
from .mirror import Mirror
from .network import POD_NETWORK, Namespace
from .pod import Node, Pod

# What the API server and the tests dial: webhooks, Keycloak and Envoy Gateway's xDS.
_SERVICE_PORTS = (443, 9443, 8080, 18000)


class Kubelet:
    def __init__(
        self, cluster: Cluster, authority: bytes, folder: Path, catalogue: tuple[images.Image, ...]
    ) -> None:
        self.images = catalogue
        self.pods: list[Pod] = []  # those that have gone too
        stopped = threading.Event()
        pods, secrets, config_maps, self._services = (
            Mirror(cluster, f"/api/v1/{kind}", stopped)
            for kind in ("pods", "secrets", "configmaps", "services")
        )
        folder.mkdir()
        (folder / "hosts").touch()
        port = urlsplit(cluster.server).port or 443
        sources = Sources(secrets, config_maps)
        self._node = Node(cluster, port, authority, folder, catalogue, pods, sources, self._dial, stopped)
        self._network = Namespace()
        for port in _SERVICE_PORTS:
            self._network.relay(port, self._dial)
        self._thread = threading.Thread(target=self._admit, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._node.stopped.set()
        self._thread.join()
        for pod in self.pods:
            pod.thread.join()
        self._network.close()

    def _admit(self) -> None:
        seen = set()
        while not self._node.stopped.wait(0.2):
            self._write_hosts()
            for pod in self._node.pods.all():
                image = images.find(self._node.images, pod["spec"]["containers"][0]["image"])
                if image and pod["spec"].get("nodeName") and pod["metadata"]["uid"] not in seen:
                    seen.add(pod["metadata"]["uid"])
                    self.pods.append(Pod(self._node, pod, f"{POD_NETWORK}.{len(seen) % 250 + 1}"))

    def _write_hosts(self) -> None:
        """The cluster's DNS. It is rewritten in place, since every container has this very file mounted."""
        lines = [f"127.0.0.1 localhost {socket.gethostname()}"]
        for service in self._services.all():
            name = "{name}.{namespace}".format_map(service["metadata"])
            if service["spec"].get("clusterIP", "None") != "None":
                lines.append(f"{service['spec']['clusterIP']} {name}.svc.cluster.local {name}.svc {name}")
        text = "\n".join([*lines, ""])
        with (self._node.folder / "hosts").open("r+") as hosts:
            if hosts.read() != text:
                hosts.seek(0)
                hosts.write(text)
                hosts.truncate()

    def _dial(self, address: str, port: int) -> socket.socket:
        if (address, port) == ("127.0.0.1", self._node.api_port):
            return self._network.connect(address, port)
        for pod in reversed(self.pods):
            if pod.address == address:
                return pod.network.connect(address, port)
            if pod.ready and (target := self._target(pod, address, port)):
                return pod.network.connect(pod.address, target)
        raise ConnectionRefusedError(f"nothing is ready behind {address}:{port}")

    def _target(self, pod: Pod, address: str, port: int) -> int | None:
        """The port of `pod` that the Service at this address leads to, if it selects the pod."""
        live = self._node.pods.get(pod.namespace, pod.name) or pod.spec
        for service in self._services.all():
            spec = service["spec"]
            here = spec.get("clusterIP") == address and service["metadata"]["namespace"] == pod.namespace
            if (
                here
                and spec.get("selector")
                and spec["selector"].items() <= live["metadata"]["labels"].items()
            ):
                targets = [each["targetPort"] for each in spec["ports"] if each["port"] == port]
                return port_of(live["spec"]["containers"][0], targets[0]) if targets else None
        return None
