"""What of a real cluster goes into its copy."""

import json

import pytest

from benchmarks import large_cluster
from node_topology.names import HOSTNAME_LABEL, ZONE_LABEL
from node_topology.rehearse import copies, other_pods, outcome
from node_topology.scheduler.scheduling import pod_requests

OWNER = {"kind": "Namespace", "name": "kube-system"}


def pod(name, node, replica_set="web-1", **spec):
    owner = {"kind": "ReplicaSet", "name": replica_set, "uid": replica_set, "controller": True}
    labels = {"pod-template-hash": replica_set.rpartition("-")[2]}
    metadata = {"namespace": "shop", "name": name, "uid": name, "labels": labels, "ownerReferences": [owner]}
    return copies.cut_down(
        {"metadata": metadata, "spec": {"nodeName": node, "containers": [{"name": "a"}], **spec}}
    )


def test_a_copy_takes_the_same_room_and_holds_nothing_private():
    private = {"env": [{"name": "A", "value": "hunter"}], "args": ["hunter"], "command": ["hunter"]}
    original = {
        "metadata": {"namespace": "shop", "name": "a", "annotations": {"last-applied": "hunter"}},
        "spec": {
            "overhead": {"cpu": "250m"},
            "initContainers": [{"name": "i", "resources": {"requests": {"memory": "3Gi"}}, **private}],
            "containers": [
                {"name": "a", "resources": {"limits": {"cpu": "1", "nvidia.com/gpu": "2"}}, **private}
            ],
            "volumes": [{"name": "s", "secret": {"secretName": "hunter"}}],
        },
        "status": {"podIP": "hunter"},
    }
    kept = copies.cut_down(original)
    copy = copies.pod(kept, OWNER)
    assert "hunter" not in json.dumps([kept, copy])
    assert pod_requests(copy["spec"]) == pod_requests(original["spec"])


def test_a_volume_keeps_its_node_but_not_its_source():
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack"}]}]}}
    original = {
        "metadata": {"name": "v"},
        "spec": {"csi": {"volumeHandle": "hunter"}, "nodeAffinity": affinity, "storageClassName": "fast"},
    }
    copy = copies.volume(original)
    assert "hunter" not in json.dumps(copy) and copy["spec"]["nodeAffinity"] == affinity
    storage = {"metadata": {"name": "fast"}, "provisioner": "example.com", "parameters": {"key": "hunter"}}
    assert copies.storage_class(storage, [original])["parameters"] == {"topologyKeys": "rack"}


@pytest.mark.parametrize(
    ("provisioner", "mode", "keys"),
    [
        ("ebs.csi.aws.com", "WaitForFirstConsumer", ZONE_LABEL),
        ("rancher.io/local-path", "WaitForFirstConsumer", HOSTNAME_LABEL),
        ("nfs.csi.k8s.io", "Immediate", ""),
    ],
)
def test_a_class_with_no_volume_yet_is_judged_by_its_provisioner(provisioner, mode, keys):
    storage = {"metadata": {"name": "a"}, "provisioner": provisioner, "volumeBindingMode": mode}
    assert copies.storage_class(storage, [])["parameters"] == {"topologyKeys": keys}


def test_a_large_clusters_idle_pods_are_folded_with_no_room_lost():
    term = {"namespaces": ["keycloak"], "topologyKey": HOSTNAME_LABEL}
    shy = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    mattering = [pod("shy", "node-1", "shy-1", affinity=shy), pod("pending", None), pod("sibling", "node-2")]
    many = [copies.cut_down(each) for each in large_cluster.pods(60, strays=False)]
    found = other_pods.sort([*many, *mattering], namespaces={"keycloak"}, drained=["node-5"], merge=True)
    assert all(each in found.single for each in mattering)
    assert "node-5" not in found.merged and len(found.single) < 100
    assert len(found.single) + sum(map(len, found.merged.values())) == len(many) + 3
    for node, pods in found.merged.items():
        placeholder = pod_requests(copies.placeholder(node, pods, OWNER)["spec"])
        assert placeholder["cpu"] == sum(pod_requests(each["spec"])["cpu"] for each in pods)


def test_replaced_pods_are_paired_by_node_and_go_by_their_real_names():
    gone = [(pod(f"copy-{node}", node), pod(f"real-{node}", node)) for node in ("a", "b")]
    new = [pod("x", "c", "web-2"), pod("y", "b", "web-2"), pod("z", None, "api-1")]
    found = {(each.action, each.name, each.before, each.after) for each in outcome.changes(gone, new)}
    assert found == {
        ("restart", "real-b", "b", "b"),
        ("restart", "real-a", "a", "c"),
        ("start", "z", None, None),
    }
