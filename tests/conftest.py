"""Fixtures that start sandboxes. Tests that use one carry `@pytest.mark.sandbox`.

Sandboxes here are offline, so that a run is the same everywhere. `CHARTS` names the real charts.
"""

import os
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from node_topology.sandbox import Sandbox, charts

os.environ["NODE_TOPOLOGY_OFFLINE"] = "1"  # no test asks the real Hugging Face hub
# A run in the background inherits an ignored Ctrl-C, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def real_charts():
    """The folder of real charts, or None."""
    return Path(os.environ["CHARTS"]).resolve() if os.environ.get("CHARTS") else None


def _starter(tmp_path_factory, real_charts):
    with ExitStack() as stack:

        def start(**options):
            options = {"offline": True, "charts": real_charts or charts.stand_ins(), **options}
            return stack.enter_context(Sandbox.start(tmp_path_factory.mktemp("sandbox"), **options))

        yield start


@pytest.fixture
def start_sandbox(tmp_path_factory, real_charts):
    """Takes the options of `Sandbox.start`. What it starts ends with the test."""
    yield from _starter(tmp_path_factory, real_charts)


@pytest.fixture(scope="module")
def start_module_sandbox(tmp_path_factory, real_charts):
    """The same, for sandboxes that a module's tests share."""
    yield from _starter(tmp_path_factory, real_charts)


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    """The default shape with Pulumi, charts and stand-in operators, shared by a module."""
    return start_module_sandbox()


@pytest.fixture(scope="module")
def bare_sandbox(start_module_sandbox):
    """The default shape with only the kubelet and volume stand-ins, shared by a module."""
    return start_module_sandbox(bare=True)


@pytest.fixture(scope="session")
def eventually():
    """Calls a function until its answer is true, and returns that. The limit only ends a hang."""

    def wait(probe, seconds=120):
        deadline = time.monotonic() + seconds
        while not (answer := probe()):
            assert time.monotonic() < deadline, f"still {answer!r} after {seconds} s"
            time.sleep(0.05)
        return answer

    return wait
