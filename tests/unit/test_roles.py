import pytest

from node_topology.nodes.roles import NodeChoice, classify
from node_topology.sandbox.shapes import SHAPES, node
from tests.distributions import ROWS, row_node

ANY = NodeChoice()


@pytest.mark.parametrize("name", ROWS)
def test_each_role_gets_its_class(name):
    assert classify([row_node(name), *SHAPES["kubeadm"]], ANY, ANY).by_node[name] == ROWS[name][2]


@pytest.mark.parametrize(
    ("shape", "empty"), [("single", "inference"), ("openshift-compact", "inference"), ("eks", "platform")]
)
def test_where_a_class_would_be_empty_no_node_has_one(shape, empty):
    classes = classify(SHAPES[shape], ANY, ANY)
    assert classes.empty == (empty,)
    assert set(classes.by_node.values()) == {None}


def test_the_config_comes_before_a_label_and_a_label_before_the_role():
    by_hand = {"workload-class": "platform"}
    nodes = [
        node("a", labels=by_hand),
        node("b", labels=by_hand),
        node("c", labels={"workload-class": "batch"}),
    ]
    assert classify(nodes, ANY, NodeChoice(("a",))).by_node == {"a": "inference", "b": "platform", "c": None}


def test_choosing_platform_nodes_makes_workers_only_of_servers_that_models_can_use():
    compact = classify(SHAPES["openshift-compact"], NodeChoice(("cp-1",)), ANY)
    assert compact.members("inference") == ["cp-2", "cp-3"]
    tainted = classify(
        SHAPES["kubeadm"], NodeChoice(node_selector={"kubernetes.io/hostname": "worker-1"}), ANY
    )
    assert (tainted.members("platform"), tainted.members("inference")) == (
        ["worker-1"],
        ["worker-2", "worker-3"],
    )
