"""What the AI gateway adds to a call, beside direct calls to the same real vLLM pod, on real nodes."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx2 as httpx

from conformance.harness import users
from conformance.harness.models import PLAIN, ROUTED, chat, streamed_tokens, streaming
from conformance.harness.platform import BASE, DOMAIN, Platform
from node_topology.names import Json

from . import on_nodes
from .report import Row

_TURNS, _STREAMS, _TOKENS, _CALLS = 5, 8, 32, 100
_PODS = {"plain": ("no router", "plain-predictor"), "qwen": ("with a router", "qwen-kserve-(?!router)")}
_LIMITS = dict.fromkeys(("requests_per_minute", "tokens_per_hour", "tokens_per_day"), 10**9)
_Send = Callable[[Json], httpx.Response]


def measure() -> list[Row]:
    return on_nodes.run(rows)


def rows(platform: Platform) -> list[Row]:
    platform.install(**BASE, models=[ROUTED, PLAIN])
    token = users.lasting_token(platform)
    return [*(row for model in _PODS for row in _rows_of(platform, token, model)), *growth(platform, token)]


def growth(platform: Platform, token: str) -> list[Row]:
    """What the gateway adds with a key, a route and CORS, and then with limits too, beside what it adds without."""
    (pod,) = platform.stack.ready(_PODS["plain"][1])
    port = pod["spec"]["containers"][0]["ports"][0]["containerPort"]

    def added(credential: str, name: str) -> float:
        with platform.client(credential) as client:
            through, direct = (
                _sender(client, base)
                for base in (f"https://{DOMAIN}", f"http://{pod['status']['podIP']}:{port}")
            )
            pairs = [_latency(through, name) - _latency(direct, "plain") for _ in range(5 * _CALLS)]
        return 1000 * statistics.median(pairs)

    before, found = added(token, "plain"), []
    for title, limits in (("a key, a route and CORS", {}), ("limits too", _LIMITS)):
        platform.stack.up(
            clients=[{"name": "ide", "api_key": True, **limits}],
            routes=[{"name": "chat", "models": "plain"}],
            gateways={"cors_origins": ["https://chat.example.com"]},
            models=[ROUTED, {**PLAIN, "always_report_usage": False}],  # so that its pod stays
        )
        after = added(platform.stack.outputs()["clients"]["ide"]["api_key"], "chat")
        found.append(Row.ratio(f"Added latency with {title}", after, before, at_most=1.1, unit="ms"))
    return found


def _sender(client: httpx.Client, base: str) -> _Send:
    return lambda body: client.post(f"{base}/v1/chat/completions", json=body)


def _rows_of(platform: Platform, token: str, model: str) -> Iterator[Row]:
    how, pattern = _PODS[model]
    (pod,) = platform.stack.ready(pattern)
    port = pod["spec"]["containers"][0]["ports"][0]["containerPort"]
    with platform.client(token) as client:
        ways = (
            _sender(client, f"https://{DOMAIN}"),
            _sender(client, f"http://{pod['status']['podIP']}:{port}"),
        )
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
    yield Row(f"{_STREAMS} streams, {how}", next(rates), next(rates), f"{share:.1%}", ">= 98%", share >= 0.98)


def _latency(send: _Send, model: str) -> float:
    began = time.monotonic()
    send(chat(model, 1)).raise_for_status()
    return time.monotonic() - began


def _rate(send: _Send, model: str) -> float:
    began = time.monotonic()
    with ThreadPoolExecutor(_STREAMS) as pool:
        tokens = sum(map(streamed_tokens, pool.map(send, [streaming(model, _TOKENS)] * _STREAMS)))
    return tokens / (time.monotonic() - began)
