"""Chat models answer through the gateway, to the manual's commands and at real sizes, and only with a token."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.docs.manual import blocks

from ..harness import inference, xds
from ..harness.models import PLAIN, ROUTED, TOKEN, chat, streamed_tokens, streaming
from ..harness.platform import DOMAIN, OWN_HOST

CHAT = "/v1/chat/completions"
MODELS = [ROUTED["name"], PLAIN["name"]]


def test_the_manuals_commands_and_its_python_client_get_an_answer(platform):
    (commands,) = [one for one in blocks("sh", "install.md") if "token_url" in one]
    reply = json.loads(platform.stack.run("bash", "-euo", "pipefail", "-c", commands).stdout)
    assert reply["choices"][0]["message"]["content"]
    env = {
        key.upper(): platform.outputs[key] for key in ("api_url", "token_url", "client_id", "client_secret")
    }
    (program,) = blocks("python", "operating.md")
    assert platform.stack.run(sys.executable, "-c", program, SSL_CERT_FILE="ca.crt", **env).stdout.strip()


@pytest.mark.parametrize("model", MODELS)
def test_chat_answers_whole_and_streamed(platform, model):
    assert platform.call(CHAT, chat(model)).json()["usage"]["completion_tokens"] == 4
    assert streamed_tokens(platform.call(CHAT, streaming(model, 8))) == 8


def test_no_container_crashed(platform):
    assert platform.stack.crashes() == {}


def test_only_the_models_pods_downloaded_it_and_with_its_token(platform):
    weights = f"{inference.CHAT}/resolve"
    downloads = [
        token
        for method, path, token in platform.hub.requests
        if method == "GET" and weights in path and path.endswith(".safetensors")
    ]
    assert downloads == [f"Bearer {TOKEN}"] * 2
    assert [pod["spec"].get("initContainers") for pod in platform.stack.ready("qwen-kserve-router")] == [
        None
    ] * 2


def test_an_unchanged_preview_is_empty_and_asks_the_hub_nothing(platform):
    before = len(platform.hub.requests)
    platform.stack.assert_unchanged()
    assert platform.hub.requests[before:] == []


@pytest.mark.parametrize("host", [DOMAIN, OWN_HOST])
def test_without_a_good_token_the_answer_is_401(platform, host):
    header, claims, signature = platform.token().split(".")
    for token in (None, "nonsense", f"{header}.{claims}.{signature[::-1]}", f"{header}.{claims}."):
        with platform.client(token) as client:
            for path in (CHAT, "/anything"):
                assert client.post(f"https://{host}{path}", json=chat("plain")).status_code == 401
            for path in ("/v1/models", "/v1/models/plain", "/anything"):
                assert client.get(f"https://{host}{path}").status_code == 401


def test_the_token_goes_no_further_than_the_gateway(platform):
    config = xds.proxy_config(platform.stack, "envoy-ai-gateway-system", "ai-gateway")
    assert {provider.get("forward", False) for provider in config.jwt["providers"].values()} == {False}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("flag", "version"), [("--http1.1", "1.1"), ("--http2", "2")])
def test_a_2_mb_prompt_is_answered(platform, tmp_path, model, flag, version):
    """The model takes 8,192 tokens, so vLLM is asked to read the end of the prompt."""
    body = {"model": model, "prompt": "word " * 420_000, "truncate_prompt_tokens": 32, "max_tokens": 1}
    (tmp_path / "body").write_text(json.dumps(body))
    (tmp_path / "ca").write_text(platform.outputs["ca_certificate"])
    command = ["curl", "-s", flag, "--cacert", f"{tmp_path}/ca", "--json", f"@{tmp_path}/body"]
    command += ["--oauth2-bearer", platform.token(), "-w", r"\n%{http_version} %{http_code}"]
    reply, _, status = platform.stack.run(*command, f"https://{DOMAIN}/v1/completions").stdout.rpartition(
        "\n"
    )
    assert status == f"{version} 200", reply
    assert json.loads(reply)["usage"]["prompt_tokens"] == 32


def test_a_request_past_the_size_limit_gets_413(platform, tmp_path):
    (tmp_path / "body").write_text(json.dumps({"model": "plain", "prompt": "x" * 51 * 2**20}))
    command = ["curl", "-sk", "--json", f"@{tmp_path}/body", "--oauth2-bearer", platform.token()]
    done = platform.stack.run(
        *command, "-w", " %{http_code}", f"https://{DOMAIN}/v1/completions", check=False
    )
    assert done.stdout.endswith(" 413")


def test_a_generation_of_over_a_minute_finishes_on_every_route(platform):
    def longest(model, host):
        tokens, took = 32, 0
        while took <= 62:
            tokens = int(tokens * 75 / took) if took else tokens
            began = time.monotonic()
            answer = platform.call(CHAT, chat(model, tokens), host)
            took = time.monotonic() - began
            assert answer.status_code == 200, (took, answer.text)
        return answer.json()["usage"]["completion_tokens"] == tokens

    with ThreadPoolExecutor() as pool:
        assert all(pool.map(longest, [*MODELS, "plain"], [DOMAIN, DOMAIN, OWN_HOST]))


def test_models_are_listed_and_described_and_a_wrong_name_or_path_gets_an_openai_error(platform):
    assert sorted(one["id"] for one in platform.call("/v1/models").json()["data"]) == sorted(MODELS)
    assert platform.call("/v1/models/qwen").json()["id"] == "qwen"
    for path, model in ((CHAT, "nobody"), ("/v1/rerank", "qwen"), ("/tokenize", "qwen")):
        answer = platform.call(path, chat(model))
        assert (answer.status_code, answer.json()["error"]["code"]) == (404, "model_not_found")


def test_a_models_own_host_serves_inference_and_nothing_else(platform):
    assert platform.call("/tokenize", {"model": "plain", "prompt": "Hello"}, OWN_HOST).json()["count"] == 1
    for path in ("/metrics", "/version", "/v1/../metrics"):
        assert platform.call(path, host=OWN_HOST).status_code == 404


def test_the_admin_console_and_the_master_realm_are_not_published(platform):
    with platform.client() as client:
        for path in ("/admin/", "/realms/master"):
            assert client.get(platform.outputs["keycloak_url"] + path).status_code == 404
