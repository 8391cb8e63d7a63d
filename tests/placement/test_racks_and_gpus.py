"""Racks, whole GPU nodes and pools, on the real scheduler."""

import pytest

from benchmarks import gpu_packing, whole_copies
from benchmarks.served import GPU, PODS, RACK, Served, cluster_of, gpu_model, gpu_node, schedule, server
from benchmarks.stage import NODES, Stage
from node_topology import workloads
from node_topology.names import CONTROL_PLANE_LABEL
from node_topology.nodes import published
from node_topology.preflight import nodes as node_checks
from node_topology.preflight.facts import Facts
from node_topology.sandbox.shapes import node
from tests.reference import gpu_pool

pytestmark = pytest.mark.sandbox

RACKS = {"rack_label": RACK}
POOL = gpu_pool("burst", 2)


@pytest.fixture(scope="module")
def stage(bare_sandbox):
    with bare_sandbox.cluster() as cluster:
        yield Stage(cluster)


def racked(**sizes):
    return [
        server(),
        *(gpu_node(f"{rack}{n}", rack=rack) for rack, size in sizes.items() for n in range(size)),
    ]


def start(stage, served, *names):
    served.label_nodes()
    return schedule(stage, [pod for name in names for copy in served.copies(name) for pod in copy])


def said(served):
    return "\n".join(("warning: " * one.warning) + str(one) for one in served.problems)


def test_a_share_of_the_seeded_clusters_places_every_copy_whole(stage):
    results = whole_copies.run(stage, range(4))
    assert (results.faults, results.whole) == ([], results.possible)
    assert results.possible > 4


def test_no_rack_with_the_room_is_refused_with_the_nearest(stage):
    model = gpu_model("large", 8, workers=3, keep_within="rack")
    with cluster_of(stage, racked(a=2, b=4, c=1), {"b0": 1}):
        assert said(Served(stage, topology=RACKS, models=[model])).startswith(
            "models[0].keep_within: a copy of large is 4 pods, and no rack has room for them. "
            "The nearest is b, with room for 3"
        )
        assert "no node has the label" in said(Served(stage, models=[model | {"keep_within": "zone"}]))
        (problem,) = node_checks.racks(Served(stage, topology={"rack_label": "example.com/rak"}).facts)
        assert (problem.warning, problem.fix) == (False, f"Did you mean {RACK}?")


def test_after_a_rack_loses_a_node_only_labels_change_and_the_copy_starts_elsewhere(stage, monkeypatch):
    config = {"topology": RACKS, "models": [gpu_model("large", 8, workers=1, keep_within="rack")]}
    with cluster_of(stage, racked(a=2, b=2)):
        first = Served(stage, **config)
        leader, worker = start(stage, first, "large").values()
        monkeypatch.setattr(published.PublishedPolicy, "read", lambda _: first.policy.published())
        monkeypatch.setattr("node_topology.preflight.changes.model_changes", lambda *_: False)
        monkeypatch.setattr(Facts, "live", lambda *_: {"metadata": {}, "spec": {}})
        assert Served(stage, **config).policy == first.policy

        stage.cluster.patch(f"{NODES}/{worker}", {"spec": {"unschedulable": True}})
        stage.cluster.delete(f"{PODS}/large-0-worker-0", {"gracePeriodSeconds": 0})
        second = Served(stage, **config)
        assert second.facts.serving_pods == first.facts.serving_pods
        assert "kubectl delete pod -n llm-services large-0-template-0" in said(second)
        stage.cluster.delete(PODS, {"gracePeriodSeconds": 0})
        assert {name[0] for name in start(stage, second, "large").values()} == {"a", "b"} - {leader[0]}


def test_a_models_replicas_take_different_racks(stage):
    with cluster_of(stage, racked(a=6, b=1, c=1), {"b0": 4, "c0": 4}):
        served = Served(stage, topology=RACKS, models=[gpu_model("m", 1, replicas=3)])
        assert sorted(name[0] for name in start(stage, served, "m").values()) == ["a", "b", "c"]


def test_packing_leaves_the_most_whole_nodes_and_keeps_replicas_apart(stage):
    single = gpu_packing.run(stage, [1], pack=True, replicated=False)
    assert single.free == single.best > 0
    replicated = gpu_packing.run(stage, [1], pack=True, racks=True)
    assert (replicated.together, replicated.pending) == (0, 0)


def test_neither_packing_nor_replicas_draw_a_model_to_an_open_platform_node(stage):
    nodes = [gpu_node("cp", 16, rack="a", **{CONTROL_PLANE_LABEL: ""}), gpu_node("w", rack="b")]
    models = [gpu_model("stray", 4, cpu=1, memory="1Gi"), gpu_model("m", 2, replicas=4)]
    with cluster_of(stage, nodes):
        served = Served(stage, topology=RACKS | {"pack_gpus": True}, models=models)
        ((stray,),) = served.copies("stray")
        schedule(stage, [stray | {"spec": stray["spec"] | {"nodeName": "cp"}}])
        assert sorted(start(stage, served, "m").values()) == ["cp", "w", "w", "w", "w"]


def test_scattered_gpus_are_named_only_when_they_are_the_cause(stage):
    with cluster_of(stage, racked(a=4), {"a0": 1, "a1": 2, "a2": 3, "a3": 4}):
        text = said(Served(stage, models=[gpu_model("large", 8)]))
        assert "22 are free in all, but they are scattered over 4 nodes" in text
        assert "rebalance --free-node --gpus 8" in text
        too_large = said(Served(stage, models=[gpu_model("large", 8, cpu=128)]))
        assert "fits on no node" in too_large and "scattered" not in too_large


def test_a_taint_for_a_nodes_condition_is_not_one_to_remove(stage):
    full = node("w", taints=["node.kubernetes.io/disk-pressure:NoSchedule"], devices={GPU: 8})
    with cluster_of(stage, [server(), full]):
        text = said(Served(stage, models=[gpu_model("m", 1)]))
        assert "goes by itself" in text and "kubectl taint" not in text


def test_a_pool_counts_up_to_its_most_nodes_and_only_for_those_who_may_use_it(stage):
    def problems(**model):
        return said(Served(stage, topology={"pools": [POOL]}, models=[gpu_model("m", 8, **model)]))

    with cluster_of(stage, [server(), node("w")]):
        assert problems(pool="burst", replicas=2) == ""
        assert "has room for only 2 of its 3 pods" in problems(pool="burst", replicas=3)
        assert "set its pool: burst" in problems()
        pool = Served(stage, topology={"pools": [POOL]}).facts.settings.topology.pools[0]
        stage.cluster.create(NODES, pool.as_node("joined"))
        assert "has room for only 2 of its 3 pods" in problems(pool="burst", replicas=3)
        served = Served(stage, topology={"pools": [POOL]}, models=[gpu_model("m", 8, pool="burst")])
        assert [*start(stage, served, "m").values()] == ["joined"]


def test_a_platform_pod_that_spills_takes_a_busy_worker_before_an_empty_spot_node(stage):
    spot = node("spot", cpu=128, labels={"karpenter.sh/capacity-type": "spot"})
    with cluster_of(stage, [server(), spot, node("lasting", cpu=4, devices={GPU: 1})]):
        served = Served(stage)
        served.label_nodes()

        def land(name):
            container = {"name": "main", "image": "synthetic", "resources": {"requests": {"cpu": "3"}}}
            spec = served.policy.placement(workloads.KEYCLOAK) | {"containers": [container]}
            return schedule(stage, [{"metadata": {"name": name}, "spec": spec}])[name]

        assert land("first") == "cp"
        stage.cluster.patch(f"{NODES}/cp", {"spec": {"unschedulable": True}})
        stage.await_nodes([spot])
        assert (land("second"), land("third")) == ("lasting", "spot")
