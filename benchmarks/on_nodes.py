"""Runs a benchmark's function beside new real nodes, with what the conformance suite needs to start them."""

import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from conformance.harness import launch
from conformance.harness.platform import Platform, empty
from conformance.nodes.options import Options

T = TypeVar("T")


def run(work: Callable[[Platform], T], options: Options | None = None) -> T:
    """`work` gets a new stack on an empty cluster. It runs in the cluster's namespaces, so it must be picklable."""
    charts = launch.real_charts(Path(given) if (given := os.environ.get("CHARTS")) else None)
    env = launch.check(None) | {"CHARTS": str(charts)}
    with tempfile.TemporaryDirectory() as scratch:
        exchange = Path(scratch, "work")
        exchange.write_bytes(pickle.dumps(work))
        if launch.run([sys.executable, "-m", __name__, str(exchange)], options or Options(), env, None):
            sys.exit("The benchmark failed on the nodes.")
        return cast(T, pickle.loads(exchange.read_bytes()))


def _inside(exchange: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, empty(Path(scratch)) as platform:
        exchange.write_bytes(pickle.dumps(pickle.loads(exchange.read_bytes())(platform)))


if __name__ == "__main__":
    _inside(Path(sys.argv[1]))
