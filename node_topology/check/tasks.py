"""The smallest real request of each task, and what a model's answer to it looks like."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Final

from ..names import Json


@dataclass(frozen=True)
class Task:
    path: str
    body: Json
    answered: Callable[[Iterable[bytes]], bool]
    """Reads the reply's lines as far as the model's first output. It may raise on a reply of another shape."""


def _has_a_token(lines: Iterable[bytes]) -> bool:
    events = (
        json.loads(line[5:]) for line in lines if line.startswith(b"data:") and b"[DONE]" not in line[:12]
    )
    deltas = (choice["delta"] for event in events for choice in event["choices"])
    return any(delta.get(key) for delta in deltas for key in ("content", "reasoning", "reasoning_content"))


TASKS: Final = {
    "chat": Task(
        "/v1/chat/completions",
        {
            "messages": [{"role": "user", "content": "Hello"}],
            "max_tokens": 16,
            "temperature": 0,
            "stream": True,
        },
        _has_a_token,
    ),
    "embed": Task(
        "/v1/embeddings",
        {"input": "Hello"},
        lambda lines: bool(json.loads(b"".join(lines))["data"][0]["embedding"]),
    ),
    "rerank": Task(
        "/cohere/v2/rerank",
        {"query": "Hello", "documents": ["Hello", "Goodbye"]},
        lambda lines: bool(json.loads(b"".join(lines))["results"]),
    ),
}
