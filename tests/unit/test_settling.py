from node_topology.install.settling import Settling
from node_topology.policy import TopologyPolicy
from node_topology.serving import model_pods
from node_topology.settings import Images, Model


class FakeCluster:
    stateful_set = None
    pods = ()

    def find(self, path):
        return self.stateful_set

    def items(self, path, labels):
        return self.pods


def keycloak(generation, ready):
    status = {"observedGeneration": generation, "updatedReplicas": 1, "readyReplicas": ready}
    return {"metadata": {"generation": generation}, "spec": {"replicas": 1}, "status": status}


def test_keycloak_is_waited_for_only_if_this_run_changed_it():
    cluster = FakeCluster()
    cluster.stateful_set = keycloak(1, ready=0)
    settling = Settling(cluster, [])
    assert settling.wait(0) == []
    cluster.stateful_set = keycloak(2, ready=0)
    assert settling.wait(0) == ["keycloak"]
    cluster.stateful_set = keycloak(2, ready=1)
    assert settling.wait(0) == []


def test_a_model_has_settled_once_only_its_new_pods_are_left_and_ready():
    def serving(enabled=True, **fields):
        return model_pods.serving(Model(name="m", model="a/b", **fields), TopologyPolicy(enabled), Images())

    def pod(name, pods, ready="True"):
        status = {"conditions": [{"type": "Ready", "status": ready}]}
        return {"metadata": {"name": name}, "spec": pods[0].spec, "status": status}

    cluster = FakeCluster()
    settling = Settling(cluster, serving())
    assert settling.wait(0) == ["a pod of m"]
    cluster.pods = [
        pod("old", serving(args=["-x"])),
        pod("unplaced", serving(False)),
        pod("new", serving(), "False"),
    ]
    assert settling.wait(0) == ["old", "unplaced", "new"]
    cluster.pods = [pod("new", serving())]
    assert settling.wait(0) == []
