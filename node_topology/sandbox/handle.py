"""Start, use and stop a sandbox."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Self

from ..errors import UserError
from ..kube.cluster import Cluster, Target
from ..names import Json
from . import charts as chart_sources, control_plane, nodes_file, plugins, programs, session, shapes, standins
from .cache import tail
from .environment import environment, offline_by_default
from .folder import Folder, SandboxRecord


class Sandbox:
    """A running sandbox. In a `with`, it is stopped at the end."""

    def __init__(self, folder: Folder, supervisor: subprocess.Popen[str] | None = None) -> None:
        self._folder, self._supervisor, self._record = folder, supervisor, folder.read()
        self.directory, self.kubeconfig = folder.path, folder.kubeconfig

    @classmethod
    def start(
        cls,
        directory: Path | str,
        *,
        nodes: list[Json] | None = None,
        charts: Path | None = None,
        offline: bool = False,
        bare: bool = False,
        without: Collection[str] = (),
        unmanaged_images: Collection[str] = (),
        webhooks: bool = False,
        pod_security: str = "privileged",
        admission_policies: bool = False,
        start_seconds: float = 0,
        scheduler: bool = True,
        detach: bool = False,
    ) -> Self:
        """Start one in a new or empty folder, and return once it is ready.

        `bare` is the control plane, kubelet and volumes alone. `without` names stand-ins to leave out.
        The kubelet takes `start_seconds` to start each pod.
        It leaves alone a pod whose first image contains one of `unmanaged_images`.
        `webhooks` lets the API server call admission and conversion webhooks: use it only inside a network
        namespace. `pod_security` is the level enforced in namespaces that have no label of their own.
        `admission_policies` turns on MutatingAdmissionPolicy, which Kubernetes has by default from 1.36.
        Without `scheduler`, pods wait for `start_scheduler`. Unless `detach`, the sandbox ends with this
        process, however that ends.
        """
        standins.check_names(without)
        ready_nodes = nodes_file.registrable(shapes.SHAPES[shapes.DEFAULT] if nodes is None else nodes)
        offline = offline or offline_by_default()
        folder, supervisor = Folder(directory), None
        lock = folder.claim()
        try:
            with lock:
                charts, notes = _equip(folder, charts, offline=offline, bare=bare)
                notes.append(f"Stand-ins: {', '.join(standins.names(bare=bare, without=without))}")
                record = SandboxRecord(
                    bare=bare,
                    without=sorted(without),
                    unmanaged_images=sorted(unmanaged_images),
                    webhooks=webhooks,
                    pod_security=pod_security,
                    admission_policies=admission_policies,
                    start_seconds=start_seconds,
                    scheduler=scheduler,
                    offline=offline,
                    charts=str(charts) if charts else None,
                    notes=notes,
                )
                folder.write(record)
                folder.nodes.write_text(json.dumps(ready_nodes))
                supervisor = _supervise(folder, lock.fileno(), tied=not detach)
            _await_ready(folder, supervisor)
            return cls(folder, supervisor)
        except BaseException:
            _end(folder, supervisor)
            raise

    @classmethod
    def attach(cls, directory: Path | str) -> Self:
        folder = Folder(directory)
        if not folder.running():
            raise UserError(
                f"No sandbox is running in {folder.path}. Start one with `node-topology sandbox up`, "
                "or name its folder with --dir."
            )
        return cls(folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def notes(self) -> list[str]:
        """What is a stand-in here, a line each."""
        return self._record.notes

    @property
    def has_stand_in_charts(self) -> bool:
        return bool(self._record.charts and chart_sources.are_stand_ins(Path(self._record.charts)))

    def env(self) -> dict[str, str]:
        """The whole environment for a command that is to see the sandbox."""
        return environment(self._folder, self._record)

    def run(
        self,
        *command: str | Path,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        input: str = "",
        check: bool = True,
        timeout: float | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run a command and capture its text. `env` adds variables. With `check`, failing is a UserError."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.spawn(*command, cwd=cwd, env=env, **pipes) as process:
            output, errors = process.communicate(input, timeout)
        result = subprocess.CompletedProcess(command, process.returncode, output, errors)
        if check and result.returncode:
            name = " ".join(map(str, command[:2]))
            raise UserError(f"`{name}` failed in the sandbox:\n{tail(result.stdout + result.stderr, 60)}")
        return result

    def spawn(
        self, *command: str | Path, env: Mapping[str, str] | None = None, **options: Any
    ) -> AbstractContextManager[subprocess.Popen[str]]:
        """Start a command, with Popen's options. The end of the `with` ends it and all that it started."""
        return session.running(
            command, env={**self.env(), **(env or {})}, **{"stdin": subprocess.DEVNULL, **options}
        )

    def cluster(self) -> Cluster:
        """A new client. Use it in a `with`."""
        return Cluster(Target(str(self.kubeconfig)), kubectl=str(self._folder.bin / "kubectl"))

    def start_scheduler(self) -> None:
        """Start the scheduler of a sandbox that began without one, and wait until it is at work."""
        from .supervisor import scheduler_answers

        if group := self._folder.group():
            os.kill(group, signal.SIGUSR1)
        with self.cluster() as cluster:
            while not scheduler_answers(cluster):  # if it fails, the API server goes too and this raises
                time.sleep(0.05)

    def stop(self) -> None:
        """End its processes and delete its files, Pulumi's state included."""
        _end(self._folder, self._supervisor)


def _equip(
    folder: Folder, charts: Path | None, *, offline: bool, bare: bool
) -> tuple[Path | None, list[str]]:
    """Put the programs and plugins in place, and choose the charts."""
    charts = charts and chart_sources.checked(charts)
    for program in control_plane.PROGRAMS + (() if bare else ("helm", "pulumi")):
        (folder.bin / program).symlink_to(programs.find(program))
    if bare:
        return charts, []
    notes = plugins.install(folder.home / "pulumi", offline=offline)
    charts = charts or chart_sources.best(offline=offline)
    return charts, [chart_sources.describe(charts), *notes]


def _supervise(folder: Folder, lock: int, *, tied: bool) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", f"{__package__}.supervisor", str(folder.path), str(lock)]
    with (folder.logs / "stand-ins.log").open("w") as log:
        return subprocess.Popen(
            [*command, *(["tied"] if tied else [])],
            env=environment(folder, folder.read()),
            stdin=subprocess.PIPE if tied else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            pass_fds=[lock],
            start_new_session=True,
        )


def _await_ready(folder: Folder, supervisor: subprocess.Popen[str]) -> None:
    assert supervisor.stdout
    with supervisor.stdout as output:
        first = output.readline()
        if first != "ready\n":
            reason = (first + output.read()).strip() or tail((folder.logs / "stand-ins.log").read_text())
            raise UserError(f"The sandbox did not start: {reason}")


def _end(folder: Folder, supervisor: subprocess.Popen[str] | None) -> None:
    if supervisor and supervisor.returncode is None:  # not reaped, so its id is still its own
        with suppress(ProcessLookupError, PermissionError):  # macOS says so of a group that has ended
            os.killpg(supervisor.pid, signal.SIGKILL)
        supervisor.wait()
        if supervisor.stdin:
            supervisor.stdin.close()
    folder.remove()
