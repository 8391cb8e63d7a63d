"""A steady load of calls and streams, none of which may fail while pods are replaced."""

import threading
import time
from collections.abc import Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from node_topology.names import Json

from .models import chat, streamed_tokens, streaming
from .platform import Platform
from .stack import Stack
from .waiting import eventually

_CHAT = "/v1/chat/completions"

Stream = tuple[str, float, float]
"""Its model, and when it began and ended."""


@contextmanager
def load(platform: Platform, models: Sequence[str], stream_seconds: float) -> Iterator[list[Stream]]:
    """Short calls in turn, and overlapping streams, to each model."""
    stopped = threading.Event()
    streams: list[Stream] = []
    started: list[Future[Stream]] = []
    calls: list[str] = []
    rates: dict[str, float] = {}

    def short(model: str) -> None:
        while not stopped.wait(0.5):
            answer = platform.call(_CHAT, chat(model, 1))
            assert answer.status_code == 200, (model, answer.status_code, answer.text)
            calls.append(model)

    def stream(model: str, tokens: int) -> Stream:
        began = time.time()
        assert streamed_tokens(platform.call(_CHAT, streaming(model, tokens))) == tokens
        rates[model] = tokens / (time.time() - began)
        return model, began, time.time()

    def long(model: str) -> None:
        stream(model, 16)
        while True:
            started.append(pool.submit(stream, model, int(rates[model] * stream_seconds)))
            if stopped.wait(stream_seconds / 3):
                return

    with ThreadPoolExecutor(64) as pool:
        loops = [pool.submit(loop, model) for model in models for loop in (short, long)]
        try:
            eventually(lambda: _has(started, len(models)))
            yield streams
        finally:
            stopped.set()
        for loop in loops:
            loop.result()
        streams += [one.result() for one in started]
    assert all(calls.count(model) >= 5 for model in models)
    print(f"{len(calls)} calls and {len(streams)} streams, none failed")


def _has(items: Sized, count: int) -> None:
    assert len(items) >= count


def gone(stack: Stack, pods: Sequence[Json]) -> list[float]:
    """Waits for them to go. Gives the moment at which each was deleted, rounded down to a second."""
    uids = [pod["metadata"]["uid"] for pod in pods]

    def check() -> None:
        assert not {pod["metadata"]["uid"] for pod in stack.items("v1", "pods")} & set(uids)

    eventually(check, 900)
    return [stack.deleted_at(pod) for pod in pods]


def outlived(streams: Sequence[Stream], model: str, deleted_at: float, seconds: float) -> bool:
    """Whether a stream began before a pod's deletion and ended this long after it."""
    return any(
        name == model and began < deleted_at and deleted_at + 1 < end - seconds
        for name, began, end in streams
    )
