"""A warm sandbox's start, beside its four control-plane programs started with nothing around them."""

import base64
import json
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from node_topology.kube.kinds import POD, SERVICE_ACCOUNT
from node_topology.names import Json
from node_topology.sandbox import control_plane, programs
from node_topology.sandbox.folder import Folder

from .report import Row, print_table

_RUNS = 3
_PROBE = {"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        _sandbox(Path(scratch, "cold"))
        pairs = [
            (_sandbox(Path(scratch, f"warm-{n}")), _bare(Path(scratch, f"bare-{n}"))) for n in range(_RUNS)
        ]
    warm, bare = map(min, zip(*pairs, strict=True))
    yield Row.ratio("`sandbox up`, warm, against its bare control plane", warm, bare, at_most=1.5)


def _sandbox(directory: Path) -> float:
    command = [sys.executable, "-m", "node_topology", "sandbox"]
    began = time.monotonic()
    try:
        subprocess.run(
            [*command, "up", "--offline", f"--dir={directory}"], stdout=subprocess.DEVNULL, check=True
        )
        return time.monotonic() - began
    finally:
        subprocess.run([*command, "down", f"--dir={directory}"], stdout=subprocess.DEVNULL, check=True)


def _bare(directory: Path) -> float:
    """Until the controller manager has made an account and the scheduler has judged a pod."""
    folder = Folder(directory)
    with folder.claim(), ExitStack() as running:
        flags = control_plane.prepare(folder, webhooks=False)
        paths, api = {name: programs.find(name) for name in flags}, _Api(folder)

        def start(*names: str) -> None:
            for name in names:
                process = subprocess.Popen(
                    [paths[name], *flags[name]],
                    cwd=folder.control_plane,
                    env={"GOGC": "200"},
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                running.enter_context(process)
                running.callback(process.kill)

        began = time.monotonic()
        start("etcd", "kube-apiserver")
        api.until("ok", "/readyz")
        start("kube-controller-manager", "kube-scheduler")
        api.until("default", SERVICE_ACCOUNT.path("default", "default"))
        api.until("probe", POD.path("default"), _PROBE)
        api.until("Unschedulable", POD.path("default", "probe"))
        return time.monotonic() - began


class _Api:
    """Direct requests: the project's own client is part of what is being measured."""

    def __init__(self, folder: Folder) -> None:
        config = json.loads(folder.kubeconfig.read_text())
        cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
        trust = ssl.create_default_context(
            cadata=base64.b64decode(cluster["certificate-authority-data"]).decode()
        )
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )
        self._server = cluster["server"]
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def until(self, word: str, path: str, body: Json | None = None) -> None:
        request = urllib.request.Request(
            self._server + path, json.dumps(body).encode() if body else None, self._headers
        )
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            with suppress(OSError), self._opener.open(request, timeout=30) as response:
                if word in response.read().decode():
                    return
            time.sleep(0.05)
        raise RuntimeError(f"the control plane never answered {path}")


if __name__ == "__main__":
    sys.exit(not print_table(measure()))
