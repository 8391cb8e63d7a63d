"""The sandbox's own process: it starts the control plane, runs the stand-ins, and takes all down with it.

Its arguments are the folder, the lock's descriptor and, for a sandbox that must not outlive its caller,
`tied`. It prints `ready`, or why it is not.
"""

import json
import logging
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ..errors import UserError
from ..kube.cluster import ApiError, Cluster, ClusterError, Target
from ..kube.kinds import NAMESPACE, NODE, POD, PRIORITY_CLASS, SERVICE, SERVICE_ACCOUNT
from ..names import Json
from . import control_plane, standins
from .cache import tail
from .folder import Folder

_PATIENCE = 180.0


class Supervisor:
    def __init__(self, folder: Folder, lock: int) -> None:
        self.folder, self.lock, self.record = folder, lock, folder.read()
        self.flags = control_plane.prepare(
            folder, webhooks=self.record.webhooks, pod_security=self.record.pod_security
        )
        self.flags["kube-apiserver"] += control_plane.ADMISSION_POLICIES * self.record.admission_policies
        self.ended: queue.Queue[str] = queue.Queue()

    def start(self) -> None:
        self.spawn("etcd")
        self.spawn("kube-apiserver")
        cluster = Cluster(Target(str(self.folder.kubeconfig)), kubectl=str(self.folder.bin / "kubectl"))
        self.wait("kube-apiserver", lambda: _ready(cluster))
        self.spawn("kube-controller-manager")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda node: _add(cluster, node), json.loads(self.folder.nodes.read_text())))
        if self.record.scheduler:
            self.spawn("kube-scheduler")  # after the nodes, so that it always meets them in one order
        else:
            signal.signal(signal.SIGUSR1, lambda *_: self.spawn("kube-scheduler"))
        standins.start(cluster, self.record)
        account = SERVICE_ACCOUNT.path("default", "default")
        self.wait("kube-controller-manager", lambda: cluster.find(account))
        if self.record.scheduler:
            self.wait("kube-scheduler", lambda: scheduler_answers(cluster))

    def spawn(self, program: str) -> None:
        # ETCD_* and proxy settings of the user's must not reach these programs. Memory buys speed here.
        env = {"PATH": os.environ.get("PATH", ""), "HOME": str(self.folder.home), "GOGC": "200"}
        with (self.folder.logs / f"{program}.log").open("w") as log:
            process = subprocess.Popen(
                [self.folder.bin / program, *self.flags[program]],
                cwd=self.folder.control_plane,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[self.lock],
            )

        def report() -> None:
            process.wait()
            self.ended.put(program)

        threading.Thread(target=report, daemon=True).start()

    def wait(self, program: str, done: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not done():
            with suppress(queue.Empty):
                raise self.failure(self.ended.get(timeout=0.05), "stopped")
            if time.monotonic() > deadline:
                raise self.failure(program, f"was not ready after {_PATIENCE:.0f} s")

    def failure(self, program: str, how: str) -> UserError:
        log = (self.folder.logs / f"{program}.log").read_text(errors="replace")
        return UserError(f"{program} {how}. The end of its log:\n{tail(log)}")


def scheduler_answers(cluster: Cluster) -> bool:
    """Whether the scheduler has judged a pod that fits nowhere. Call until true: that removes the pod."""
    pods, name = POD.path("kube-public"), "scheduler-probe"
    spec = {"nodeSelector": {"node-topology/nowhere": "true"}, "containers": [{"name": "a", "image": "a"}]}
    pod = cluster.find(f"{pods}/{name}") or cluster.create(pods, {"metadata": {"name": name}, "spec": spec})
    if judged := bool(pod["status"].get("conditions")):
        cluster.delete(f"{pods}/{name}")
    return judged


def _ready(cluster: Cluster) -> bool:
    with suppress(ClusterError):
        wanted = (
            NAMESPACE.path(name="default"),
            NAMESPACE.path(name="kube-public"),
            SERVICE.path("default", "kubernetes"),
            PRIORITY_CLASS.path(name="system-cluster-critical"),
        )
        return all(map(cluster.find, wanted))
    return False


def _add(cluster: Cluster, node: Json) -> None:
    try:
        cluster.create(NODE.path(), node)
    except ApiError as error:
        raise UserError(f"The API server refuses a node: {error}. Correct it, or leave it out.") from None


def main(path: str, lock: str, *options: str) -> None:
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s", level=logging.INFO)
    os.write(int(lock), str(os.getpid()).encode())
    signal.signal(signal.SIGTERM, lambda *_: _end())
    try:
        if "tied" in options:
            threading.Thread(target=_end_with_caller, daemon=True).start()
        supervisor = Supervisor(Folder(path), int(lock))
        supervisor.start()
        print("ready", flush=True)
        logging.error("%s", supervisor.failure(supervisor.ended.get(), "stopped"))
    except UserError as error:
        print(error, flush=True)
    except Exception:
        logging.exception("The supervisor failed")
    finally:
        _end()


def _end_with_caller() -> None:
    sys.stdin.read()  # the caller holds the other end of this pipe
    _end()


def _end() -> None:
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
