"""A first `up` where each pod takes 20 s to start, so that the longest chain of waits decides."""

from collections.abc import Iterator

from . import install_speed
from .report import Row


def measure() -> Iterator[Row]:
    return install_speed.measure(start_seconds=20)
