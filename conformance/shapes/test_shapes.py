"""A new install with high availability is healthy on every shape of the sandbox. The operators are stand-ins."""

import pytest

from node_topology.sandbox import Sandbox, charts, shapes
from tests.reference import BASE

from ..harness.stack import stack_with

# On these every node has the same role, so the manual says to choose the platform's nodes.
CHOSEN = {"eks": "worker-1", "gke": "worker-1", "openshift-compact": "cp-1"}
USABLE = sorted(set(shapes.SHAPES) - {"single-tainted"})  # no model can run on that one


@pytest.mark.parametrize("shape", USABLE)
def test_status_finds_nothing_to_do(shape, tmp_path):
    with (
        Sandbox.start(tmp_path / "sandbox", nodes=shapes.SHAPES[shape], charts=charts.stand_ins()) as sandbox,
        stack_with(sandbox.env(), tmp_path / "project") as stack,
    ):
        topology = {"platform": {"nodes": [CHOSEN[shape]]}} if shape in CHOSEN else {}
        stack.up(**BASE, high_availability=True, topology=topology)
        status = stack.cli("status", check=False)
        assert status.returncode == 0, status.stdout
