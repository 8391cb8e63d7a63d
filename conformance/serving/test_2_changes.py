"""No call fails while the platform changes under a steady load, and streams in flight finish."""

import pytest

from node_topology.kube.kinds import POD
from node_topology.serving.vllm import PRE_STOP_SECONDS

from ..harness import inference
from ..harness.models import DIRECT, PLAIN, ROUTED, chat, streamed_tokens, streaming
from ..harness.streams import gone, load, outlived
from ..harness.waiting import eventually

CHAT = "/v1/chat/completions"
CHANGED = [{**model, "model": f"{model['model']}:v2"} for model in (ROUTED, PLAIN)]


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
