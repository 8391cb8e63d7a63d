"""Pods with a model's resources meet real kubelets, and preflight and `status` say what those do."""

import os

import pytest

from node_topology.audit import Snapshot, audit
from node_topology.kube.cluster import Cluster, Target
from node_topology.kube.kinds import DEPLOYMENT, NAMESPACE, POD
from node_topology.kube.objects import is_ready
from node_topology.names import PREDICTOR_LABEL
from node_topology.preflight import kubelets
from node_topology.preflight.facts import Facts, Stack
from node_topology.sandbox import programs
from node_topology.serving.containers import RESTRICTED
from node_topology.settings import load
from tests.reference import BASE, QWEN

from ..harness.waiting import eventually
from ..nodes.sockets import PINNING, PLAIN, TWO_SOCKETS

SPACE = "sockets"
SHOW_CPUS = """awk '/Cpus_allowed_list/ {print "{\\"cpus\\": \\"" $2 "\\"}"}' /proc/self/status"""


@pytest.fixture(scope="module")
def cluster():
    with Cluster(Target(os.environ["CLUSTER"]), kubectl=str(programs.find("kubectl"))) as client:
        client.create(NAMESPACE.path(), {"metadata": {"name": SPACE}})
        yield client


def facts(cluster, node, cpu):
    model = {**QWEN, "node": node, "cpu": cpu, "exclusive_cpus": True}
    return Facts(
        load({**BASE, "models": [model], "preflight": {"check_size": False}}), cluster, Stack("dev", list)
    )


def problems(cluster, node, cpu):
    return [(one.code, one.warning) for one in kubelets.policies(facts(cluster, node, cpu))]


def run(cluster, name, node, cpu=None):
    """A Deployment of the model's containers, each with its resources and a shell. With no `cpu`, it requests none."""
    ((pods,),) = facts(cluster, node, cpu or 1).serving_pods.values()

    def plain(container, command):
        return {
            "name": container["name"],
            "image": "docker.io/library/debian:12",
            "command": ["sh", "-c", command],
            "resources": container["resources"] if cpu else {},
            "securityContext": {**RESTRICTED, "runAsUser": 1000},
        }

    spec = {
        "nodeSelector": pods.spec["nodeSelector"],
        "terminationGracePeriodSeconds": 0,
        "initContainers": [plain(one, "true") for one in pods.spec.get("initContainers", ())],
        "containers": [plain(one, f"{SHOW_CPUS}; sleep 600") for one in pods.spec["containers"]],
    }
    labels = {PREDICTOR_LABEL: name}
    template = {"metadata": {"labels": labels}, "spec": spec}
    body = {"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}}
    cluster.create(DEPLOYMENT.path(SPACE), body)


def pods_of(cluster, name):
    return list(cluster.items(POD.path(SPACE), labels=f"{PREDICTOR_LABEL}={name}"))


def cpus_of(cluster, name):
    """The CPUs on which the kernel lets the container run."""

    def read():
        ready = [pod["metadata"]["name"] for pod in pods_of(cluster, name) if is_ready(pod)]
        assert ready, [pod["status"] for pod in pods_of(cluster, name)]
        spans = cluster.get(f"{POD.path(SPACE, ready[0])}/log")["cpus"].split(",")
        ends = (span.split("-") for span in spans)
        return {cpu for span in ends for cpu in range(int(span[0]), int(span[-1]) + 1)}

    return eventually(read, 60)


def test_under_the_static_policy_a_pod_has_its_cpu_to_itself(cluster):
    assert problems(cluster, PINNING, 1) == []
    run(cluster, "pinned", PINNING, 1)
    own = cpus_of(cluster, "pinned")
    run(cluster, "neighbour", PINNING)
    assert len(own) == 1
    assert not own & cpus_of(cluster, "neighbour")


def test_without_it_nothing_is_pinned_and_preflight_warns(cluster):
    assert problems(cluster, PLAIN, 1) == [(kubelets.PINS_NOTHING, True)]
    run(cluster, "loose", PLAIN, 1)
    assert len(cpus_of(cluster, "loose")) > 1


def test_a_pod_larger_than_a_socket_is_refused_by_preflight_and_rejected_again_and_again(cluster):
    assert problems(cluster, TWO_SOCKETS, 9) == [(kubelets.REJECTED, False)]
    run(cluster, "large", TWO_SOCKETS, 9)

    def explained():
        reasons = [pod["status"].get("reason") for pod in pods_of(cluster, "large")]
        assert reasons.count("TopologyAffinityError") > 2
        faults = [one for one in audit(Snapshot.from_cluster(cluster)).faults if one.component == "large"]
        assert any("TopologyAffinityError" in one.detail and "one NUMA node" in one.fix for one in faults)

    try:
        eventually(explained, 60)
    finally:
        cluster.delete(DEPLOYMENT.path(SPACE, "large"), {"propagationPolicy": "Foreground"})


def test_a_pod_that_fills_a_socket_is_passed_and_admitted(cluster):
    assert problems(cluster, TWO_SOCKETS, 8) == []
    run(cluster, "fitting", TWO_SOCKETS, 8)

    def admitted():
        statuses = [pod["status"] for pod in pods_of(cluster, "fitting")]
        assert [(one["phase"], "containerStatuses" in one) for one in statuses] == [("Pending", True)]

    eventually(admitted, 60)
