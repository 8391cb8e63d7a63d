"""The real KEDA scales a model on the requests that Prometheus counts. The file leaves the config as it found it."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ..harness import users
from ..harness.models import chat
from ..harness.waiting import eventually
from . import scenario

SERVERS = "qwen-kserve-(?!router)"
SCALED = {**scenario.CHAT, "autoscale": {"max_replicas": 2, "requests_per_replica": 2}}


def servers(stack):
    return {pod["metadata"]["uid"] for pod in stack.ready(SERVERS)}


@pytest.fixture(scope="module")
def first_replica(platform):
    before = servers(platform.stack)
    platform.serve(SCALED, scenario.EMBED)
    yield before
    platform.serve(scenario.CHAT, scenario.EMBED)


def test_turning_it_on_loses_no_replica_and_places_keda(platform, first_replica):
    assert servers(platform.stack) == first_replica
    platform.stack.assert_unchanged()
    code, report = platform.stack.command("status")
    assert code == 0, report["faults"]
    assert [pod["placed"] for pod in report["pods"] if pod["component"] == "keda"] == [True, True]
    assert platform.stack.unlisted_images() == set()


def test_a_burst_adds_a_replica_and_a_quiet_spell_removes_it_with_no_failed_call(platform, first_replica):
    stack, token = platform.stack, users.lasting_token(platform)
    burst_over, stopped, statuses = threading.Event(), threading.Event(), []

    def call(until, tokens, pause):
        while not until.wait(pause):
            statuses.append(
                platform.call("/v1/chat/completions", chat("qwen", tokens), token=token).status_code
            )

    def has(count):
        pods = [pod for pod in stack.items("v1", "pods") if re.match(SERVERS, pod["metadata"]["name"])]
        assert len(pods) == len(servers(stack)) == count

    with ThreadPoolExecutor(5) as pool:
        callers = [
            pool.submit(call, stopped, 1, 1),
            *(pool.submit(call, burst_over, 64, 0) for _ in range(4)),
        ]
        try:
            eventually(lambda: has(2), 600)
            burst_over.set()
            eventually(lambda: has(1), 600)
        finally:
            burst_over.set()
            stopped.set()
    for one in callers:
        one.result()
    assert set(statuses) == {200}
    stack.assert_unchanged()
