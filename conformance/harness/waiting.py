"""Waits for a cluster to catch up."""

import time
from collections.abc import Callable
from typing import TypeVar

import httpx2 as httpx

T = TypeVar("T")


def eventually(check: Callable[[], T], seconds: float = 240) -> T:
    """Repeat a check until it passes."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except (AssertionError, ConnectionError, httpx.TransportError):
            if time.monotonic() > deadline:
                raise
            time.sleep(1)
