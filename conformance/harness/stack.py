"""A Pulumi project, driven as a user would: edit the config, then `pulumi up`."""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from node_topology import project
from node_topology.catalog.entry import containers_of
from node_topology.errors import UserError
from node_topology.kube.cluster import Cluster, Target
from node_topology.kube.kinds import POD
from node_topology.kube.objects import is_finished, is_ready, is_terminating
from node_topology.names import PROJECT, Json
from node_topology.sandbox import plugins, programs, session
from node_topology.sandbox.environment import environment
from node_topology.sandbox.folder import Folder, SandboxRecord
from node_topology.serving.containers import RESTRICTED

from . import disposable
from .history import History

_PATIENCE = 1500  # only to end a hang: the program itself would wait an hour for a model
_OF_THE_CLUSTER = re.compile(r"default|kube-.*|local-path-storage")
_SHELL = "docker.io/library/debian:12"
_UP = ("up", "--yes", "--skip-preview", "--suppress-outputs")


class Stack:
    def __init__(self, env: Mapping[str, str], cluster: Cluster, folder: Path, pods: History) -> None:
        self.env, self.cluster, self._folder, self._pods = dict(env), cluster, folder, pods
        self.config: Json = {}
        project.create(folder, {})
        self.pulumi("stack", "init", "dev")

    def run(
        self, *command: str, check: bool = True, input: str = "", **env: str
    ) -> subprocess.CompletedProcess[str]:
        """In the project's folder. Its `stdout` has standard output alone."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with session.running(command, cwd=self._folder, env=self.env | env, **pipes) as process:
            output, errors = process.communicate(input, _PATIENCE)
        assert not (check and process.returncode), f"{command[:3]} failed:\n{(output + errors)[-8000:]}"
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def pulumi(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.run("pulumi", *arguments, "--non-interactive", check=check)

    def up(self, **changes: Any) -> str:
        """Replace these top-level keys of the config, and apply it. Gives the output."""
        with self.edited(changes):
            done = self.pulumi(*_UP)
            self.config |= changes
        return done.stdout

    def failed_up(self, **changes: Any) -> str:
        """The output of an `up` that must fail. The config stays as it was."""
        with self.edited(changes):
            done = self.pulumi(*_UP, check=False)
        assert done.returncode, done.stdout
        return done.stdout + done.stderr

    @contextmanager
    def edited(self, changes: Mapping[str, Any]) -> Iterator[None]:
        """Afterwards the stack's file again holds the config that was last applied."""
        self._write({**self.config, **changes})
        try:
            yield
        finally:
            self._write(self.config)

    @contextmanager
    def cordoned(self, *nodes: str) -> Iterator[None]:
        self.run("kubectl", "cordon", *nodes)
        try:
            yield
        finally:
            self.run("kubectl", "uncordon", *nodes)

    def assert_unchanged(self, *flags: str) -> None:
        self.pulumi("preview", "--diff", "--expect-no-changes", *flags)

    def outputs(self) -> Json:
        return dict(json.loads(self.pulumi("stack", "output", "--json", "--show-secrets").stdout))

    def cli(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.run(sys.executable, "-m", "node_topology", *arguments, check=check)

    def command(self, name: str) -> tuple[int, Json]:
        """The exit code and the JSON of a `node-topology` command."""
        done = self.cli(name, "--output=json", check=False)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    @contextmanager
    def forwarded(self, namespace: str, target: str, port: int) -> Iterator[str]:
        """A URL on loopback for a port of `pod/NAME` or `service/NAME`."""
        command = [
            "kubectl",
            "port-forward",
            "--address=127.0.0.1",
            f"--namespace={namespace}",
            target,
            f":{port}",
        ]
        with session.running(command, env=self.env, stdout=subprocess.PIPE) as process:
            assert process.stdout
            address = re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())
            assert address, f"{namespace}/{target} has no running pod"
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield f"http://{address[0]}"

    def in_a_pod(self, namespace: str, *command: str, volume: Json | None = None) -> str:
        """The output of a command in a pod that is not the platform's. A volume is mounted at /volume."""
        container = {
            "name": "main",
            "image": _SHELL,
            "command": command,
            "securityContext": RESTRICTED | {"runAsUser": 1000},
            "volumeMounts": [{"name": "volume", "mountPath": "/volume"}],
        }
        volumes = [{"name": "volume", **(volume or {})}]
        spec = {"restartPolicy": "Never", "containers": [container], "volumes": volumes}
        made = self.cluster.create(
            POD.path(namespace), {"metadata": {"generateName": "visitor-"}, "spec": spec}
        )
        pod = (f"--namespace={namespace}", f"pod/{made['metadata']['name']}")
        try:
            self.run("kubectl", "wait", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=5m", *pod)
            return self.run("kubectl", "logs", *pod).stdout
        finally:
            self.run("kubectl", "delete", *pod)

    def unlisted_images(self) -> set[str]:
        """Those of any pod so far that `node-topology images` does not list."""
        code, listed = self.command("images")
        assert code == 0, listed
        used = {one["image"] for pod in self.pods_ever() for one in containers_of(pod)}
        return used - {_SHELL} - {one["image"] for one in listed["images"]}

    def items(self, api: str, plural: str) -> list[Json]:
        """Without those in the namespaces that the cluster came with."""
        found = self.cluster.items(f"/{'apis' if '/' in api else 'api'}/{api}/{plural}", missing_ok=True)
        return list(filter(_is_ours, found))

    def pods(self) -> list[Json]:
        """Those that have neither finished nor been told to go."""
        return [pod for pod in self.items("v1", "pods") if not is_finished(pod) and not is_terminating(pod)]

    def ready(self, pattern: str) -> list[Json]:
        """The ready pods whose name starts with a match."""
        return [pod for pod in self.pods() if is_ready(pod) and re.match(pattern, pod["metadata"]["name"])]

    def pods_ever(self) -> list[Json]:
        return list(filter(_is_ours, self._pods.ever()))

    def deleted_at(self, pod: Json) -> float:
        """When a pod was told to go, as a Unix time in whole seconds."""
        (last,) = [
            one["metadata"] for one in self.pods_ever() if one["metadata"]["uid"] == pod["metadata"]["uid"]
        ]
        return datetime.fromisoformat(last["deletionTimestamp"]).timestamp() - int(
            last["deletionGracePeriodSeconds"]
        )

    def crashes(self) -> dict[str, Json]:
        """How each container that the kubelet has restarted last ended."""
        return {
            f"{pod['metadata']['name']}/{one['name']}": one["lastState"]
            for pod in self.pods_ever()
            for key in ("initContainerStatuses", "containerStatuses")
            for one in pod["status"].get(key, ())
            if one["restartCount"]
        }

    def wipe(self) -> None:
        """Destroys the stack, and then deletes what `destroy` keeps, so that the cluster is as new."""
        if self.config:
            self.up(postgresql={**self.config.get("postgresql", {}), "protect": False})
            self.pulumi("destroy", "--yes", "--skip-preview")
            self.config = {}
        names = [one["metadata"]["name"] for one in self.items("v1", "namespaces")]
        ours = [f"namespace/{name}" for name in names if not _OF_THE_CLUSTER.fullmatch(name)]
        for what in (*([ours] if ours else ()), ["customresourcedefinitions", "--all"]):
            self.run("kubectl", "delete", *what)

    def _write(self, config: Mapping[str, Any]) -> None:
        path = self._folder / "Pulumi.dev.yaml"
        prefixed = {f"{PROJECT}:{key}": value for key, value in config.items()}
        copied = json.loads(json.dumps(prefixed))  # or YAML would write aliases
        path.write_text(yaml.safe_dump({**yaml.safe_load(path.read_text()), "config": copied}))


def _is_ours(item: Json) -> bool:
    return not _OF_THE_CLUSTER.fullmatch(item["metadata"].get("namespace", ""))


@contextmanager
def stack_with(env: Mapping[str, str], folder: Path) -> Iterator[Stack]:
    """`env` is the whole environment of its commands, such as a sandbox's."""
    stopped = threading.Event()
    with Cluster(Target(env["KUBECONFIG"]), kubectl=str(programs.find("kubectl"))) as cluster:
        try:
            yield Stack(env, cluster, folder, History(cluster, "/api/v1/pods", stopped))
        finally:
            stopped.set()


@contextmanager
def stack_on_nodes(folder: Path) -> Iterator[Stack]:
    """On the cluster that the launcher named, with a Pulumi login and Helm folders of its own."""
    if not {"CLUSTER", "CHARTS", "CONFORMANCE_HOSTS"} <= os.environ.keys():
        raise UserError("Run this scenario with `make conformance ONLY=<its name>`.")
    tools = Folder(folder / "tools")
    tools.claim().close()
    for program in ("kubectl", "helm", "pulumi"):
        (tools.bin / program).symlink_to(programs.find(program))
    plugins.install(tools.home / "pulumi", offline=True)
    env = environment(tools, SandboxRecord(charts=os.environ["CHARTS"]))
    del env["NODE_TOPOLOGY_IN_SANDBOX"]
    env |= {"KUBECONFIG": os.environ["CLUSTER"], "NO_PROXY": "*", "no_proxy": "*"}
    with stack_with(env, folder / "project") as stack:
        disposable.require_mark(stack.cluster)
        yield stack
        if os.environ.get("CONFORMANCE_WIPE"):  # the next scenario uses the same cluster
            stack.wipe()
