"""One cluster and one stack for the whole suite. Files run in the order of their numbers, and the stack
moves on as they do, but each test can also be run alone."""

import os
from pathlib import Path

import pytest

from node_topology.kube.kinds import NAMESPACE
from node_topology.names import LLM_NAMESPACE

from . import scenario
from .harness.real import real_sandbox
from .harness.stack import stack_on

pytest.register_assert_rewrite("conformance.placement")


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    if not os.environ.get("CHARTS"):
        pytest.fail("Run the suite with `make conformance`.")
    folder = tmp_path_factory.mktemp("real")
    with real_sandbox(folder, Path(os.environ["CHARTS"]), scenario.NODES) as started:
        yield started


@pytest.fixture(scope="session")
def stack(real, tmp_path_factory):
    """The platform after its first `pulumi up`."""
    with stack_on(real.sandbox, tmp_path_factory.mktemp("project")) as made:
        # The scenario has a model with workers.
        labels = {"pod-security.kubernetes.io/enforce": "privileged"}
        made.cluster.create(NAMESPACE.path(), {"metadata": {"name": LLM_NAMESPACE, "labels": labels}})
        made.up(**scenario.CONFIG)
        yield made


def pytest_terminal_summary(terminalreporter, exitstatus):
    if exitstatus == pytest.ExitCode.TESTS_FAILED:
        terminalreporter.line("Each real program's log is in pytest's temporary folder: real0/pods/*/log")
