"""The smallest real request of each task, and what a model's whole answer to it looks like."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

from ..names import Json
from .https import Reply

_DOCUMENTS: Final = ["Hello", "Goodbye"]
_OUTPUT_KEYS: Final = ("content", "reasoning", "reasoning_content")


class NoAnswerError(Exception):
    """The reply is well formed, and is not an answer. The message says why."""


@dataclass(frozen=True)
class Task:
    path: str
    body: Json
    read: Callable[[Reply], float]
    """Returns the seconds until the model's first output. It may also raise as for JSON of another shape."""


def _chat(reply: Reply) -> float:
    first, finished = None, False
    for seconds, line in reply.lines:
        if not line.startswith(b"data:"):
            continue
        if (data := line[5:].strip()) == b"[DONE]":
            finished = True
            continue
        event = json.loads(data)
        reasons = {choice.get("finish_reason") for choice in event.get("choices", ())}
        if event.get("error") or event.get("object") == "error" or reasons & {"error", "abort"}:
            raise NoAnswerError(f"The stream reported an error: {data.decode(errors='replace')}")
        finished = finished or any(reasons)
        if first is None and any(one["delta"].get(key) for one in event["choices"] for key in _OUTPUT_KEYS):
            first = seconds
    if first is None:
        raise NoAnswerError(
            f"The reply held no generated text: {reply.body.decode(errors='replace') or 'it is empty'}"
        )
    if not finished:
        raise NoAnswerError("The stream stopped before the model had finished.")
    return first


def _embedding(reply: Reply) -> float:
    if not _are_numbers(json.loads(reply.body)["data"][0]["embedding"]):
        raise NoAnswerError("The embedding is empty, or holds something other than numbers.")
    return reply.lines[-1][0]


def _ranking(reply: Reply) -> float:
    scores = [one["relevance_score"] for one in json.loads(reply.body)["results"]]
    if len(scores) != len(_DOCUMENTS) or not _are_numbers(scores):
        raise NoAnswerError(f"The reply does not give a score to each of the {len(_DOCUMENTS)} documents.")
    return reply.lines[-1][0]


def _are_numbers(values: Any) -> bool:
    return bool(values) and all(isinstance(one, int | float) and math.isfinite(one) for one in values)


TASKS: Final = {
    "chat": Task(
        "/v1/chat/completions",
        {
            "messages": [{"role": "user", "content": "Hello"}],
            "max_tokens": 16,
            "temperature": 0,
            "stream": True,
        },
        _chat,
    ),
    "embed": Task("/v1/embeddings", {"input": "Hello"}, _embedding),
    "rerank": Task("/cohere/v2/rerank", {"query": "Hello", "documents": _DOCUMENTS}, _ranking),
}
