"""The life of one pod whose image we have: volumes, init containers, the process, restarts and status."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from node_topology.kube.cluster import ApiError, Cluster
from node_topology.names import Json

from . import images, inputs
from .container import Container
from .mirror import Mirror
from .network import Namespace

_TICK = 0.3
_SETTLE = 3.0  # stands for a probe's initial delay, which is up to 30 s in the charts
_GRACE = "terminationGracePeriodSeconds"
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


@dataclass(frozen=True)
class Node:
    """What all pods share."""

    cluster: Cluster
    api_port: int
    api_authority: bytes
    folder: Path
    images: tuple[images.Image, ...]
    pods: Mirror
    sources: inputs.Sources
    dial: Callable[[str, int, "Pod"], socket.socket]
    address_of: Callable[[str], str | None]
    stopped: threading.Event


class _GoneError(Exception):
    """The pod was deleted, or the suite is ending."""


class Pod:
    """A container whose image we lack, such as KServe's metrics proxy, is only reported ready."""

    def __init__(self, node: Node, pod: Json, address: str) -> None:
        self.spec = pod
        self.address = address
        self.namespace, self.name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        self.folder = node.folder / f"{self.namespace}.{self.name}.{pod['metadata']['uid'][:4]}"
        self.network = Namespace(address)
        self.ready = False
        self.crashes = 0
        self.deleted_at: float | None = None
        self.ended_at: float | None = None
        self._running: list[Container] = []
        self._node = node
        self._claims: dict[str, str] = {}
        self._path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self.folder.mkdir()
        (self.folder / "log").touch()
        self.thread = threading.Thread(target=self._live, daemon=True)
        self.thread.start()

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def _live(self) -> None:
        spec = self.spec["spec"]
        ours = [one for one in spec["containers"] if images.find(self._node.images, one["image"])]
        starters = spec.get("initContainers", [])
        self.network.serve_names(self._node.address_of)
        dialled = {port for one in (*starters, *ours) for port in self._image(one).dials}
        own = {port["containerPort"] for one in ours for port in one.get("ports", ())}
        for port in {self._node.api_port, *dialled} - own:
            self.network.relay(port, lambda address, port: self._node.dial(address, port, self))
        sidecars = []
        with contextlib.suppress(_GoneError):
            self._write_account()
            for container in starters:
                if container.get("restartPolicy") == "Always":
                    sidecars.append(self._start(container))
                    while not sidecars[-1].started():
                        self._tick(1)
                    continue
                while code := self._run([container], [], report=False):
                    self._report_failed_start(container, code)
                    self._tick(1)
            while True:
                code = self._run(ours, sidecars, report=True)
                if spec["restartPolicy"] == "Never" or (spec["restartPolicy"] == "OnFailure" and not code):
                    break
                self._report("Running")
                self._tick(2)
            self.ended_at = time.monotonic()
            self._report("Failed" if code else "Succeeded", code)
            while True:
                self._tick()
        self._stop(sidecars)
        self.network.close()
        if not self._node.stopped.is_set():
            only_this = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.spec["metadata"]["uid"]}}
            with contextlib.suppress(ApiError):
                self._report("Succeeded", 0)
                self._node.cluster.delete(self._path, only_this)

    def execute(self, container: str, command: list[str]) -> int | None:
        return [one for one in self._running if one.name == container][-1].execute(command, 600)

    def kill(self) -> None:
        for container in self._running:
            container.kill()

    def _run(self, specs: list[Json], sidecars: list[Container], *, report: bool) -> int:
        """Until the first of these containers ends."""
        containers: list[Container] = []
        try:
            containers.extend(map(self._start, specs))
            if report:
                self._report("Running")
            settled = time.monotonic() + _SETTLE * ("readinessProbe" in specs[0])
            while not (codes := [code for one in containers if (code := one.exit_code()) is not None]):
                probe = report and not self.ready and time.monotonic() > settled
                if probe and all(one.ready() for one in (*containers, *sidecars)):
                    self.ready = True
                    self._report("Running")
                self._tick()
                with contextlib.suppress(inputs.MissingError):
                    self.volumes()
            self.crashes += codes[0] != 0
            return codes[0]
        finally:
            self.ready = False
            self._stop(containers)

    def _stop(self, containers: list[Container]) -> None:
        grace = 0 if self._node.stopped.is_set() else self.spec["spec"][_GRACE]
        deadline = (self.deleted_at or time.monotonic()) + grace
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda container: container.stop(deadline), containers))

    def _start(self, spec: Json) -> Container:
        while True:
            try:
                volumes = self.volumes()
                env = self._node.sources.environment(self.spec, spec, self.address)
                break
            except inputs.MissingError as error:
                (self.folder / "log").write_text(f"Waiting: {error}\n")
                self._tick()
        env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self._node.api_port)}
        mounts = {_ACCOUNT: self.folder / "account", "/etc/hosts": self._node.folder / "hosts"}
        mounts["/dev/shm"] = self.folder / "shm"
        mounts["/dev/shm"].mkdir(exist_ok=True)
        for mount in spec.get("volumeMounts", ()):
            mounts[mount["mountPath"]] = volumes[mount["name"]] / mount.get("subPath", "")
            if not mounts[mount["mountPath"]].exists():
                mounts[mount["mountPath"]].mkdir()
        self._running.append(Container(spec, self._image(spec), env, mounts, self.network, self.folder))
        return self._running[-1]

    def _image(self, container: Json) -> images.Image:
        image = images.find(self._node.images, container["image"])
        if not image:
            raise LookupError(f"{self.name} needs {container['image']}, which the suite does not have")
        return image

    def volumes(self) -> dict[str, Path]:
        folders = {}
        for volume in self.spec["spec"].get("volumes", ()):
            folder = self.folder / f"volume-{volume['name']}"
            if claim := volume.get("persistentVolumeClaim"):
                folder = self._node.folder / "claims" / self._claim_id(claim["claimName"])
            inputs.write(folder, self._node.sources.files(self.spec, volume))
            folders[volume["name"]] = folder
        return folders

    def _claim_id(self, name: str) -> str:
        """A claim that is made again under its name starts empty."""
        if name not in self._claims:
            claim = self._node.cluster.get(
                f"/api/v1/namespaces/{self.namespace}/persistentvolumeclaims/{name}"
            )
            self._claims[name] = claim["metadata"]["uid"]
        return self._claims[name]

    def _write_account(self) -> None:
        """The pod's own ServiceAccount, so the chart's RBAC is all that it may do."""
        name = self.spec["spec"].get("serviceAccountName", "default")
        path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{name}"
        while not self._node.cluster.find(path):
            self._tick()
        answer = self._node.cluster.create(f"{path}/token", {"spec": {"expirationSeconds": 86400}})
        files = {"token": answer["status"]["token"].encode(), "namespace": self.namespace.encode()}
        inputs.write(self.folder / "account", files | {"ca.crt": self._node.api_authority})

    def _tick(self, seconds: float = _TICK) -> None:
        stopped = self._node.stopped.wait(seconds)
        metadata = (self._node.pods.get(self.namespace, self.name) or {}).get("metadata", {})
        if stopped or metadata.get("uid") != self.spec["metadata"]["uid"] or "deletionTimestamp" in metadata:
            self.deleted_at = time.monotonic()
            raise _GoneError

    def _report(self, phase: str, code: int | None = None) -> None:
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        state: Json = {"running": {"startedAt": now}} if code is None else {"terminated": {"exitCode": code}}
        holds = {
            "PodScheduled": True,
            "Initialized": True,
            "ContainersReady": self.ready,
            "Ready": self.ready,
        }
        if code:
            state["terminated"]["message"] = self.log()[-300:]
        shared = {"ready": self.ready, "restartCount": self.crashes, "imageID": "", "state": state}
        status = {
            "phase": phase,
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": [
                {"type": kind, "status": str(value), "lastTransitionTime": now}
                for kind, value in holds.items()
            ],
            "containerStatuses": [
                {"name": each["name"], "image": each["image"], **shared}
                for each in self.spec["spec"]["containers"]
            ],
        }
        self._set_status({**status, "initContainerStatuses": None})

    def _report_failed_start(self, container: Json, code: int) -> None:
        state = {"terminated": {"exitCode": code, "message": self.log()[-300:]}}
        ended = {"ready": False, "restartCount": self.crashes, "imageID": "", "state": state}
        self._set_status(
            {"initContainerStatuses": [{"name": container["name"], "image": container["image"], **ended}]}
        )

    def _set_status(self, status: Json) -> None:
        try:
            body = {"metadata": {"uid": self.spec["metadata"]["uid"]}, "status": status}
            self._node.cluster.patch(f"{self._path}/status", body)
        except ApiError as error:
            if error.status != 404 and "uid" not in str(error).lower():  # gone, or another has its name
                raise
