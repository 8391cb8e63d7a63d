"""The first command that a new user runs."""

import os
import subprocess
import sys

import pytest


@pytest.mark.sandbox
def test_the_demo_places_every_pod_shows_the_diffs_and_leaves_nothing(tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "node_topology", "demo", "--offline"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    rows = [line.split() for line in result.stdout.splitlines()]
    landed = {(row[1], row[3].partition("-")[0]) for row in rows if row[-1:] == ["placed"]}
    assert landed == {("platform", "cp"), ("inference", "worker")}
    lines = [" ".join(row) for row in rows]
    assert "keycloak-server - spec.template.spec.affinity workload-class In platform (100)" in lines
    assert any(line.endswith("In inference (100); control-plane DoesNotExist (90)") for line in lines)
    assert any(line.endswith("0 to replace, 0 to delete.") for line in lines)
    assert not list(tmp_path.glob("node-topology-demo-*"))
