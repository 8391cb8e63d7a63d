"""The kubelet's `exec`, through which CloudNativePG starts a backup. The output goes to the pod's log.

It speaks just enough SPDY: it accepts the client's streams, of which the first is for errors, and ends them.
"""

import json
import ssl
import struct
import threading
import zlib
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from node_topology.kube.cluster import Cluster
from node_topology.kube.kinds import NODE
from node_topology.sandbox import pki

Runner = Callable[[str, str, str, list[str]], int | None]
"""Takes a namespace, a pod, a container and a command, and gives the exit code."""
_CONTROL, _SYN_STREAM, _SYN_REPLY, _FIN = 0x8003, 1, 2, 1


def serve(cluster: Cluster, folder: Path, run: Runner) -> ThreadingHTTPServer:
    """For every node that the cluster has now."""
    issued, pem = pki.issue("kubelet", ["127.0.0.1"]), folder / "kubelet.pem"
    pem.write_bytes(issued.certificate + issued.key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"run": staticmethod(run)}))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
    }
    for node in cluster.items(NODE.path()):
        cluster.patch(f"{NODE.path(name=node['metadata']['name'])}/status", {"status": status})
    return server


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    run: Runner

    def do_POST(self) -> None:
        url = urlsplit(self.path)
        query, (namespace, pod, container) = parse_qs(url.query), url.path.split("/")[2:]
        self.send_response(101)
        for name, value in (
            ("Connection", "Upgrade"),
            ("Upgrade", "SPDY/3.1"),
            ("X-Stream-Protocol-Version", "v4.channel.k8s.io"),
        ):
            self.send_header(name, value)
        self.end_headers()
        streams = self._accept(1 + len(query.keys() & {"input", "output", "error"}))
        code = type(self).run(namespace, pod, container, query["command"])
        status = {"status": "Success"} if code == 0 else {"status": "Failure", "message": f"exit code {code}"}
        for stream in reversed(streams):
            data = json.dumps(status).encode() if stream == streams[0] else b""
            self.wfile.write(stream + struct.pack("!I", _FIN << 24 | len(data)) + data)
        self.close_connection = True

    def _accept(self, count: int) -> list[bytes]:
        """The ids of the streams."""
        streams: list[bytes] = []
        packer = zlib.compressobj()
        while len(streams) < count:
            start, kind, length = struct.unpack("!HHI", self.rfile.read(8))
            body = self.rfile.read(length & 0xFFFFFF)
            if (start, kind) == (_CONTROL, _SYN_STREAM):
                streams.append(body[:4])
                reply = body[:4] + packer.compress(bytes(4)) + packer.flush(zlib.Z_SYNC_FLUSH)  # no headers
                self.wfile.write(struct.pack("!HHI", _CONTROL, _SYN_REPLY, len(reply)) + reply)
        return streams

    def log_message(self, *_: object) -> None:
        """The pod's log has what the command wrote."""
