"""The one module that talks to a cluster.

Requests go through `kubectl proxy` on a private Unix socket. Authentication is then exactly the user's own,
whatever plugin it takes, and a thousand requests cost one process.
"""

import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

from ..errors import UserError
from ..names import PROJECT, Json

PAGE = 500
TIMEOUT = 30.0
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_NAME_THE_CLUSTER = "Check kubernetes:kubeconfig, kubernetes:context or KUBECONFIG."

# The shell ends the proxy and removes its folder once our end of its standard input closes. That also
# happens when we are killed, so no authenticated socket outlives us.
_SUPERVISOR = """
folder=$1; shift
trap '' INT HUP
"$@" </dev/null 2>"$folder/log" &
exec >/dev/null
read -r _
kill -9 $! 2>/dev/null
rm -rf "$folder"
"""


class ClusterError(UserError):
    """The cluster could not be reached, or refused a request."""


class ApiError(ClusterError):
    """The API server's refusal, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Target:
    """Which cluster. `kubeconfig` is a path or the file's text; unset, kubectl's own rules apply."""

    kubeconfig: str | None = field(default=None, repr=False)
    context: str | None = None

    @property
    def inline(self) -> bool:
        """Whether `kubeconfig` is the text itself, and so holds credentials."""
        text = (self.kubeconfig or "").strip()
        return "\n" in text or text.startswith("{")


class _Connection(http.client.HTTPConnection):
    def __init__(self, path: str, timeout: float | None) -> None:
        super().__init__("localhost", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


class Cluster:
    """A client for API paths such as `/api/v1/nodes`. Threads may share it. Use it in a `with`."""

    def __init__(self, target: Target | None = None, *, kubectl: str = "kubectl") -> None:
        if not shutil.which(kubectl):
            raise ClusterError("kubectl is not on PATH. Install it: every cluster request goes through it.")
        self._folder = Path(tempfile.mkdtemp(prefix="nt-", dir=_short_temp_folder()))
        self._socket = str(self._folder / "api")
        self._local = threading.local()
        self._connections: list[_Connection] = []
        command = [kubectl, *self._flags(target or Target())]
        self._proxy = subprocess.Popen(
            ["sh", "-c", _SUPERVISOR, "sh", self._folder, *command, "proxy", f"--unix-socket={self._socket}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            self.server = _server(command)
            if not (self._proxy.stdout and self._proxy.stdout.readline()):
                raise ClusterError(f"kubectl did not start: {self._last_log_line()}. {_NAME_THE_CLUSTER}")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
        for pipe in (self._proxy.stdin, self._proxy.stdout):
            if pipe:
                pipe.close()
        self._proxy.wait()

    def get(self, path: str, *, metadata_only: bool = False) -> Json:
        return self._request("GET", path, accept=_METADATA if metadata_only else None)

    def find(self, path: str, *, metadata_only: bool = False) -> Json | None:
        """The object, or None if it or its kind does not exist."""
        try:
            return self.get(path, metadata_only=metadata_only)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def items(
        self,
        path: str,
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        missing_ok: bool = False,
    ) -> Iterator[Json]:
        """A collection, a page at a time. With `missing_ok`, a kind that is not installed is empty."""
        query = {"limit": PAGE, "labelSelector": labels, "fieldSelector": fields}
        while True:
            url = f"{path}?{urlencode({key: value for key, value in query.items() if value})}"
            try:
                page = self._request("GET", url, accept=_METADATA_LIST if metadata_only else None)
            except ApiError as error:
                if missing_ok and error.status == 404:
                    return
                raise
            yield from page.get("items") or ()
            query["continue"] = page.get("metadata", {}).get("continue")
            if not query["continue"]:
                return

    def create(self, collection: str, body: Mapping[str, Any]) -> Json:
        return self._request("POST", collection, body)

    def replace(self, path: str, body: Mapping[str, Any]) -> Json:
        return self._request("PUT", path, body)

    def patch(self, path: str, body: Mapping[str, Any]) -> Json:
        """A merge patch. Unlike `apply`, it never creates the object."""
        return self._request("PATCH", path, body, content="application/merge-patch+json")

    def apply(self, path: str, body: Mapping[str, Any], *, manager: str = PROJECT) -> Json:
        """A forced server-side apply."""
        url = f"{path}?{urlencode({'fieldManager': manager, 'force': 'true'})}"
        return self._request("PATCH", url, body, content="application/apply-patch+yaml")

    def delete(self, path: str, options: Mapping[str, Any] | None = None) -> None:
        """Delete the object, unless it is gone already."""
        try:
            self._request("DELETE", path, options)
        except ApiError as error:
            if error.status != 404:
                raise

    def watch(self, path: str, resource_version: str = "") -> Iterator[Json]:
        """Events (`type`, `object`) until the server ends the stream. With no version, all objects first."""
        connection = _Connection(self._socket, None)
        try:
            connection.request("GET", f"{path}?watch=true&resourceVersion={resource_version}")
            response = connection.getresponse()
            if response.status >= 400:
                raise self._refusal(response.status, response.read(), path)
            yield from map(json.loads, response)
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            raise self._unreachable(error) from None
        finally:
            connection.close()

    def _request(
        self,
        method: str,
        url: str,
        body: Mapping[str, Any] | None = None,
        *,
        content: str = "application/json",
        accept: str | None = None,
    ) -> Json:
        connection = getattr(self._local, "connection", None)
        if connection is None:
            connection = self._local.connection = _Connection(self._socket, TIMEOUT)
            self._connections.append(connection)
        headers = {"Accept": accept or "application/json", "Content-Type": content}
        try:
            connection.request(method, url, None if body is None else json.dumps(body).encode(), headers)
            response = connection.getresponse()
            data = response.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise self._unreachable(error) from None
        if response.status >= 400:
            raise self._refusal(response.status, data, url)
        try:
            answer: Json = json.loads(data)
        except ValueError:
            raise self._unreachable("its answer is not the Kubernetes API's") from None
        return answer

    def _refusal(self, status: int, data: bytes, url: str) -> ClusterError:
        try:
            message = json.loads(data)["message"]
        except (ValueError, KeyError, TypeError):
            if status >= 500:  # the proxy's own answer; its log has the reason
                return self._unreachable(self._last_log_line())
            message = f"HTTP {status} for {url.partition('?')[0]}"
        if status == 401:
            message = f"{self.server} does not accept the credentials. Log in again. {_NAME_THE_CLUSTER}"
        return ApiError(status, message)

    def _unreachable(self, reason: object) -> ClusterError:
        return ClusterError(f"The cluster at {self.server} is unreachable: {reason}. {_NAME_THE_CLUSTER}")

    def _last_log_line(self) -> str:
        lines = (self._folder / "log").read_text(errors="replace").strip().splitlines()
        return lines[-1].rpartition("proxying request")[2].strip(':" ') if lines else "no answer"

    def _flags(self, target: Target) -> list[str]:
        flags = [f"--context={target.context}"] if target.context else []
        if target.kubeconfig and target.inline:
            (self._folder / "kubeconfig").write_text(target.kubeconfig)
            flags.append(f"--kubeconfig={self._folder / 'kubeconfig'}")
        elif target.kubeconfig:
            flags.append(f"--kubeconfig={os.path.expanduser(target.kubeconfig)}")
        return flags


def _short_temp_folder() -> str:
    """A Unix socket's path holds about 100 bytes."""
    folder = tempfile.gettempdir()
    return folder if len(folder) < 80 else "/tmp"


def _server(command: list[str]) -> str:
    """The API server's address. With no context, kubectl would quietly try localhost:8080 instead."""
    view = [*command, "config", "view", "--minify", "--output=jsonpath={.clusters[0].cluster.server}"]
    result = subprocess.run(view, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    if result.returncode == 0 and result.stdout:
        return result.stdout
    if "KUBERNETES_SERVICE_HOST" in os.environ and len(command) == 1 and "KUBECONFIG" not in os.environ:
        return "this pod's own API server"
    reason = result.stderr.strip().removeprefix("error: ") or "the context has no server"
    raise ClusterError(f"No cluster is named: {reason}. {_NAME_THE_CLUSTER}")
