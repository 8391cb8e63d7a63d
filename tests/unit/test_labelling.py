from node_topology import settings
from node_topology.kube.objects import labels_of, taints_of
from node_topology.nodes import labelling
from node_topology.policy import TopologyPolicy
from node_topology.sandbox.shapes import node
from tests.reference import CONTROL_PLANE

CP = node("cp", labels={CONTROL_PLANE: ""})
THEIRS = {"key": "theirs", "effect": "NoSchedule"}
OURS = {"key": "workload-class", "value": "inference", "effect": "NoSchedule"}


def after(nodes, step="both", **config):
    policy = TopologyPolicy.from_settings(settings.load(config))
    return labelling.after(nodes, policy.published(), policy.node_marks(), step)


def classes(nodes):
    return [labels_of(one).get("workload-class") for one in nodes]


def test_labelling_is_idempotent_and_says_what_changes():
    before = [CP, node("w")]
    once = after(before)
    assert labelling.changes(before, once) == {"cp": "none -> platform", "w": "none -> inference"}
    assert labelling.changes(once, after(once)) == {}


def test_a_label_that_the_config_displaced_comes_back():
    nodes = [
        CP,
        node("w", labels={"workload-class": "platform"}),
        node("v", labels={"workload-class": "inference"}),
    ]
    chosen = after(nodes, topology={"inference": {"nodes": ["w"]}})
    assert classes(chosen) == ["platform", "inference", "inference"]
    assert classes(after(chosen)) == ["platform", "platform", "inference"]
    assert classes(after(chosen, node_topology_enabled=False)) == [None, "platform", "inference"]


def test_a_label_that_someone_overwrote_is_theirs():
    nodes = after([CP, node("w"), node("v")])
    labels_of(nodes[1])["workload-class"] = "platform"
    assert classes(after(after(nodes), node_topology_enabled=False)) == [None, "platform", None]


def test_labels_stay_when_a_class_empties():
    assert classes(after(after([CP, node("w")])[:1])) == ["platform"]


def test_taints_come_last_and_go_first_and_labels_the_other_way_round():
    dedicated, nodes = {"topology": {"enforcement": "dedicated"}}, [CP, node("w", taints=[THEIRS])]
    opened = after(nodes, "open", **dedicated)
    assert (classes(opened), taints_of(opened[1])) == (["platform", "inference"], [THEIRS])
    closed = after(opened, "close", **dedicated)
    assert taints_of(closed[1]) == [THEIRS, OURS]
    leaving = after(closed, "open", node_topology_enabled=False)
    assert (classes(leaving), taints_of(leaving[1])) == (["platform", "inference"], [THEIRS])
    assert classes(after(leaving, "close", node_topology_enabled=False)) == [None, None]


def test_the_same_taint_set_by_someone_else_is_never_removed():
    nodes = after([CP, node("w", taints=[OURS])], topology={"enforcement": "dedicated"})
    assert taints_of(after(nodes)[1]) == [OURS]
