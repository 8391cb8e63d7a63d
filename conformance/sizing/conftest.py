import pytest

from ..harness import inference


@pytest.fixture(scope="session")
def vllm_environment(tmp_path_factory):
    """For a vLLM that asks no hub, and whose processes talk over loopback."""
    own = {"HF_HUB_OFFLINE": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    return inference.vllm_environment() | own | {"HOME": str(tmp_path_factory.mktemp("home"))}
