"""Pools grow in a rehearsal, for the pods that the real scheduler refuses."""

import json
import sys

import pytest

from node_topology import project
from node_topology.kube.kinds import POD
from node_topology.kube.objects import node_of
from node_topology.rehearse.autoscaler import Autoscaler
from node_topology.rehearse.watch import PodWatch
from node_topology.sandbox import charts, shapes
from node_topology.settings import load
from tests.audit.build import REQUIRED, siblings
from tests.reference import BASE, gpu_pool

pytestmark = pytest.mark.sandbox
SPOT = gpu_pool("spot", 3)
CONFIG = {**BASE, "topology": {"enforcement": "strict", "pools": [SPOT]}}


def test_a_pool_gets_the_nodes_that_its_pods_need_and_no_more_than_its_limit(start_sandbox):
    with start_sandbox(bare=True, nodes=shapes.SHAPES["kubeadm-small"]).cluster() as cluster:
        pods = PodWatch(cluster)
        autoscaler = Autoscaler(cluster, pods, load(CONFIG))

        def run(app, count, gpus, *, tolerates=True, **more):
            container = {"name": "a", "image": "a", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
            spec = {"containers": [container], "tolerations": [{"operator": "Exists"}] * tolerates, **more}
            for number in range(count):
                metadata = {"name": f"{app}-{number}", "labels": {"app": app}}
                cluster.create(POD.path("default"), {"metadata": metadata, "spec": spec})

        def pending():
            pods.settle(1.5, meanwhile=autoscaler.grow)
            return sorted(pod["metadata"]["labels"]["app"] for pod in pods.all() if not node_of(pod))

        run("intolerant", 1, 1, tolerates=False)
        run("huge", 1, 9)
        run("small", 4, 2, nodeSelector={"workload-class": "inference"})
        assert (pending(), autoscaler.added()) == (["huge", "intolerant"], {"spot-new-1": "spot"})
        run("apart", 3, 1, affinity={"podAntiAffinity": {REQUIRED: [siblings("apart")]}})
        assert (pending(), len(autoscaler.added())) == (["apart", "huge", "intolerant"], 3)


@pytest.mark.slow
def test_a_first_install_grows_a_pool_from_zero(start_sandbox, tmp_path):
    sandbox = start_sandbox(nodes=shapes.SHAPES["kubeadm-small"], charts=charts.stand_ins())
    model = {
        "name": "big",
        "kind": "InferenceService",
        "model": "a/b",
        "gpus": 4,
        "replicas": 3,
        "pool": "spot",
    }
    project.create(tmp_path / "project", {**CONFIG, "models": [model]})
    command = [sys.executable, "-m", "node_topology", "rehearse", "--output=json"]
    result = sandbox.run(*command, cwd=tmp_path / "project", check=False)
    found = json.loads(result.stdout or pytest.fail(result.stderr))
    assert (result.returncode, found["up"]) == (0, "finishes")
    added = {one["node"] for one in found["added_nodes"]}
    assert {pod["node"] for pod in found["pods"] if pod["component"] == "big"} == added
    assert added == {"spot-new-1", "spot-new-2"}
