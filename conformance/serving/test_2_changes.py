"""No call fails while the platform changes under a steady load, and streams in flight finish."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from node_topology.kube.kinds import POD
from node_topology.serving.vllm import PRE_STOP_SECONDS

from ..harness import inference
from ..harness.models import DIRECT, PLAIN, ROUTED, chat, streamed_tokens, streaming
from ..harness.waiting import eventually

CHAT = "/v1/chat/completions"
CHANGED = [{**model, "model": f"{model['model']}:v2"} for model in (ROUTED, PLAIN)]


@contextmanager
def load(platform, models, stream_seconds):
    """Short calls in turn, and overlapping streams, to each model. Gives each stream's model, start and end."""
    stopped, streams, calls = threading.Event(), [], []
    rates = {}

    def short(model):
        while not stopped.wait(0.5):
            answer = platform.call(CHAT, chat(model, 1))
            assert answer.status_code == 200, (model, answer.status_code, answer.text)
            calls.append(model)

    def stream(model, tokens):
        began = time.time()
        assert streamed_tokens(platform.call(CHAT, streaming(model, tokens))) == tokens
        rates[model] = tokens / (time.time() - began)
        return model, began, time.time()

    def long(model):
        stream(model, 16)
        while True:
            started.append(pool.submit(stream, model, int(rates[model] * stream_seconds)))
            if stopped.wait(stream_seconds / 3):
                return

    with ThreadPoolExecutor(64) as pool:
        started = []
        loops = [pool.submit(loop, model) for model in models for loop in (short, long)]
        try:
            eventually(lambda: _has(started, len(models)))
            yield streams
        finally:
            stopped.set()
        for loop in loops:
            loop.result()
        streams += [one.result() for one in started]
    assert all(calls.count(model) >= 5 for model in models)
    print(f"{len(calls)} calls and {len(streams)} streams, none failed")


def _has(items, count):
    assert len(items) >= count


def gone(stack, pods):
    """Waits for them to go. Gives the moment at which each was deleted, rounded down to a second."""
    uids = [pod["metadata"]["uid"] for pod in pods]

    def check():
        assert not {pod["metadata"]["uid"] for pod in stack.items("v1", "pods")} & set(uids)

    eventually(check, 900)
    return [stack.deleted_at(pod) for pod in pods]


def outlived(streams, model, deleted_at, seconds):
    """Whether a stream began before a pod's deletion and ended this long after it."""
    return any(
        name == model and began < deleted_at and deleted_at + 1 < end - seconds
        for name, began, end in streams
    )


def names(pods):
    return [pod["metadata"]["name"] for pod in pods]


@pytest.mark.parametrize("prefix", ["qwen-kserve-router", "envoy-envoy-ai-gateway"])
def test_each_router_and_each_proxy_can_be_deleted(platform, prefix):
    def two():
        pods = stack.ready(prefix)
        assert len(pods) == 2
        return pods

    stack, deletions = platform.stack, []
    with load(platform, ["qwen"], 20) as streams:
        for pod in eventually(two):
            stack.cluster.delete(POD.path(pod["metadata"]["namespace"], pod["metadata"]["name"]))
            deletions += gone(stack, [pod])
            eventually(two)
    assert all(outlived(streams, "qwen", moment, 1) for moment in deletions)
    # Envoy Gateway's hook waits for the whole drain, and is then reported as failed if that took over ten seconds.
    failed = [one for one in stack.items("v1", "events") if one.get("reason") == "FailedPreStopHook"]
    assert {one["involvedObject"]["fieldPath"] for one in failed} <= {"spec.containers{envoy}"}
    assert "preStop" not in stack.cli("status", check=False).stdout


def test_both_kinds_move_to_a_new_revision_while_a_model_is_added(platform):
    stack = platform.stack
    routers = stack.ready("qwen-kserve-router")
    old = {name: stack.ready(f"{name}-(?!kserve-router)") for name in ("qwen", "plain")}
    with load(platform, list(old), 45) as streams:
        platform.serve(*CHANGED, DIRECT)
        deletions = {name: gone(stack, pods) for name, pods in old.items()}
    assert all(outlived(streams, name, moment, PRE_STOP_SECONDS + 1) for name, (moment,) in deletions.items())
    assert names(stack.ready("qwen-kserve-router")) == names(routers)
    assert f"/api/models/{inference.CHAT}/revision/v2" in {path for _, path, _ in platform.hub.requests}


def test_the_added_model_answers_with_no_router(platform):
    platform.serve(*CHANGED, DIRECT)
    assert platform.call(CHAT, chat(inference.CHAT)).json()["usage"]["completion_tokens"] == 4
    assert streamed_tokens(platform.call(CHAT, streaming(inference.CHAT, 8))) == 8
    assert platform.call(f"/v1/models/{inference.CHAT}").json()["id"] == inference.CHAT
