"""A Hugging Face hub that serves folders, for the real client libraries."""

import hashlib
import json
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "0123456789abcdef0123456789abcdef01234567"
_REVISIONS = ("main", "v2", COMMIT)
_ABOUT = re.compile(r"/api/models/(?P<name>[^/]+/[^/]+)(/revision/(?P<revision>.+))?")
_TREE = re.compile(r"/api/models/(?P<name>[^/]+/[^/]+)/tree/(?P<revision>[^/]+)")
_FILE = re.compile(r"/(?P<name>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<path>.+)")


@dataclass
class Hub:
    folders: Mapping[str, Path]
    tokens: Mapping[str, str] = field(default_factory=dict)
    """The token that opens each gated model."""
    lists_sizes: bool = True
    broken: bool = False
    """Whether it refuses the weights, after it has given the other files."""
    url: str = ""
    requests: list[tuple[str, str, str | None]] = field(default_factory=list)
    """The method, path and Authorization header of each."""

    @contextmanager
    def serving(self, port: int = 0, address: str = "127.0.0.1") -> Iterator["Hub"]:
        with ThreadingHTTPServer((address, port), type("Handler", (_Handler,), {"hub": self})) as server:
            self.url = f"http://{address}:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()


def _tag(file: Path) -> str:
    return hashlib.sha256(str(file).encode()).hexdigest()[:40]


class _Handler(BaseHTTPRequestHandler):
    hub: Hub

    def do_GET(self) -> None:
        path, token = unquote(urlsplit(self.path).path), self.headers["Authorization"]
        self.hub.requests.append((self.command, path, token))
        match = _ABOUT.fullmatch(path) or _TREE.fullmatch(path) or _FILE.fullmatch(path)
        if not match or not (folder := self.hub.folders.get(match["name"])):
            return self._answer(401, {"X-Error-Code": "RepoNotFound"})
        if (match["revision"] or "main") not in _REVISIONS:
            return self._answer(404, {"X-Error-Code": "RevisionNotFound"})
        files = {str(one.relative_to(folder)): one for one in folder.rglob("*") if one.is_file()}
        files = {name: one for name, one in files.items() if not name.startswith(".")}
        if match.re is _ABOUT:
            siblings = [
                {"rfilename": name, **({"size": one.stat().st_size} if self.hub.lists_sizes else {})}
                for name, one in files.items()
            ]
            about = {"id": match["name"], "sha": COMMIT, "siblings": siblings}
            return self._answer(200, {"Content-Type": "application/json"}, json.dumps(about).encode())
        if match.re is _TREE:
            tree = [
                {"type": "file", "path": name, "size": one.stat().st_size, "oid": _tag(one)}
                for name, one in files.items()
            ]
            return self._answer(200, {"Content-Type": "application/json"}, json.dumps(tree).encode())
        if match["name"] in self.hub.tokens and token != f"Bearer {self.hub.tokens[match['name']]}":
            return self._answer(403 if token else 401, {"X-Error-Code": "GatedRepo"})
        if self.hub.broken and self.command == "GET" and path.endswith(".safetensors"):
            return self._answer(400, {})
        if not (file := files.get(match["path"])):
            return self._answer(404, {"X-Error-Code": "EntryNotFound"})
        self._answer(
            200, {"X-Repo-Commit": COMMIT, "ETag": _tag(file), "Content-Length": str(file.stat().st_size)}
        )
        if self.command == "GET":
            with file.open("rb") as content:
                shutil.copyfileobj(content, self.wfile)
        return None

    do_HEAD = do_GET

    def _answer(self, status: int, headers: dict[str, str], body: bytes = b"") -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """`Hub.requests` is the log."""
