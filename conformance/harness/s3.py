"""An S3 server on loopback, in memory."""

import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from . import inference
from .images import S3_PORT
from .network import require_isolation
from .stack import eventually

ENDPOINT = f"http://127.0.0.1:{S3_PORT}"


@contextmanager
def serving(bucket: str) -> Iterator[None]:
    require_isolation()
    command = [f"{inference.vllm()}/bin/python", "-m", "moto.server", "--host=127.0.0.1", f"--port={S3_PORT}"]
    env = {"PYTHONPATH": str(inference.backup_tools())}
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: request("PUT", bucket))
            yield
        finally:
            server.kill()


def request(method: str, path: str) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(f"{ENDPOINT}/{path}", method=method)) as answer:
            return str(answer.read().decode())
    except OSError as error:
        raise ConnectionError(error) from None
