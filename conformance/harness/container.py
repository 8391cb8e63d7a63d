"""One container as a process: in its pod's network, under a root of its own, and not as root."""

import contextlib
import http.client
import os
import shlex
import signal
import ssl
import subprocess
from collections.abc import Mapping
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
        self._spec = spec
        self._network = network
        root = folder / f"root-{spec['name']}"
        for name in ("etc", "tmp", "var/lib"):
            (root / name).mkdir(parents=True, exist_ok=True)
        (root / "etc/passwd").write_text(f"postgres:x:{image.user}:{image.user}::/tmp:/bin/sh\n")
        files = {"/dev": Path("/dev"), "/proc": Path("/proc"), **image.files, **mounts}
        words = [*(spec.get("command") or image.entrypoint), *spec.get("args", ())]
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
        """Its own readiness probe. For a gRPC or TCP one, that the port answers."""
        probe = self._spec.get("readinessProbe", {})
        check = probe.get("httpGet") or probe.get("grpc") or probe.get("tcpSocket")
        if not check:
            return True
        connection = http.client.HTTPConnection("localhost")
        try:
            connection.sock = self._network.connect("127.0.0.1", port_of(self._spec, check["port"]))
            connection.sock.settimeout(5)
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

    def stop(self, grace: float) -> None:
        for how, patience in ((signal.SIGTERM, grace), (signal.SIGKILL, None)):
            if self._process.poll() is None:
                os.killpg(self._process.pid, how)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(patience)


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
