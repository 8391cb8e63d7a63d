"""The client, through the real kubectl, against a scripted server on loopback."""

import gzip
import json
import ssl
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from node_topology.kube import cluster as client
from node_topology.kube.cluster import ApiError, Cluster, ClusterError, Target
from node_topology.sandbox import pki, programs

NODES = "/api/v1/nodes"
BUSY = (429, {"message": "too many requests"})


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if body:  # over HTTP/1, Go's proxy drops an answer that comes before it has finished with the request
            time.sleep(0.1)
        packed = "gzip" in self.headers.get("Accept-Encoding", "")
        self.server.seen.append(
            SimpleNamespace(method=self.command, path=self.path, body=body, packed=packed)
        )
        status, document = self.server.answers.pop(0)
        self.send_response(status)
        self.send_header("Retry-After", "0")
        if packed:
            self.send_header("Content-Encoding", "gzip")
        data = json.dumps(document).encode()
        data = gzip.compress(data) if packed else data
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PATCH = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def connect(tmp_path):
    """Takes the server's answers in order, and returns a client and the requests that the server sees."""
    kubectl, pair = str(programs.find("kubectl")), pki.issue("server", ["127.0.0.1"])
    (tmp_path / "pair.pem").write_bytes(pair.certificate + pair.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pair.pem")
    with ExitStack() as stack:

        def start(*answers, path="", user=None):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.answers, server.seen = list(answers), []
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            address = f"https://127.0.0.1:{server.server_port}{path}"
            config = {
                "clusters": [{"name": "c", "cluster": {"server": address, "insecure-skip-tls-verify": True}}],
                "users": [{"name": "u", "user": user or {"token": "t"}}],
                "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
                "current-context": "x",
            }
            return stack.enter_context(Cluster(Target(json.dumps(config)), kubectl=kubectl)), server.seen

        yield start


def page(*names, token=""):
    return 200, {"metadata": {"continue": token}, "items": [{"metadata": {"name": name}} for name in names]}


def plugin(script):
    command = {"command": "sh", "args": ["-c", script], "interactiveMode": "Never"}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **command}}


def test_reads_and_writes_keep_the_path_of_a_rancher_url(connect):
    cluster, seen = connect((200, {}), (200, {}), path="/k8s/clusters/c-1")
    cluster.get(NODES)
    cluster.patch(f"{NODES}/a", {})
    assert [one.path for one in seen] == [f"/k8s/clusters/c-1{NODES}", f"/k8s/clusters/c-1{NODES}/a"]


def test_answers_travel_compressed(connect):
    cluster, seen = connect(page("a"))
    assert [one["metadata"]["name"] for one in cluster.items(NODES)] == ["a"] and seen[0].packed


def test_a_busy_server_is_asked_again_with_the_same_body(connect):
    cluster, seen = connect(BUSY, BUSY, (200, {"done": True}), BUSY, (200, {"type": "ADDED"}))
    assert cluster.patch(f"{NODES}/a", {"x": 1}) == {"done": True}
    assert [one.body for one in seen] == [b'{"x": 1}'] * 3
    assert list(cluster.watch(NODES)) == [{"type": "ADDED"}]


@pytest.mark.parametrize(("path", "tries"), [(NODES, 11), ("/api/v1/namespaces/a/pods/b/eviction", 1)])
def test_retries_end_and_a_refused_eviction_is_not_retried(connect, path, tries):
    cluster, seen = connect(*[BUSY] * 12)
    with pytest.raises(ApiError, match="too many requests"):
        cluster.create(path, {})
    assert len(seen) == tries


@pytest.mark.parametrize(("resume", "rest"), [("later", page("c")), ("", page("a", "b", "c"))])
def test_a_list_that_expires_goes_on_and_gives_each_object_once(connect, resume, rest):
    expired = (410, {"message": "too old", "metadata": {"continue": resume}})
    cluster, seen = connect(page("a", "b", token="next"), expired, rest)
    assert [one["metadata"]["name"] for one in cluster.items(NODES)] == ["a", "b", "c"]
    assert parse_qs(urlsplit(seen[-1].path).query).get("continue", [""]) == [resume]


def test_a_credential_plugin_that_fails_is_quoted(connect):
    cluster, _ = connect(user=plugin("echo 'Your session has expired. Run sso login.' >&2; exit 255"))
    with pytest.raises(
        ClusterError, match=r"exit code 255.*said:\n  Your session has expired. Run sso login.\nLog in"
    ):
        cluster.get(NODES)


def test_a_credential_plugin_that_waits_for_a_login_is_quoted(connect, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT", 2.0)
    waiting = "echo 'To sign in, enter the code ABCD.' >&2; while kill -0 $PPID; do sleep 0.2; done"
    cluster, _ = connect(user=plugin(waiting))
    with pytest.raises(ClusterError, match=r"timed out.*said:\n  To sign in, enter the code ABCD."):
        cluster.get(NODES)
