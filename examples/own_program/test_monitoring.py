"""Run `pytest` in this folder. It needs no cluster and no Pulumi CLI."""

import pulumi
import pytest
from monitoring import deploy

from node_topology.policy import TopologyPolicy

NODES = [
    {"metadata": {"name": "server", "labels": {"node-role.kubernetes.io/control-plane": ""}}},
    {"metadata": {"name": "worker"}},
]


class Recorder(pulumi.runtime.Mocks):
    def __init__(self):
        self.inputs = {}

    def new_resource(self, args):
        self.inputs[args.name] = args.inputs
        return args.name, args.inputs

    def call(self, args):
        return {}


@pytest.mark.parametrize("enabled", [True, False])
def test_monitoring_follows_the_policy(enabled):
    recorder = Recorder()
    pulumi.runtime.set_mocks(recorder, preview=False)
    pulumi.runtime.test(lambda: deploy(TopologyPolicy(enabled=enabled), NODES))()

    values = recorder.inputs["prometheus-release"]["values"]
    assert ("affinity" in values["server"]) is enabled
    assert "affinity" not in values["prometheus-node-exporter"]
    assert ("affinity" in recorder.inputs["grafana"]["spec"]["template"]["spec"]) is enabled
    assert ("server" in recorder.inputs["labels-nodes"]["changes"]) is enabled
