"""The one module that talks to a cluster.

Requests go through `kubectl proxy` on a private Unix socket. Authentication is then exactly the user's own,
whatever plugin it takes, and a thousand requests cost one process.
"""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

from ..errors import UserError
from ..names import PROJECT, Json
from .kinds import NODE

PAGE = 500
TIMEOUT = 30.0
_LARGEST_PAGE = 16 * 2**20
_RETRIES = 10  # as many as kubectl makes
_KUBECTL_LOG_LINE = re.compile(r"[IWEF]\d{4} \d\d:\d\d:\d\d|\d{4}/\d\d/\d\d \d\d:\d\d:\d\d http(util)?: ")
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

    def __init__(self, status: int, message: str, resume: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.resume = resume
        """For a list that has expired, the token with which to read the rest from the current data."""


class ForbiddenError(ApiError):
    """Status 403."""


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

    def putrequest(
        self, method: str, url: str, skip_host: bool = False, skip_accept_encoding: bool = False
    ) -> None:
        """With no Accept-Encoding from us, kubectl asks for gzip and unpacks it, as the kubeconfig allows."""
        super().putrequest(method, url, skip_host, skip_accept_encoding=True)


class Cluster:
    """A client for API paths such as `/api/v1/nodes`. Threads may share it. Use it in a `with`."""

    def __init__(self, target: Target | None = None, *, kubectl: str = "kubectl") -> None:
        if not shutil.which(kubectl):
            raise ClusterError(
                "kubectl is not on PATH. Install it, because every request to the cluster uses it."
            )
        self._folder = Path(tempfile.mkdtemp(prefix="nt-", dir=_short_temp_folder()))
        self._socket = str(self._folder / "api")
        self._local = threading.local()
        self._connections: list[_Connection] = []
        self.flags = self._flags(target or Target())
        """Those that point kubectl at this cluster."""
        command = [kubectl, *self.flags]
        # Behind Rancher, the server's path is what tells a cluster from the management cluster.
        proxy = [*command, "proxy", "--append-server-path", f"--unix-socket={self._socket}"]
        self._proxy = subprocess.Popen(
            ["sh", "-c", _SUPERVISOR, "sh", self._folder, *proxy],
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
        labels: str | Mapping[str, str] = "",
        fields: str = "",
        metadata_only: bool = False,
        missing_ok: bool = False,
    ) -> Iterator[Json]:
        """A collection, a page at a time. With `missing_ok`, a kind that is not installed is empty."""
        selector = labels if isinstance(labels, str) else ",".join(map("=".join, labels.items()))
        query = {"limit": PAGE, "labelSelector": selector, "fieldSelector": fields}
        last, expiries = "", 0
        while True:
            url = f"{path}?{urlencode({key: value for key, value in query.items() if value})}"
            try:
                page = self._request("GET", url, accept=_METADATA_LIST if metadata_only else None)
            except ApiError as error:
                if missing_ok and error.status == 404:
                    return
                if error.status != 410 or expiries == _RETRIES:
                    raise
                query["continue"], expiries = error.resume, expiries + 1  # with no token, from the start
                continue
            items = [one for one in page.get("items") or () if not expiries or _list_key(one) > last]
            last = _list_key(items[-1]) if items else last
            yield from items
            query["continue"] = page.get("metadata", {}).get("continue")
            if not query["continue"]:
                return

    def create(self, collection: str, body: Mapping[str, Any]) -> Json:
        return self._request("POST", collection, body)

    def dry_run(self, collection: str, body: Mapping[str, Any]) -> None:
        """Raises the ApiError with which the server would refuse to create the object. Nothing is stored."""
        self._request("POST", f"{collection}?dryRun=All", body)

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
            response = _send(
                connection, "GET", f"{path}?watch=true&resourceVersion={resource_version}", None, {}
            )
            if response.status >= 400:
                raise self._refusal(response.status, response.read(), path)
            yield from map(json.loads, response)
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            raise self._unreachable(error) from None
        finally:
            connection.close()

    def from_kubelet(self, node: str, page: str, timeout: float) -> bytes | None:
        """One of a kubelet's own pages, such as `configz`. None if it is refused, or silent for `timeout` seconds."""
        connection = _Connection(self._socket, timeout)
        try:
            connection.request("GET", f"{NODE.path(name=node)}/proxy/{page}")
            response = connection.getresponse()
            return response.read(_LARGEST_PAGE) if response.status == 200 else None
        except (OSError, http.client.HTTPException):
            return None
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
            response = _send(
                connection, method, url, None if body is None else json.dumps(body).encode(), headers
            )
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
            answer = json.loads(data)
            message, resume = answer["message"], (answer.get("metadata") or {}).get("continue", "")
        except (ValueError, KeyError, TypeError):
            if status >= 500:  # the proxy's own answer; its log has the reason
                return self._unreachable(self._last_log_line())
            message, resume = f"HTTP {status} for {url.partition('?')[0]}", ""
        if status == 401:
            message = f"{self.server} does not accept the credentials. Log in again. {self._advice()}"
        return (ForbiddenError if status == 403 else ApiError)(status, message, resume)

    def _unreachable(self, reason: object) -> ClusterError:
        return ClusterError(f"The cluster at {self.server} is unreachable: {reason}. {self._advice()}")

    def _advice(self) -> str:
        """A credential plugin writes to kubectl's log, and what it says there is usually how to log in."""
        said = dict.fromkeys(
            line for line in self._log() if line.strip() and not _KUBECTL_LOG_LINE.match(line)
        )
        if not said:
            return _NAME_THE_CLUSTER
        quoted = "".join(f"\n  {line}" for line in list(said)[-15:])
        fix = "Log in, check that `kubectl get nodes` works, and try again."
        return f"kubectl or its credential plugin said:{quoted}\n{fix}"

    def _log(self) -> list[str]:
        try:
            return (self._folder / "log").read_text(errors="replace").strip().splitlines()
        except FileNotFoundError:  # closed, while another thread was still watching
            return []

    def _last_log_line(self) -> str:
        lines = self._log()
        return lines[-1].rpartition("proxying request")[2].strip(':" ') if lines else "no answer"

    def _flags(self, target: Target) -> list[str]:
        flags = [f"--context={target.context}"] if target.context else []
        if target.kubeconfig and target.inline:
            (self._folder / "kubeconfig").write_text(target.kubeconfig)
            flags.append(f"--kubeconfig={self._folder / 'kubeconfig'}")
        elif target.kubeconfig:
            flags.append(f"--kubeconfig={os.path.expanduser(target.kubeconfig)}")
        return flags


def _list_key(item: Json) -> str:
    """The API server lists objects in the order of this."""
    return f"{item['metadata'].get('namespace', '')}/{item['metadata'].get('name', '')}"


def _send(
    connection: _Connection, method: str, url: str, body: bytes | None, headers: Mapping[str, str]
) -> http.client.HTTPResponse:
    """Waits and tries again while the server is too busy. It has not acted on such a request.

    An eviction's 429 is a disruption budget's answer, and is the caller's to judge.
    """
    retries = 0 if url.partition("?")[0].endswith("/eviction") else _RETRIES
    while True:
        connection.request(method, url, body, headers)
        response = connection.getresponse()
        if response.status != 429 or not retries:
            return response
        response.read()
        pause = response.getheader("Retry-After", "")
        time.sleep(min(int(pause), TIMEOUT) if pause.isdecimal() else 1)
        retries -= 1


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
