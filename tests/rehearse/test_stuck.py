"""Rehearsals of what cannot finish: an install that was given up, and a drain that a budget holds."""

import json
import sys

import pytest

from node_topology import project
from node_topology.rehearse import engine
from node_topology.rehearse.watch import PodWatch
from node_topology.sandbox import charts, shapes

pytestmark = [pytest.mark.sandbox, pytest.mark.slow]
CONFIG = {
    "metallb": {"addresses": ["192.0.2.240/29"]},
    "topology": {
        "enforcement": "strict",
        "overrides": {"keycloak": {"pod_anti_affinity": {"required": [{"topology_key": "host"}]}}},
    },
    "keycloak": {"replicas": 2},  # kept apart, and there is one platform node
}


@pytest.fixture(scope="module")
def rehearse(start_module_sandbox, tmp_path_factory):
    sandbox = start_module_sandbox(nodes=shapes.SHAPES["kubeadm-small"], charts=charts.stand_ins())
    folder = tmp_path_factory.mktemp("stuck") / "project"
    project.create(folder, CONFIG)
    sandbox.run("pulumi", "stack", "init", "dev", cwd=folder)
    with sandbox.cluster() as cluster:
        assert not engine.up(sandbox, folder, PodWatch(cluster))

    def run(*flags):
        command = [sys.executable, "-m", "node_topology", "rehearse", "--output=json", *flags]
        result = sandbox.run(*command, cwd=folder, check=False)
        return result.returncode, json.loads(result.stdout or pytest.fail(result.stderr))

    return run


def test_an_unfinished_install_would_wait_again(rehearse):
    code, found = rehearse()
    assert (code, found["up"]) == (1, "waits")
    assert [pod["component"] for pod in found["pods"] if not pod["node"]] == ["keycloak"]


def test_a_change_that_mends_it_finishes_and_its_budgets_would_hold_a_drain(rehearse):
    mended = ("--set=keycloak.replicas=1", "--set=high_availability=true")
    code, found = rehearse(*mended, "--drain=cp-1")
    assert (code, found["up"]) == (1, "finishes")
    # Under strict no replacement can start, so each budget keeps its workload's second pod.
    assert "cnpg-system" in {pod.partition("/")[0] for pod in found["blocked"]}
    assert "keycloak/keycloak-0" not in found["blocked"], "a lone pod has no budget"
