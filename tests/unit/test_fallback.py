"""The choice of fallback nodes under `bounded`."""

from collections import Counter

from node_topology.kube.objects import labels_of
from node_topology.names import FALLBACK_LABEL, ZONE_LABEL
from node_topology.nodes import labelling
from node_topology.nodes.published import Layout, PublishedPolicy
from node_topology.policy import TopologyPolicy
from node_topology.sandbox.shapes import SHAPES, node
from node_topology.settings import Topology
from node_topology.workloads import DATABASE, KEYCLOAK
from tests.reference import REQUIRED

NODES = [
    *SHAPES["kubeadm"][:3],
    *(node(f"cpu-{n}", labels={ZONE_LABEL: "abc"[n % 10 // 4]}) for n in range(60)),
    *(node(f"gpu-{n}", labels={ZONE_LABEL: "d"}, devices={"nvidia.com/gpu": 8}) for n in range(30)),
    *(node(f"spot-{n}", taints=["spot:NoSchedule"]) for n in range(30)),
]


def labelled(nodes, mode="bounded"):
    policy = TopologyPolicy(topology=Topology(enforcement=mode))
    return labelling.after(nodes, policy.published(), policy.node_marks(), "both")


def members(nodes):
    return {
        one["metadata"]["name"]: labels_of(one).get(ZONE_LABEL)
        for one in nodes
        if FALLBACK_LABEL in labels_of(one)
    }


def test_members_are_plain_workers_spread_over_the_zones_whatever_the_order():
    chosen = members(labelled(NODES))
    assert Counter(chosen.values()) == {"a": 4, "b": 4, "c": 4}
    assert members(labelled(NODES[::-1])) == chosen


def test_accelerators_come_before_nodes_that_would_refuse_the_pods():
    assert {name[:3] for name in members(labelled([*NODES[:5], *NODES[63:]]))} == {"cpu", "gpu"}


def test_only_a_member_that_leaves_is_replaced_and_another_mode_removes_the_label():
    nodes = labelled(NODES)
    before = members(nodes)
    assert members(labelled([*nodes, *(node(f"new-{n}") for n in range(50))])) == before
    gone = min(before)
    after = members(labelled([one for one in nodes if one["metadata"]["name"] != gone]))
    assert len(after.keys() - before.keys()) == 1 and before.keys() - after.keys() == {gone}
    assert members(labelled(nodes, "soft")) == {}


def test_a_database_that_has_spilled_elsewhere_is_not_bounded():
    def required(workload, **layout):
        policy = TopologyPolicy(topology=Topology(enforcement="bounded"), layout=Layout(**layout))
        return REQUIRED in policy.placement(workload)["affinity"]["nodeAffinity"]

    assert required(DATABASE) and required(KEYCLOAK, database_outside=True)
    assert not required(DATABASE, database_outside=True) and not required("inference")


def test_a_layout_that_the_first_release_published_is_read():
    text = (
        '{"enabled": true, "enforcement": "soft", "high_availability": false, '
        '"inference": {"node_selector": {}, "nodes": []}, "platform": {"node_selector": {}, "nodes": []}, '
        '"layout": {"platform_outside_control_plane": false, "several_platform_nodes": true}}'
    )
    assert PublishedPolicy.from_text(text) == PublishedPolicy()
