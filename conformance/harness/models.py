"""The models of the scenarios, as a stack's config lists them, and the calls that tests send them."""

import json
from typing import Any

import httpx2 as httpx

from node_topology.names import Json

from . import disposable, idle, inference

HUB_PORT = 8800
HUB = f"http://{disposable.ADDRESS}:{HUB_PORT}"
TOKEN = "hf_opens_the_chat_model"
# Compiling takes minutes on two cores, and few CPUs are quick at 16 bits.
QUICK = ["--enforce-eager", "--dtype=float32"]
_SMALL: Json = {"cpu": 1, "memory": "6Gi", "args": QUICK, "env": {"HF_ENDPOINT": HUB}}
_CHAT: Json = {**_SMALL, "model": inference.CHAT, "hf_token": TOKEN}
_EMBED: Json = {**_SMALL, "model": inference.EMBED, "task": "embed"}

ROUTED: Json = {**_CHAT, "name": "qwen"}  # the name that the manual calls
PLAIN: Json = {**_CHAT, "name": "plain", "kind": "InferenceService"}
DIRECT: Json = {**_CHAT, "name": "direct", "router": False, "served_name": inference.CHAT}
EMBEDDERS: list[Json] = [
    {**_EMBED, "name": "embed-routed"},
    {**_EMBED, "name": "embed-direct", "router": False},
    {**_EMBED, "name": "embed-plain", "kind": "InferenceService"},
]
RERANKER: Json = {**_SMALL, "name": "rerank", "model": inference.RERANK, "task": "rerank"}
IDLE: Json = {"model": idle.NAME, "cpu": 1, "memory": "4Gi", "env": {"HF_ENDPOINT": HUB, **idle.ENV}}
"""It needs a name."""
IDLE_PLAIN: Json = {**IDLE, "kind": "InferenceService", "env": {"HF_ENDPOINT": HUB}}


def chat(model: str, tokens: int = 4, **more: Any) -> Json:
    messages = [{"role": "user", "content": "Hello"}]
    return {
        "model": model,
        "messages": messages,
        "max_tokens": tokens,
        "ignore_eos": True,
        "temperature": 0,
        **more,
    }


def streaming(model: str, tokens: int) -> Json:
    return chat(model, tokens, stream=True, stream_options={"include_usage": True})


def streamed_tokens(answer: httpx.Response) -> int:
    """How many tokens a whole stream says that it held. It fails on one that was cut."""
    assert answer.status_code == 200, (answer.status_code, answer.text[:300])
    *events, last = (line[6:] for line in answer.text.splitlines() if line.startswith("data: "))
    assert last == "[DONE]", last
    return int(json.loads(events[-1])["usage"]["completion_tokens"])
