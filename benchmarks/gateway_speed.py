"""What the AI gateway adds to a call, beside direct calls to the same real vLLM pod.

It runs the serving scenario of the conformance suite, and so needs what that needs, the real charts included.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import httpx2 as httpx

from conformance.harness import launch
from conformance.serving.platform import CONFIG, DOMAIN, Platform, chat, running, streamed_tokens, streaming
from node_topology.errors import UserError
from node_topology.kube.kinds import SERVICE
from node_topology.names import LLM_NAMESPACE, PREDICTOR_NAMESPACE, Json

from .report import Row

_TURNS, _STREAMS, _TOKENS, _CALLS = 5, 8, 32, 100
_SERVICES = {
    "plain": ("no router", PREDICTOR_NAMESPACE, "plain-predictor", 80),
    "qwen": ("with a router", LLM_NAMESPACE, "qwen-kserve-workload-svc", 8000),
}
_Send = Callable[[Json], httpx.Response]


def measure() -> Iterator[Row]:
    try:
        charts = launch.real_charts(Path(given) if (given := os.environ.get("CHARTS")) else None)
        enter = launch.namespace()
        launch.prepare(charts, serving=True)
    except UserError as error:
        print(f"gateway_speed did not run. {error}", file=sys.stderr)
        yield Row("The AI gateway against direct calls", "not run", "", "", "", met=False)
        return
    inside = [*enter, sys.executable, "-m", __spec__.name, str(charts)]
    yield from (Row(**row) for row in json.loads(subprocess.check_output(inside)))


def rows(platform: Platform) -> Iterator[Row]:
    for model in _SERVICES:
        yield from _rows_of(platform, model)


def _rows_of(platform: Platform, model: str) -> Iterator[Row]:
    how, namespace, service, port = _SERVICES[model]
    address = platform.stack.cluster.get(SERVICE.path(namespace, service))["spec"]["clusterIP"]
    with platform.client() as client:

        def sender(base: str) -> _Send:
            url = f"{base}/v1/chat/completions"
            return lambda body: client.post(
                url, json=body, headers={"Authorization": f"Bearer {platform.token()}"}
            )

        ways = (sender(f"https://{DOMAIN}"), sender(f"http://{address}:{port}"))
        # In turns, so that a busy moment costs both ways alike. The first turn warms both up.
        through, direct = zip(
            *[[_latency(way, model) for way in ways] for _ in range(_CALLS + 1)][1:], strict=True
        )
        added = 1000 * statistics.median(a - b for a, b in zip(through, direct, strict=True))
        times = (f"{1000 * statistics.median(one):.0f} ms" for one in (through, direct))
        yield Row(
            f"A call of one token, {how}", next(times), next(times), f"{added:+.1f} ms", "none", met=True
        )
        through, direct = zip(
            *[[_rate(way, model) for way in ways] for _ in range(_TURNS + 1)][1:], strict=True
        )
    share = statistics.median(a / b for a, b in zip(through, direct, strict=True))
    rates = (f"{statistics.median(one):.1f} tokens/s" for one in (through, direct))
    yield Row(f"{_STREAMS} streams, {how}", next(rates), next(rates), f"{share:.1%}", ">= 95%", share >= 0.95)


def _latency(send: _Send, model: str) -> float:
    began = time.monotonic()
    send(chat(model, 1)).raise_for_status()
    return time.monotonic() - began


def _rate(send: _Send, model: str) -> float:
    began = time.monotonic()
    with ThreadPoolExecutor(_STREAMS) as pool:
        tokens = sum(map(streamed_tokens, pool.map(send, [streaming(model, _TOKENS)] * _STREAMS)))
    return tokens / (time.monotonic() - began)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(Path(scratch), Path(sys.argv[1]), {**CONFIG, "high_availability": False}) as started,
    ):
        print(json.dumps(list(map(asdict, rows(started)))))
