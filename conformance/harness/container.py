"""One container as a process: in its pod's network, under a root of its own, and not as root."""

import contextlib
import http.client
import os
import shlex
import signal
import ssl
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from node_topology.names import Json

from .images import Image
from .inputs import expand
from .network import Namespace
from .servers import need

# With processes of its own, all of a container ends when its first process does.
_APART = ("--mount-proc", "--pid", "--fork")


class Container:
    def __init__(
        self,
        spec: Json,
        image: Image,
        env: Mapping[str, str],
        mounts: Mapping[str, Path],
        network: Namespace,
        folder: Path,
    ) -> None:
        self.name, self._spec = spec["name"], spec
        self._network = network
        self._beside: Callable[[list[str]], Container] = lambda command: Container(
            {"name": spec["name"], "command": command},
            replace(image, adapt=list),
            env,
            mounts,
            network,
            folder,
        )
        root = folder / f"root-{spec['name']}"
        for name in ("etc", "tmp", "var/lib"):
            (root / name).mkdir(parents=True, exist_ok=True)
        (root / "etc/passwd").write_text(f"postgres:x:{image.user}:{image.user}::/tmp:/bin/sh\n")
        files = {"/dev": Path("/dev"), "/proc": Path("/proc"), **image.files, **mounts}
        (root / "etc/resolv.conf").write_text("nameserver 127.0.0.1\n")
        words = image.adapt([*(spec.get("command") or image.entrypoint), *spec.get("args", ())])
        user = (f"--map-user={image.user}", f"--map-group={image.user}")
        enter = [need("unshare"), *user, f"--root={root}", "--wd=/", *(expand(word, env) for word in words)]
        command = [need("unshare"), *_APART, "/bin/sh", "-ec", _mount_script(root, files), "sh", *enter]
        with (folder / "log").open("ab") as log:
            self._process = network.within(
                lambda: subprocess.Popen(
                    command,
                    env={**image.env, **env},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            )

    def exit_code(self) -> int | None:
        return self._process.poll()

    def ready(self) -> bool:
        """Its own startup and readiness probes. For a gRPC or TCP one, that the port answers."""
        probes = (self._spec.get(key, {}) for key in ("startupProbe", "readinessProbe"))
        checks = (probe.get("httpGet") or probe.get("grpc") or probe.get("tcpSocket") for probe in probes)
        return all(self._answers(check, 5) for check in checks if check)

    def started(self) -> bool:
        """Its startup probe, if that is a command."""
        check = self._spec.get("startupProbe", {}).get("exec")
        return not check or self.execute(check["command"], 10) == 0

    def execute(self, command: list[str], seconds: float) -> int | None:
        beside = self._beside(command)
        beside._wait(time.monotonic() + seconds)
        return beside.exit_code()

    def stop(self, deadline: float) -> None:
        """As a kubelet does: the preStop hook, SIGTERM to the first process alone, and at the deadline SIGKILL."""
        if self._process.poll() is None and time.monotonic() < deadline:
            self._pre_stop(deadline)
            with contextlib.suppress(OSError):
                pid = self._process.pid
                for first in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                    os.kill(int(first), signal.SIGTERM)
        self._wait(deadline)

    def _wait(self, deadline: float) -> None:
        try:
            self._process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _pre_stop(self, deadline: float) -> None:
        hook = self._spec.get("lifecycle", {}).get("preStop", {})
        if "sleep" in hook:
            time.sleep(hook["sleep"]["seconds"])
        elif "exec" in hook:
            self.execute(hook["exec"]["command"], deadline - time.monotonic())
        elif "httpGet" in hook:
            self._answers(hook["httpGet"], max(1, deadline - time.monotonic()))

    def _answers(self, check: Json, seconds: float) -> bool:
        connection = http.client.HTTPConnection("localhost")
        try:
            connection.sock = self._network.connect("127.0.0.1", port_of(self._spec, check["port"]))
            connection.sock.settimeout(seconds)
            if "path" not in check:
                return True
            if check["scheme"] == "HTTPS":
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # as a kubelet probes
                connection.sock = context.wrap_socket(connection.sock)
            connection.request("GET", check["path"])
            return connection.getresponse().status < 400
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()


def port_of(container: Json, port: int | str) -> int:
    if isinstance(port, int):
        return port
    return next(int(each["containerPort"]) for each in container["ports"] if each.get("name") == port)


def _mount_script(root: Path, files: Mapping[str, Path]) -> str:
    """Shallow mounts first. They exist only for this process, so removing `root` later is harmless."""
    lines = []
    for inside, source in sorted(files.items()):
        target = root / inside.lstrip("/")
        lines.append([need("mkdir"), "-p", target if source.is_dir() else target.parent])
        if not source.is_dir():
            lines.append([need("touch"), target])
        lines.append([need("mount"), "--rbind", source, target])
    return "\n".join([*(shlex.join(map(str, line)) for line in lines), 'exec "$@"'])
