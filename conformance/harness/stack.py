"""A Pulumi project on a sandbox, driven as a user would: edit the config, then `pulumi up`."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import yaml

from node_topology import project
from node_topology.catalog.entry import containers_of
from node_topology.kube.cluster import Cluster
from node_topology.names import PROJECT, Json
from node_topology.sandbox import Sandbox

from .mirror import Mirror

T = TypeVar("T")
_PATIENCE = 900  # only to end a hang: the program itself would wait an hour for a model


class Stack:
    def __init__(
        self, sandbox: Sandbox, cluster: Cluster, folder: Path, pods: Mirror, env: Mapping[str, str]
    ) -> None:
        self.env = dict(env)
        self.sandbox, self.cluster, self._folder, self._pods = sandbox, cluster, folder, pods
        self.config: Json = {}
        project.create(folder, {})
        self.pulumi("stack", "init", "dev")

    def pulumi(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.run("pulumi", *arguments, "--non-interactive", check=check)

    def run(self, *command: str, check: bool = True, **env: str) -> subprocess.CompletedProcess[str]:
        """In the project's folder."""
        return self.sandbox.run(
            *command, cwd=self._folder, env={**self.env, **env}, check=check, timeout=_PATIENCE
        )

    def up(self, **changes: Any) -> None:
        """Replace these top-level keys of the config, and apply it."""
        with self.edited(changes):
            self.pulumi("up", "--yes", "--skip-preview", "--suppress-outputs")
            self.config |= changes

    @contextmanager
    def edited(self, changes: Mapping[str, Any]) -> Iterator[None]:
        """Afterwards the stack's file again holds the config that was last applied."""
        self._write({**self.config, **changes})
        try:
            yield
        finally:
            self._write(self.config)

    def outputs(self) -> Json:
        return dict(json.loads(self.pulumi("stack", "output", "--json", "--show-secrets").stdout))

    def command(self, name: str) -> tuple[int, Json]:
        """The exit code and the JSON of a `node-topology` command."""
        done = self.run(sys.executable, "-m", "node_topology", name, "--output=json", check=False)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    def unlisted_images(self) -> set[str]:
        """Those of any pod so far that `node-topology images` does not list."""
        code, listed = self.command("images")
        assert code == 0, listed
        used = {one["image"] for pod in self.pods_ever() for one in containers_of(pod)}
        return used - {one["image"] for one in listed["images"]}

    def items(self, api: str, plural: str) -> list[Json]:
        return list(self.cluster.items(f"/{'apis' if '/' in api else 'api'}/{api}/{plural}", missing_ok=True))

    def pods(self) -> list[Json]:
        """Those that have neither finished nor been told to go."""
        return [
            pod
            for pod in self.items("v1", "pods")
            if pod["status"]["phase"] in ("Pending", "Running") and "deletionTimestamp" not in pod["metadata"]
        ]

    def pods_ever(self) -> list[Json]:
        return self._pods.ever()

    def _write(self, config: Mapping[str, Any]) -> None:
        path = self._folder / "Pulumi.dev.yaml"
        prefixed = {f"{PROJECT}:{key}": value for key, value in config.items()}
        copied = json.loads(json.dumps(prefixed))  # or YAML would write aliases
        path.write_text(yaml.safe_dump({**yaml.safe_load(path.read_text()), "config": copied}))


@contextmanager
def stack_on(sandbox: Sandbox, folder: Path, env: Mapping[str, str] | None = None) -> Iterator[Stack]:
    stopped = threading.Event()
    with sandbox.cluster() as cluster:
        try:
            yield Stack(sandbox, cluster, folder, Mirror(cluster, "/api/v1/pods", stopped), env or {})
        finally:
            stopped.set()


def eventually(check: Callable[[], T], seconds: float = 240) -> T:
    """Repeat a check until it passes. Pods go on restarting after `up` has returned."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except (AssertionError, ConnectionError):
            if time.monotonic() > deadline:
                raise
            time.sleep(1)
