"""An S3 server in memory, which the cluster's pods reach."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2 as httpx

from node_topology.names import Json

from . import disposable, inference
from .waiting import eventually

_PORT = 8801
BUCKET = "bucket"
ACCESS: Json = {
    "endpoint": f"http://{disposable.ADDRESS}:{_PORT}",
    "access_key_id": "id",
    "secret_access_key": "key",
}
BACKUP: Json = {"destination": f"s3://{BUCKET}/platform", **ACCESS}


@contextmanager
def serving() -> Iterator[None]:
    python = f"{inference.vllm()}/bin/python"
    command = [python, "-m", "moto.server", f"--host={disposable.ADDRESS}", f"--port={_PORT}"]
    env = {"PYTHONPATH": str(inference.backup_tools())}
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: _request("PUT", ""))
            yield
        finally:
            server.kill()


def upload(folder: str, files: dict[str, str]) -> str:
    """Gives the folder's URL."""
    for name, text in files.items():
        _request("PUT", f"/{folder}/{name}", text)
    return f"s3://{BUCKET}/{folder}"


def keys(prefix: str) -> list[str]:
    return re.findall("<Key>(.*?)</Key>", _request("GET", f"?prefix={prefix}"))


def _request(method: str, path: str, text: str = "") -> str:
    with httpx.Client(trust_env=False, timeout=60) as client:
        answer = client.request(method, f"{ACCESS['endpoint']}/{BUCKET}{path}", content=text)
    return answer.raise_for_status().text
