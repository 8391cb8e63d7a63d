"""Under a steady load of calls and logins, each node is drained, and three are cut off."""

import time
from contextlib import ExitStack, contextmanager, nullcontext

import pytest

from node_topology import names
from node_topology.catalog import versions
from node_topology.kube.kinds import NODE, POD, Kind
from node_topology.kube.objects import is_ready, labels_of

from ..harness import disposable, users
from ..harness.waiting import eventually
from .load import TIMEOUT, load

CALLS_SECONDS, LOGINS_SECONDS = 60, 180
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"


def settled(stack):
    def check():
        pods = stack.items("v1", "pods")
        assert [
            pod["metadata"]["name"]
            for pod in pods
            if pod["status"]["phase"] != "Succeeded" and not is_ready(pod)
        ] == []
        assert [pod["metadata"]["name"] for pod in pods if "deletionTimestamp" in pod["metadata"]] == []
        (database,) = stack.items("postgresql.cnpg.io/v1", "clusters")
        assert database["status"]["readyInstances"] == database["spec"]["instances"]

    eventually(check, 900)


@pytest.fixture(autouse=True)
def settling(platform):
    """Also after a test that fails, or the next one would meet webhooks that are still restarting."""
    settled(platform.stack)
    yield
    settled(platform.stack)


@contextmanager
def announcer(stack):
    """The platform node that answers for the address of the models' gateway. MetalLB alone may choose a worker."""

    def only():
        found = [one["status"] for one in stack.items("metallb.io/v1beta1", "servicel2statuses")]
        nodes = [one["node"] for one in found if names.AI_GATEWAY in one["serviceName"]]
        assert len(nodes) == 1 and nodes[0] in disposable.node_names(stack.cluster, control_plane=True)
        return nodes[0]

    advertisement = Kind("metallb.io/v1beta1", "L2Advertisement", "l2advertisements")
    path = advertisement.path(versions.METALLB.namespace, names.PROJECT)
    platform_nodes = {"matchExpressions": [{"key": names.CONTROL_PLANE_LABEL, "operator": "Exists"}]}
    stack.cluster.patch(path, {"spec": {"nodeSelectors": [platform_nodes]}})
    try:
        yield eventually(only)
    finally:
        settled(stack)  # the node may have held MetalLB's webhook
        stack.cluster.patch(path, {"spec": {"nodeSelectors": None}})


def primary(stack):
    (pod,) = [pod for pod in stack.pods() if labels_of(pod).get("cnpg.io/instanceRole") == "primary"]
    return pod["spec"]["nodeName"]


def give_a_pod(stack, node, others):
    """After a drain, a node can have the database alone, which cannot spill. MetalLB's controller can."""

    def arrived():
        assert [pod["spec"]["nodeName"] for pod in stack.ready("metallb-controller")] == [node]

    (pod,) = stack.ready("metallb-controller")
    with stack.cordoned(*others):
        stack.cluster.delete(POD.path(pod["metadata"]["namespace"], pod["metadata"]["name"]))
        eventually(arrived)


def worker(stack):
    return nullcontext(stack.ready("qwen-kserve-(?!router)")[0]["spec"]["nodeName"])


@contextmanager
def losing(platform, token, node):
    """The body runs once calls and logins have recovered, while the node is still cut off."""
    with disposable.cut_off(node):
        with load(platform, token) as (calls, logins):
            began = time.monotonic()
            while (passed := time.monotonic() - began) < LOGINS_SECONDS + TIMEOUT:
                # A try that hangs is known to have failed only after its timeout.
                if (
                    passed > CALLS_SECONDS + TIMEOUT
                    and min(calls.steady_for, logins.steady_for) > TIMEOUT + 5
                ):
                    break
                time.sleep(1)
        assert not is_ready(platform.stack.cluster.get(NODE.path(name=node)))
        assert calls.outage <= CALLS_SECONDS, calls.failed
        assert logins.outage <= LOGINS_SECONDS, logins.failed
        yield


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("control_plane", [True, False], ids=["platform", "worker"])
def test_draining_a_node_fails_no_call(platform, token, control_plane, number):
    stack = platform.stack
    node = disposable.node_names(stack.cluster, control_plane=control_plane)[number]
    with load(platform, token) as (calls, logins):
        try:
            stack.run(
                "kubectl", "drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=15m"
            )
            time.sleep(10)
        finally:
            stack.run("kubectl", "uncordon", node)
        settled(stack)
    assert calls.failed == {}
    assert logins.steady_for > 5, logins.failed


@pytest.mark.parametrize("which", [announcer, worker])
def test_calls_and_logins_recover_when_a_node_is_cut_off(platform, token, which):
    with which(platform.stack) as node, losing(platform, token, node):
        platform.stack.cli("check")


def test_the_primarys_loss_keeps_every_user_and_rebalance_returns_the_pods_that_spilled(platform, token):
    def strays():
        return [pod["name"] for pod in stack.command("status")[1]["pods"] if pod["placed"] is False]

    def spilled():
        assert strays()

    stack = platform.stack
    node, platform_nodes = primary(stack), disposable.node_names(stack.cluster, control_plane=True)
    give_a_pod(stack, node, [other for other in platform_nodes if other != node])
    users.add(platform, users.USER)
    with ExitStack() as once_back, losing(platform, token, node):
        assert primary(stack) != node
        assert eventually(lambda: users.token(platform, users.USER))
        # As if the other platform nodes were full. The taint spares the five minutes that pods wait for a node.
        once_back.enter_context(stack.cordoned(*platform_nodes))
        stack.run("kubectl", "taint", "node", node, OUT_OF_SERVICE)
        once_back.callback(stack.run, "kubectl", "taint", "node", node, f"{OUT_OF_SERVICE}-")
        eventually(spilled)
    settled(stack)
    assert strays()
    with load(platform, token) as (calls, _):
        stack.cli("rebalance", "--yes")
    assert (strays(), calls.failed) == ([], {})
    settled(stack)
    stack.cli("status")
