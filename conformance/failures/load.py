"""A steady load: every second a call and a login begin, whether or not the last ones have ended."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx2 as httpx

from ..harness.models import ROUTED
from ..harness.platform import Platform

TIMEOUT = 30


@dataclass
class Tries:
    """When each began, in seconds since the load did."""

    succeeded: list[float] = field(default_factory=list)
    failed: dict[float, str] = field(default_factory=dict)

    @property
    def outage(self) -> float:
        """Every try that began later than this succeeded."""
        return max(self.failed, default=0)

    @property
    def steady_for(self) -> float:
        return max(self.succeeded, default=0) - self.outage

    def __str__(self) -> str:
        count = len(self.succeeded) + len(self.failed)
        return f"{len(self.failed)} of {count} failed, the last of which began after {self.outage:.0f} s"


@contextmanager
def load(platform: Platform, token: str) -> Iterator[tuple[Tries, Tries]]:
    """Gives the calls and the logins. Each makes a new connection, and none is tried twice."""
    calls, logins, stopped, start = Tries(), Tries(), threading.Event(), time.monotonic()
    body = {"model": ROUTED["name"], "prompt": "Hello", "max_tokens": 1}

    def attempt(tries: Tries, send: Callable[[], httpx.Response]) -> None:
        began = round(time.monotonic() - start, 1)
        try:
            answer = send()
        except httpx.TransportError as error:
            tries.failed[began] = repr(error)
            return
        if answer.status_code == 200:
            tries.succeeded.append(began)
        else:
            tries.failed[began] = f"{answer.status_code} {answer.text[:150]}"

    def send_steadily() -> None:
        while not stopped.wait(1):
            pool.submit(
                attempt, calls, lambda: platform.call("/v1/completions", body, token=token, timeout=TIMEOUT)
            )
            pool.submit(attempt, logins, lambda: platform.login(seconds=TIMEOUT))

    with ThreadPoolExecutor(4 * TIMEOUT) as pool:
        sender = pool.submit(send_steadily)
        try:
            yield calls, logins
        finally:
            stopped.set()
            sender.result()
    print(f"Calls: {calls}. Logins: {logins}.")
    assert calls.succeeded and logins.succeeded
