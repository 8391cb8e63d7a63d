"""The admission policy on a real API server: a node that registers is marked as `pulumi up` would mark it."""

import itertools

import pytest

from node_topology.kube.kinds import NODE
from node_topology.kube.objects import annotations_of, labels_of, taints_of
from node_topology.nodes import joining, labelling
from node_topology.policy import TopologyPolicy
from node_topology.sandbox.shapes import node
from node_topology.settings import Topology
from tests.distributions import ROWS, row_node
from tests.reference import CONTROL_PLANE

pytestmark = pytest.mark.sandbox

BOTH_CLASSES = [node("named-platform", labels={CONTROL_PLANE: ""}), node("named-inference")]
_stamps = itertools.count()


@pytest.fixture(scope="module")
def cluster(start_module_sandbox):
    with start_module_sandbox(bare=True, nodes=BOTH_CLASSES, admission_policies=True).cluster() as client:
        yield client


def registered(cluster, one):
    return cluster.create(f"{NODE.path()}?dryRun=All", one)


def marks(one):
    return labels_of(one), taints_of(one), annotations_of(one)


@pytest.fixture
def install(cluster, eventually):
    def apply(inference=None, **topology):
        stamp = {"example.com/stamp": str(next(_stamps))}
        policy = TopologyPolicy(
            topology=Topology(**topology, inference={**(inference or {}), "labels": stamp})
        )
        api = f"{joining.GROUP}/{joining.served_version(cluster)}"
        for kind, plural, spec in (
            ("Policy", "policies", joining.spec(policy.published(), policy.node_marks())),
            ("PolicyBinding", "policybindings", {"policyName": "nodes"}),
        ):
            body = {
                "apiVersion": api,
                "kind": f"MutatingAdmission{kind}",
                "metadata": {"name": "nodes"},
                "spec": spec,
            }
            cluster.apply(f"/apis/{api}/mutatingadmission{plural}/nodes", body)
        probe = node("probe", labels={"pool": "models"})
        eventually(lambda: stamp.items() <= labels_of(registered(cluster, probe)).items(), 20)
        return lambda one: labelling.after(
            [*BOTH_CLASSES, one], policy.published(), policy.node_marks(), "both"
        )[-1]

    return apply


@pytest.mark.parametrize(
    "topology",
    [
        {},
        {"enforcement": "dedicated", "platform": {"taints": [{"key": "example.com/system"}]}},
        {"platform": {"nodes": ["named-platform", "kubeadm-worker"]}},
        {"inference": {"nodes": ["named-inference"], "node_selector": {"pool": "models"}}},
    ],
)
def test_every_distributions_nodes_get_the_marks_that_up_would_give(cluster, install, topology):
    by_up = install(**topology)
    for one in (
        *map(row_node, ROWS),
        {"metadata": {"name": "bare"}},
        node("pooled", labels={"pool": "models"}),
    ):
        assert marks(registered(cluster, one)) == marks(by_up(one)), one["metadata"]["name"]


def test_a_role_that_comes_late_changes_the_class_and_nothing_else_does(cluster, install):
    by_up = install(enforcement="dedicated")
    assert labels_of(cluster.create(NODE.path(), node("late")))["workload-class"] == "inference"
    promoted = cluster.patch(NODE.path(name="late"), {"metadata": {"labels": {CONTROL_PLANE: ""}}})
    assert marks(promoted) == marks(by_up(node("late", labels={CONTROL_PLANE: ""})))

    off = TopologyPolicy(enabled=False)
    labelling.apply(cluster, off.published(), {}, "both")
    assert "workload-class" not in labels_of(cluster.get(NODE.path(name="late")))
    by_hand = node("by-hand", labels={"workload-class": "platform"})
    assert marks(registered(cluster, by_hand)) == marks(by_hand)
