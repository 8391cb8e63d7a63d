"""The registry at which every pull ends. It packs an image from `images` when a node first asks for it."""

import hashlib
import io
import json
import re
import shutil
import tarfile
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path, PurePosixPath

from node_topology.names import Json

from ..harness import build
from . import images, network
from .layers import Layer, Link

_MEDIA = "application/vnd.oci.image"
_MANIFEST = f"{_MEDIA}.manifest.v1+json"
_PATH = re.compile(r"/v2/(?P<name>.+)/(?P<kind>manifests|blobs)/(?P<version>[\w.:-]+)\?ns=(?P<host>.+)")
_REFUSE_SECONDS = 20


def start(folder: Path) -> None:
    handler = type("Handler", (_Handler,), {"folder": folder})
    server = ThreadingHTTPServer((network.GATEWAY, network.REGISTRY_PORT), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    folder: Path
    packing = threading.Lock()

    def do_GET(self) -> None:
        digest = (asked := _PATH.fullmatch(self.path)) and self._digest(**asked.groupdict())
        if not (asked and digest):
            return self.send_error(404)
        self.send_response(200)
        self.send_header(
            "Content-Type", _MANIFEST if asked["kind"] == "manifests" else "application/octet-stream"
        )
        self.send_header("Content-Length", str((self.folder / digest).stat().st_size))
        self.send_header("Docker-Content-Digest", digest)
        self.end_headers()
        if self.command == "GET":
            with (self.folder / digest).open("rb") as content:
                shutil.copyfileobj(content, self.wfile)
        return None

    do_HEAD = do_GET

    def _digest(self, host: str, name: str, version: str, kind: str) -> str | None:
        if version.startswith("sha256:"):
            return version if (self.folder / version).exists() else None
        reference = f"{host}/{name}:{version}"
        if reference == images.FLAKY and time.monotonic() < _first_asked(reference) + _REFUSE_SECONDS:
            return None
        with self.packing:
            return _pack(self.folder, reference) if reference in images.EVERY else None

    def log_message(self, *_: object) -> None:
        """The pod's events say what a pull came to."""


@cache
def _first_asked(reference: str) -> float:
    return time.monotonic()


@cache
def _pack(folder: Path, reference: str) -> str:
    def blob(media_type: str, content: bytes) -> Json:
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        if not (folder / digest).exists():
            (folder / digest).write_bytes(content)
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    image = images.EVERY[reference]()
    layers = [blob(f"{_MEDIA}.layer.v1.tar", _tar(layer)) for layer in image.layers]
    variables = {"PATH": "/usr/local/bin:/usr/bin:/bin", **image.env}
    config = {
        "architecture": build.architecture(),
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        "config": {
            "Entrypoint": image.entrypoint,
            "User": image.user,
            "Env": [f"{key}={value}" for key, value in variables.items()],
        },
    }
    about = blob(f"{_MEDIA}.config.v1+json", json.dumps(config).encode())
    manifest = {"schemaVersion": 2, "mediaType": _MANIFEST, "config": about, "layers": layers}
    return str(blob(_MANIFEST, json.dumps(manifest).encode())["digest"])


def _tar(layer: Layer) -> bytes:
    def owned(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid = layer.owner, 0
        return entry

    with io.BytesIO() as packed:
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
            for path, source in layer.files.items():
                entry = tarfile.TarInfo(str(PurePosixPath(path).relative_to("/")))
                if isinstance(source, Path):
                    archive.add(source, entry.name, filter=owned)
                elif isinstance(source, Link):
                    entry.type, entry.linkname = tarfile.SYMTYPE, str(source.target)
                    archive.addfile(entry)
                elif source is None:
                    entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
                    archive.addfile(entry)
                else:
                    entry.size, entry.mode = len(source.encode()), 0o755
                    archive.addfile(entry, io.BytesIO(source.encode()))
        return packed.getvalue()
