"""Runs every bound pod whose image we have, and routes Services to them.

An operator then starts when its chart's pod does, with that pod's arguments, Secrets and rights, and stops
when the pod goes. So the order of an install, a rollout and a destroy is tested as a cluster would test it.
"""

import random
import socket
import threading
from pathlib import Path
from urllib.parse import urlsplit

from node_topology.kube.cluster import Cluster
from node_topology.names import GATEWAY_NAMESPACE, Json

from . import images, pod_exec
from .container import port_of
from .inputs import Sources
from .mirror import Mirror
from .network import POD_NETWORK, Namespace
from .pod import Node, Pod

# What the API server and the tests dial: webhooks, the gateways, Keycloak, models and Envoy Gateway's xDS.
_SERVICE_PORTS = (443, 9443, 8080, 80, 8000, 18000)


class Kubelet:
    def __init__(
        self, cluster: Cluster, authority: bytes, folder: Path, catalogue: tuple[images.Image, ...]
    ) -> None:
        self.images = catalogue
        self.pods: list[Pod] = []  # those that have gone too
        self.connections: set[tuple[Pod | None, Pod]] = set()  # who has connected to whom
        self.outside: dict[str, str] = {}  # the addresses of names outside the cluster
        self._addresses: dict[str, str] = {}
        self._choice = random.Random(0).choice
        stopped = threading.Event()
        pods, secrets, config_maps, self._services = (
            Mirror(cluster, f"/api/v1/{kind}", stopped)
            for kind in ("pods", "secrets", "configmaps", "services")
        )
        folder.mkdir()
        (folder / "hosts").touch()
        port = urlsplit(cluster.server).port or 443
        sources = Sources(secrets, config_maps)
        self._node = Node(
            cluster, port, authority, folder, catalogue, pods, sources, self._dial, self._address_of, stopped
        )
        self._network = Namespace()
        for port in _SERVICE_PORTS:
            self._network.relay(port, self._dial)
        self._exec = pod_exec.serve(cluster, folder, self._execute)
        self._thread = threading.Thread(target=self._admit, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._node.stopped.set()
        self._thread.join()
        for pod in self.pods:
            pod.kill()
            pod.thread.join()
        self._network.close()
        self._exec.shutdown()

    def _execute(self, namespace: str, name: str, container: str, command: list[str]) -> int | None:
        return [pod for pod in self.pods if (pod.namespace, pod.name) == (namespace, name)][-1].execute(
            container, command
        )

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
        self._addresses = {
            "{name}.{namespace}".format_map(service["metadata"]) + suffix: address
            for service in self._services.all()
            if (address := service["spec"].get("clusterIP", "None")) != "None"
            for suffix in (".svc.cluster.local", ".svc", "")
        }
        # The rate limit service asks for this by its short name.
        if controller := self._addresses.get(f"envoy-gateway.{GATEWAY_NAMESPACE}"):
            self._addresses["envoy-gateway"] = controller
        lines = [f"{address} {name}" for name, address in self._addresses.items()]
        text = "\n".join([f"127.0.0.1 localhost {socket.gethostname()}", *lines, ""])
        with (self._node.folder / "hosts").open("r+") as hosts:
            if hosts.read() != text:
                hosts.seek(0)
                hosts.write(text)
                hosts.truncate()

    def _address_of(self, name: str) -> str | None:
        return self._addresses.get(name) or self.outside.get(name)

    def _dial(self, address: str, port: int, caller: Pod | None = None) -> socket.socket:
        if address == "127.0.0.1" and port in (self._node.api_port, images.HUB_PORT, images.S3_PORT):
            return self._network.connect(address, port)
        if pod := next((pod for pod in reversed(self.pods) if pod.address == address), None):
            self.connections.add((caller, pod))
            return pod.network.connect(address, port)
        services = [one for one in self._services.all() if address in _addresses_of(one)]
        endpoints = [
            (pod, target)
            for service in services
            for pod in self.pods
            if pod.ready and (target := self._target(pod, service, port))
        ]
        if not endpoints:
            raise ConnectionRefusedError(f"nothing is ready behind {address}:{port}")
        pod, target = self._choice(endpoints)
        self.connections.add((caller, pod))
        return pod.network.connect(pod.address, target)

    def _target(self, pod: Pod, service: Json, port: int) -> int | None:
        """The port of `pod` that the Service leads to, if it selects the pod."""
        live, spec = self._node.pods.get(pod.namespace, pod.name) or pod.spec, service["spec"]
        selected = spec.get("selector") and spec["selector"].items() <= live["metadata"]["labels"].items()
        if not selected or service["metadata"]["namespace"] != pod.namespace:
            return None
        targets = [each["targetPort"] for each in spec["ports"] if each["port"] == port]
        return port_of(live["spec"]["containers"][0], targets[0]) if targets else None


def _addresses_of(service: Json) -> list[str | None]:
    balanced = service.get("status", {}).get("loadBalancer", {}).get("ingress", ())
    return [service["spec"].get("clusterIP"), *(each.get("ip") for each in balanced)]
