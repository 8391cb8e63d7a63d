"""What a storm of logins costs a model, with the policy on and with Keycloak on the model's node.

The workers have one core, and the control-plane nodes, the API server and this client have the other.
"""

import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from conformance.harness import users
from conformance.harness.models import ROUTED, streaming
from conformance.harness.platform import BASE, Platform
from conformance.harness.waiting import eventually
from conformance.nodes.options import Options
from node_topology.names import HOSTNAME_LABEL

from . import on_nodes
from .report import Row

_TURNS, _TOKENS = 5, 48
_PEOPLE = [{"username": f"storm-{number}", "password": "for-the-storm"} for number in range(8)]


def measure() -> list[Row]:
    return on_nodes.run(rows, Options(split_cores=True))


def rows(platform: Platform) -> list[Row]:
    stack = platform.stack
    platform.install(**BASE, models=[ROUTED], keycloak={"admin_console": True})
    token = users.lasting_token(platform)
    for person in _PEOPLE:
        users.add(platform, person)
    apart = list(_compare(platform, token, "policy on", 0.9))
    (server,) = stack.ready(f"{ROUTED['name']}-kserve-(?!router)")
    node = server["spec"]["nodeName"]
    stack.up(topology={"overrides": {"keycloak": {"node_selector": {HOSTNAME_LABEL: node}}}})
    assert [pod["spec"]["nodeName"] for pod in stack.ready(r"keycloak-\d")] == [node]
    eventually(platform.new_token)
    return [*apart, *_compare(platform, token, "sharing a node", None)]


def _compare(platform: Platform, token: str, how: str, target: float | None) -> Iterator[Row]:
    idle, busy, logins = [], [], []
    for _ in range(_TURNS + 1):  # in turns, and the first only warms both up
        idle.append(_stream(platform, token))
        with _storm(platform) as rate:
            busy.append(_stream(platform, token))
        logins += rate
        time.sleep(3)
    idle_first, idle_rate = map(statistics.median, zip(*idle[1:], strict=True))
    first, rate_kept = map(statistics.median, zip(*busy[1:], strict=True))
    share = rate_kept / idle_rate
    yield Row(
        f"Tokens a second at {statistics.median(logins[1:]):.0f} logins a second, {how}",
        f"{rate_kept:.2f}",
        f"{idle_rate:.2f}",
        f"{share:.1%}",
        f">= {target:.0%}" if target else "none",
        share >= (target or 0),
    )
    times = (f"{1000 * first:.0f} ms", f"{1000 * idle_first:.0f} ms")
    yield Row(f"Time to the first token, {how}", *times, f"{first / idle_first:.2f}x", "none", met=True)


def _stream(platform: Platform, token: str) -> tuple[float, float]:
    """The seconds until the first token, and the tokens a second of the whole call."""
    url, body = f"https://{platform.domain}/v1/chat/completions", streaming(ROUTED["name"], _TOKENS)
    with platform.client(token) as client:
        began = time.monotonic()
        with client.stream("POST", url, json=body) as answer:
            events = [
                (time.monotonic() - began, line) for line in answer.raise_for_status().iter_lines() if line
            ]
    assert events[-1][1] == "data: [DONE]", events[-1]
    return events[0][0], _TOKENS / events[-1][0]


@contextmanager
def _storm(platform: Platform) -> Iterator[list[float]]:
    """Each person logs in by password, again and again. Afterwards the list holds the logins a second."""
    url = f"https://auth.{platform.domain}/realms/master/protocol/openid-connect/token"
    stopped, began, rate = threading.Event(), time.monotonic(), list[float]()

    def log_in(person: dict[str, str]) -> int:
        count, form = 0, {"grant_type": "password", "client_id": "admin-cli", **person}
        with platform.client() as client:
            while not stopped.is_set():
                client.post(url, data=form).raise_for_status()
                count += 1
        return count

    with ThreadPoolExecutor(len(_PEOPLE)) as pool:
        counts = pool.map(log_in, _PEOPLE)
        try:
            time.sleep(2)
            yield rate
        finally:
            stopped.set()
    rate.append(sum(counts) / (time.monotonic() - began))
