"""API keys, limits, CORS and the access log, through the real Envoy. The file leaves the config as it found it."""

import json
import time

import openai
import pytest

from node_topology.names import AI_GATEWAY_NAMESPACE

from ..harness import gateway
from ..harness.models import chat, streaming
from ..harness.waiting import eventually

CHAT, ORIGIN = "/v1/chat/completions", "https://chat.example.com"
IDE = {"name": "ide", "api_key": True, "models": ["qwen"], "tokens_per_day": 1_000_000}
OTHERS = [
    {"name": "hasty", "api_key": True, "requests_per_minute": 3},
    {"name": "poor", "api_key": True, "tokens_per_day": 10, "requests_per_minute": 100},
]


@pytest.fixture(scope="module")
def change(platform):
    """Applies these clients beside the scenario's, and gives their keys."""
    stack = platform.stack
    before = {key: stack.config[key] for key in ("clients", "gateways")}

    def change(*clients):
        gateways = {**before["gateways"], "cors_origins": [ORIGIN, "https://*.apps.example.com"]}
        stack.up(clients=[*before["clients"], *OTHERS, *clients], gateways=gateways)
        return {name: one.get("api_key") for name, one in stack.outputs()["clients"].items()}

    yield change
    stack.up(**before)


@pytest.fixture(scope="module")
def keys(platform, change):
    found = change(IDE)
    eventually(lambda: answers(platform, found["ide"], 200), 30)
    return found


def answers(platform, key, status):
    answer = platform.call(CHAT, chat("qwen", 1), token=key)
    assert answer.status_code == status, answer.text
    return answer


def left(platform, key):
    time.sleep(1)
    return int(platform.call(CHAT, chat("qwen", 100_000), token=key).headers["x-ratelimit-remaining"])


def test_a_key_works_in_either_header_and_only_for_its_models(platform, keys):
    url = platform.outputs["api_url"]
    with platform.client() as http:
        client = openai.OpenAI(base_url=url, api_key=keys["ide"], http_client=http, max_retries=0)
        hello = {"model": "qwen", "messages": chat("qwen")["messages"], "max_tokens": 4}
        assert client.chat.completions.create(**hello).choices[0].message.content
        assert [one.id for one in client.models.list()] == [client.models.retrieve("qwen").id]
        with pytest.raises(openai.PermissionDeniedError):
            client.embeddings.create(model="plain", input="Hello")
        for key, status in ((keys["ide"], 200), (keys["ide"][:-8] + "A" * 8, 401)):
            assert (
                http.post(f"{url}/chat/completions", json=hello, headers={"x-api-key": key}).status_code
                == status
            )


def test_a_clients_key_and_its_token_share_one_budget_that_no_header_avoids(platform, keys):
    token = platform.new_token(platform.stack.outputs()["clients"]["ide"])
    before = left(platform, keys["ide"])
    others = {"x-client-id": "poor", "x-ai-eg-limit-day": "poor", "x-ai-eg-limit-minute": "hasty"}
    used = platform.call(CHAT, chat("qwen"), token=token, headers=others).json()["usage"]["total_tokens"]
    assert left(platform, keys["ide"]) == before - used
    assert left(platform, keys["poor"]) == 10


def test_a_caller_who_hangs_up_pays_for_the_tokens_so_far(platform, keys):
    before, seen = left(platform, keys["ide"]), 0
    url = f"{platform.outputs['api_url']}/chat/completions"
    with (
        platform.client(keys["ide"]) as client,
        client.stream("POST", url, json=streaming("qwen", 500)) as answer,
    ):
        for line in filter(None, answer.iter_lines()):
            usage = json.loads(line.removeprefix("data: "))["usage"]
            if usage["completion_tokens"] >= 20:
                seen = usage["total_tokens"]
                break
    assert 20 < seen <= before - left(platform, keys["ide"]) < seen + 200


def test_a_429_says_when_the_spent_limit_starts_again(platform, keys):
    time.sleep(wait if (wait := 60 - time.time() % 60) < 30 else 0)
    for _ in range(3):
        answers(platform, keys["hasty"], 200)
    assert (
        abs(int(answers(platform, keys["hasty"], 429).headers["retry-after"]) - (60 - time.time() % 60)) < 3
    )
    answers(platform, keys["poor"], 200)
    time.sleep(1)
    wait = int(answers(platform, keys["poor"], 429).headers["retry-after"])
    assert abs(wait - (86_400 - time.time() % 86_400)) < 3


def test_only_a_listed_origin_may_call_from_a_browser(platform, keys):
    url, asked = f"{platform.outputs['api_url']}/chat/completions", "authorization,content-type"
    allowed = [ORIGIN, "https://a.apps.example.com"]
    for origin in (
        *allowed,
        f"{ORIGIN}.example.org",
        "http://a.apps.example.com",
        "https://xapps.example.com",
    ):
        with platform.client() as client:
            first = client.options(url, headers={"origin": origin, "access-control-request-headers": asked})
            refused = client.post(url, json=chat("qwen"), headers={"origin": origin})
        answered = platform.call(CHAT, chat("qwen", 1), token=keys["ide"], headers={"origin": origin})
        assert (refused.status_code, answered.status_code) == (401, 200)
        for one in (first, refused, answered):
            assert one.headers.get("access-control-allow-origin") == (origin if origin in allowed else None)
        assert first.headers.get("access-control-allow-headers") == (asked if origin in allowed else None)


def test_the_log_has_a_line_for_each_call_and_no_prompt_or_key(platform, keys):
    body = {**chat("qwen"), "messages": [{"role": "user", "content": "a-private-prompt"}]}
    key, agent = keys["ide"], f"log-{time.time()}"
    answer = platform.call(CHAT, body, token=key, headers={"user-agent": agent})
    # Not to a model, since the picker that stands in for llm-d's refuses a path with a query.
    platform.call(f"/v1/models?key={key}", token=key, headers={"user-agent": f"{agent}-query"})
    platform.call(CHAT, body, token="nonsense", headers={"user-agent": f"{agent}-2", "x-client-id": "ide"})
    line, refused = (gateway.logged(platform, one) for one in (agent, f"{agent}-2"))
    tokens = answer.json()["usage"]["total_tokens"]
    assert [line[field] for field in ("client", "model", "status", "tokens")] == ["ide", "qwen", 200, tokens]
    assert gateway.logged(platform, f"{agent}-query")["status"] == 200
    assert (refused["client"], refused["status"]) == (None, 401)
    assert not [one for one in ("a-private-prompt", key.rpartition(".")[2]) if one in gateway.log(platform)]


def test_check_tries_a_key(platform, keys):
    code, report = platform.stack.command("check")
    assert code == 0 and "api-key" in [step["step"] for step in report["steps"]]


def test_a_new_proxy_takes_keys_and_tokens_while_keycloak_is_down(platform, keys):
    tokens = [platform.new_token(), platform.new_token(platform.stack.outputs()["clients"]["ide"])]
    with gateway.keycloak_stopped(platform):
        gateway.replace_proxies(platform)
        for credential in (keys["ide"], *tokens):
            answers(platform, credential, 200)


@pytest.mark.parametrize("policy", ["securitypolicy/ai-gateway-token", "envoypatchpolicy/ai-gateway-clients"])
def test_the_loss_of_a_policy_refuses_every_call_until_up(platform, keys, policy):
    def refused():
        for key in (keys["ide"], "nonsense"):
            assert platform.call(CHAT, chat("qwen", 1), token=key).status_code in (401, 403)

    platform.stack.run("kubectl", "delete", f"--namespace={AI_GATEWAY_NAMESPACE}", policy)
    eventually(refused, 30)
    time.sleep(5)
    refused()
    platform.stack.up()
    eventually(lambda: answers(platform, keys["ide"], 200), 30)


def test_keys_overlap_only_on_request_and_an_old_one_never_comes_back(platform, change, keys):
    url = f"{platform.outputs['api_url']}/models"
    with platform.client() as client:  # its connection stays open

        def statuses(*tried):
            return [client.get(url, headers={"x-api-key": key}).status_code for key in tried]

        first, second = keys["ide"], change({**IDE, "secret_version": 2, "previous_key_version": 1})["ide"]
        assert first != second and statuses(first, second) == [200, 200]
        assert change({**IDE, "secret_version": 2})["ide"] == second
        assert statuses(first, second) == [401, 200]
        change()
        assert statuses(second, keys["poor"]) == [401, 200]
        third = change(IDE)["ide"]
        assert statuses(first, second, third) == [401, 401, 200]
