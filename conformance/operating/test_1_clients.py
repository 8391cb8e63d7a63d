"""Through the real Envoy, each client reaches its own models within its own budget, and no further."""

import sys
import time

import pytest

from tests.docs.manual import blocks

from ..harness import users
from ..harness.models import chat
from ..harness.platform import DOMAIN, OWN_HOST
from ..harness.waiting import eventually
from . import scenario

CHAT, EMBEDDINGS = "/v1/chat/completions", "/v1/embeddings"
EMBED = {"model": "plain", "input": "Hello"}


@pytest.fixture
def tokens(platform):
    return {name: platform.new_token(one) for name, one in platform.stack.outputs()["clients"].items()}


def call(platform, token, path, body=None, host=DOMAIN, headers=None):
    return platform.call(path, body, host, token, headers=headers)


def left(platform, token):
    """Of the budget. A call that the model refuses costs nothing."""
    time.sleep(1)
    answer = call(platform, token, CHAT, chat("qwen", 100_000))
    return int(answer.headers["x-ratelimit-remaining"])


def test_an_allowed_model_answers_and_another_gets_403(platform, tokens):
    assert call(platform, tokens["search"], EMBEDDINGS, EMBED).status_code == 200
    assert call(platform, tokens["search"], "/v1/models/plain").status_code == 200
    assert call(platform, tokens["search"], CHAT, chat("qwen")).status_code == 403
    assert call(platform, tokens["lavish"], CHAT, chat("qwen")).status_code == 200
    assert call(platform, "nonsense", CHAT, chat("qwen")).status_code == 401


def test_the_stacks_own_client_still_calls_everything(platform):
    assert platform.call(CHAT, chat("qwen")).status_code == 200
    assert platform.call(EMBEDDINGS, EMBED, OWN_HOST).status_code == 200
    platform.stack.cli("check")


def test_no_header_route_or_host_opens_another_model(platform, tokens):
    (server,) = platform.stack.ready("qwen-kserve-(?!router)")
    claims = {"x-ai-eg-model": "plain", "x-client-id": "lavish"}
    assert call(platform, tokens["search"], CHAT, chat("qwen"), headers=claims).status_code == 403
    for name in ("search", "frugal"):  # these routes count no tokens
        assert call(platform, tokens[name], EMBEDDINGS, EMBED, OWN_HOST, claims).status_code == 403
        assert call(platform, tokens[name], "/llm-services/qwen/v1/models", headers=claims).status_code == 403
    elsewhere = {"x-gateway-destination-endpoint": f"{server['status']['podIP']}:8000"}
    assert call(platform, tokens["search"], EMBEDDINGS, EMBED, headers=elsewhere).json()["model"] == "plain"
    assert call(platform, tokens["search"], CHAT, {**chat("qwen"), "Model": "plain"}).status_code in (
        403,
        404,
    )


def test_every_kind_of_reply_is_charged_and_a_spent_budget_gets_429_while_others_go_on(platform):
    time.sleep(wait if (wait := 3600 - time.time() % 3600) < 120 else 0)  # the count starts again on the hour
    clients = platform.stack.outputs()["clients"]
    frugal, lavish = (platform.new_token(clients[name]) for name in ("frugal", "lavish"))
    completion = {"model": "qwen", "prompt": "Hello", "max_tokens": 8, "ignore_eos": True, "stream": True}
    quiet = {"stream": True, "stream_options": {"include_usage": False}}
    before, others = left(platform, frugal), left(platform, lavish)
    for path, body, least in (
        (CHAT, chat("qwen", 8), 8),
        (CHAT, chat("qwen", 8, **quiet), 8),
        ("/v1/completions", completion, 8),
        ("/v1/responses", {"model": "qwen", "input": "Hello", "max_output_tokens": 16, "stream": True}, 8),
        (EMBEDDINGS, EMBED, 1),
    ):
        answer = call(platform, frugal, path, body, headers={"x-client-id": "lavish"})
        assert answer.status_code == 200, answer.text
        now = left(platform, frugal)
        assert before - now >= least, (path, body)
        before = now
    assert left(platform, lavish) == others

    assert call(platform, frugal, EMBEDDINGS, {**EMBED, "input": ["word " * 200] * 2}).status_code == 200
    time.sleep(1)
    assert call(platform, frugal, CHAT, chat("qwen"), headers={"x-client-id": "lavish"}).status_code == 429
    assert call(platform, frugal, EMBEDDINGS, EMBED).status_code == 429
    assert call(platform, lavish, CHAT, chat("qwen")).status_code == 200
    assert platform.call(CHAT, chat("qwen")).status_code == 200


def test_the_manuals_client_gets_an_answer(platform):
    (program,) = blocks("python", "operating.md")
    client = platform.stack.outputs()["clients"]["lavish"]
    env = {
        "API_URL": platform.outputs["api_url"],
        "TOKEN_URL": platform.outputs["token_url"],
        "CLIENT_ID": client["client_id"],
        "CLIENT_SECRET": client["client_secret"],
        "SSL_CERT_FILE": "ca.crt",
    }
    platform.stack.run("sh", "-c", "pulumi stack output ca_certificate > ca.crt")
    assert platform.stack.run(sys.executable, "-c", program, **env).stdout.strip()


def test_one_up_rotates_a_secret_and_shuts_a_removed_client_out(platform):
    stack, before = platform.stack, platform.stack.outputs()["clients"]
    search, _, lavish = scenario.CLIENTS
    unexpired = platform.new_token(before["frugal"])
    stack.up(clients=[{**search, "secret_version": 2}, lavish])
    after = stack.outputs()["clients"]

    def refused():
        assert call(platform, unexpired, CHAT, chat("qwen")).status_code == 403

    eventually(refused, 20)
    assert after.keys() == {"search", "lavish"} and after["lavish"] == before["lavish"]
    for gone in ("search", "frugal"):
        assert platform.login(before[gone]).status_code == 401
    assert call(platform, platform.new_token(after["search"]), EMBEDDINGS, EMBED).status_code == 200
    assert left(platform, platform.new_token(after["lavish"])) > 1_000_000 - scenario.BUDGET
    listed = users.as_admin(platform, "GET", "realms/inference/clients").json()
    assert "frugal" not in {one["clientId"] for one in listed}
