"""One stack with racks, packing and a pool, on the real engine and scheduler."""

import threading

import pytest

from benchmarks.served import RACK, gpu_model, gpu_node
from node_topology.kube.kinds import NODE
from node_topology.kube.objects import labels_of
from node_topology.rebalance import Goal, free_node
from node_topology.sandbox.shapes import SHAPES
from node_topology.settings.pools import Pool
from tests.reference import BASE, gpu_pool
from tests.stack.project import Project

pytestmark = [pytest.mark.sandbox, pytest.mark.slow]

POOL = gpu_pool("burst", 1)
CONFIG = {
    **BASE,
    "preflight": {"check_size": False},
    "topology": {"rack_label": RACK, "pack_gpus": True, "pools": [POOL]},
    "models": [
        gpu_model("large", 8, workers=1, replicas=2, keep_within="rack"),
        gpu_model("small", 1, gpu_product="small"),
        gpu_model("pooled", 8, pool="burst"),
    ],
}


def test_copies_are_whole_and_no_node_restarts_a_model(start_sandbox, tmp_path, eventually):
    large = [gpu_node(name, rack=name[0]) for name in ("a1", "a2", "a3", "b1", "c1", "c2")]
    small = [gpu_node(name, 2, rack="d", **{"nvidia.com/gpu.product": "small"}) for name in ("d1", "d2")]
    sandbox = start_sandbox(nodes=[*SHAPES["kubeadm"][:3], *large, *small])
    with sandbox.cluster() as cluster:
        project = Project(sandbox, cluster, tmp_path)

        def autoscale():
            eventually(lambda: project.pods("pooled"), 600)
            cluster.create(NODE.path(), Pool.model_validate(POOL).as_node("joined"))

        def serving():
            pods = (pod for name in ("large", "small", "pooled") for pod in project.pods(name))
            return {pod["metadata"]["uid"]: pod["node"] for pod in pods}

        threading.Thread(target=autoscale, daemon=True).start()
        project.up(CONFIG)
        copies = {
            (labels_of(pod)["leaderworkerset.sigs.k8s.io/group-index"], pod["node"][0])
            for pod in project.pods("large")
        }
        assert sorted(rack for _, rack in copies) == ["a", "c"]
        assert labels_of(project.nodes()["b1"])["place.node-topology/large"] == "none"

        before = serving()
        cluster.create(NODE.path(), gpu_node("b2", rack="b"))
        project.up()
        assert serving() == before
        assert labels_of(project.nodes()["b1"])["place.node-topology/large"] != "none"
        assert not project.planned()

        # The only replica of an LLMInferenceService leaves for the other node, which must be in use.
        ((pod,),) = [project.pods("small")]
        other = "d1" if pod["node"] == "d2" else "d2"
        container = {"name": "main", "image": "synthetic", "resources": {"limits": {"nvidia.com/gpu": 1}}}
        neighbour = {
            "metadata": {"name": "neighbour"},
            "spec": {"nodeName": other, "containers": [container]},
        }
        cluster.create("/api/v1/namespaces/kube-system/pods", neighbour)
        (move,) = free_node(cluster, Goal(pod["node"]), timeout=120).moves
        assert (move.method, move.result, move.to) == ("rollout", "moved", other)
        assert not project.planned()
