"""Without `high_availability` too, the gateway's address stays on its node when the proxy leaves it."""

from ..harness import gateway
from ..harness.streams import gone, load, outlived


def test_the_only_proxy_moves_to_another_node_and_fails_no_call(platform):
    (pod,) = platform.stack.ready("envoy-envoy-ai-gateway")
    with load(platform, ["qwen"], 20) as streams:
        gateway.move_proxy(platform, pod)
        (deleted_at,) = gone(platform.stack, [pod])
    assert outlived(streams, "qwen", deleted_at, 1)
