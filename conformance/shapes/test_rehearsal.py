"""`rehearse` foretells where the pods of clients' budgets, backups and monitoring land."""

import os
from pathlib import Path

from node_topology.sandbox import Sandbox
from tests.reference import OPERATED

from ..harness.stack import stack_with


def test_a_rehearsal_has_the_pods_of_every_optional_service(tmp_path):
    with (
        Sandbox.start(tmp_path / "sandbox", charts=Path(os.environ["CHARTS"]), offline=True) as sandbox,
        stack_with(sandbox.env(), tmp_path / "project") as stack,
        stack.edited(OPERATED),
    ):
        code, outcome = stack.command("rehearse")
    assert code == 0, outcome
    for component in (
        "rate_limit",
        "rate_limit_store",
        "barman_cloud",
        "monitoring_prometheus",
        "monitoring_grafana",
    ):
        assert f"'{component}'" in str(outcome)
