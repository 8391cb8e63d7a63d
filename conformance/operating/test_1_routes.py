"""A client's model list and budget hold through a route and its fallback. The file leaves the config as it found it."""

import time

import pytest

from ..harness import idle
from ..harness.models import IDLE, chat
from ..harness.waiting import eventually

CHAT = "/v1/chat/completions"
FAILING = {**IDLE, "name": "failing", "router": False, "env": IDLE["env"] | idle.FAILING}
ROUTE = {"name": "backed", "models": "failing", "fallback": "qwen"}
CLIENT = {"name": "routed", "api_key": True, "models": ["backed"], "tokens_per_day": 100_000}


@pytest.fixture(scope="module")
def key(platform):
    stack = platform.stack
    before = {key: stack.config[key] for key in ("models", "clients")}
    stack.up(models=[*before["models"], FAILING], clients=[*before["clients"], CLIENT], routes=[ROUTE])
    yield stack.outputs()["clients"]["routed"]["api_key"]
    stack.up(**before, routes=[])


def test_the_fallbacks_tokens_are_charged_and_its_own_name_stays_shut(platform, key):
    def answered():
        answer = platform.call(CHAT, chat("backed"), token=key)
        assert answer.status_code == 200, answer.text
        time.sleep(1)
        return answer

    first, second = eventually(answered, 30), answered()
    assert first.json()["model"] == "qwen"
    before, after = (int(one.headers["x-ratelimit-remaining"]) for one in (first, second))
    assert before - after == first.json()["usage"]["total_tokens"]
    assert [platform.call(CHAT, chat(one), token=key).status_code for one in ("qwen", "failing")] == [
        403,
        403,
    ]
